"""Hands git the credentials of a URL through its environment.

Any user of the machine can read a command line, and git puts its remote's whole URL on that of its
HTTP helper. So git gets the URL without them.
"""

import os
import re
from urllib.parse import unquote

_WITH_CREDENTIALS = re.compile(r"(https?://)([^/]*)@([^/]*)(.*)", re.DOTALL)
_HELPER = """!answer() { printf 'password=%s\\n' "$KERNEL_HARNESS_GIT_PASSWORD"; }; answer"""


def split_credentials(url: str) -> tuple[str, dict[str, str]]:
    """The URL to give git, and the variables that make up for what it has lost."""
    if not (match := _WITH_CREDENTIALS.fullmatch(url)):
        return url, {}
    scheme, userinfo, host, path = match.groups()
    user, has_password, password = map(unquote, userinfo.partition(":"))
    section = f"credential.{scheme}{host}"  # No other host gets them, even by a redirect.
    settings = [f"{section}.username={user}"]
    if has_password:  # An empty value drops the user's own helpers, which would be asked first.
        settings.append(f"{section}.helper=")
    settings.append(f"{section}.helper={_HELPER}")
    quoted = ("'" + setting.replace("'", r"'\''") + "'" for setting in settings)
    inherited = os.environ.get("GIT_CONFIG_PARAMETERS", "")
    return scheme + host + path, {
        "GIT_CONFIG_PARAMETERS": " ".join([inherited, *quoted]).strip(),
        "KERNEL_HARNESS_GIT_PASSWORD": password,
    }
