"""Tells which variables hold secrets, keeps them from child processes, and masks them in text."""

import base64
import functools
import json
import os
import re
from collections.abc import Iterator
from urllib.parse import quote, unquote

MASK = "***"
_SHORTEST_MASKED = 6  # A shorter value, such as "test", would turn up in text that is no secret.
_SHORTEST_PART, _LONGEST_PART = 4, 120

# Matches whole words, so that MAX_TOKENS and TOKENIZERS_PARALLELISM are not taken for secrets.
_SECRET_NAME = re.compile(
    r"""
      (?:TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|APIKEY|(?:ASK|SSH)PASS)(?:_|$)
    | (?:^|_)(?:AUTH|AUTHORIZATION|COOKIE|CREDS|JWT|WEBHOOK)(?:_|$)
    | _(?:KEY|KEY_ID|PAT|PASS|PWD|DSN|CONNECTION_STRING)$
    """,
    re.VERBOSE | re.IGNORECASE,
)
# Settings such as AUTH_MODE and USE_AUTH=1 have a secret's name, but hold no secret.
_SETTING_NAME = re.compile(r"(?i)_(?:MODE|TYPE|METHOD|PROVIDER|ENABLED|LIMIT|LENGTH|SIZE|COUNT)$")
_SWITCH = re.compile(r"(?i)\d{0,5}|true|false|yes|no|on|off|none|auto|(?:en|dis)abled|skipped")
# Values that look like a secret, whatever the variable is called.
_SECRET_VALUE = re.compile(
    r"""
      \b(?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|pypi-AgE)[\w-]{16,}
    | \bhf_[A-Za-z]{30,} | \bA[KS]IA[A-Z0-9]{16}\b
    | (?i:(?<=authorization:\ bearer\ )|(?<=authorization:\ basic\ ))[\w+/=.-]{8,}
    | -----BEGIN\ [A-Z\ ]*PRIVATE\ KEY-----
    """,
    re.VERBOSE,
)
# The first group matches a password with a slash in it. Such a URL is invalid, but still secret.
_USERINFO = re.compile(r"(?<=://)(?:[^/\s:\[]*:(?!\d+/)[^@\s]{0,200}@)?(?:[^/\s]*@)?")
_PASSWORD_IN_URL = re.compile(r"://(?!git@)[^/\s\"'<>]{1,400}@")
_SECRET_PARAMETER = re.compile(
    r"(?i)([?&](?:amp;)?[\w-]{0,40}(?:token|key|secret|password|sig|signature|credential)=)"
    r"([^&#\s'\"<>)]+)"
)


def without_credentials(text: str) -> str:
    """Takes the user, the password and any secret parameter out of each URL in the text."""
    return _SECRET_PARAMETER.sub(rf"\1{MASK}", _USERINFO.sub("", text))


def is_secret(name: str) -> bool:
    """Whether the variable holds a secret. If it is not set, whether its name suggests a secret."""
    if name not in os.environ:
        return _has_secret_name(name)
    return _public_value(name, os.environ[name]) != os.environ[name]


def public_environment() -> dict[str, str]:
    """Returns our environment without its secrets, for running the code of a change."""
    values = {name: _public_value(name, value) for name, value in os.environ.items()}
    return {name: value for name, value in values.items() if value is not None}


def mask(text: str) -> str:
    """Hides the secrets of our environment, and whatever has the form of a token or password."""
    for secret in _spellings():
        text = text.replace(secret, MASK)
        if "..." in text and (secret[:_SHORTEST_PART] in text or secret[-_SHORTEST_PART:] in text):
            text = _mask_ends(secret, text)
    if "://" in text:
        text = _SECRET_PARAMETER.sub(rf"\1{MASK}", _PASSWORD_IN_URL.sub(f"://{MASK}@", text))
    return _SECRET_VALUE.sub(MASK, text)


def mask_bytes(content: bytes) -> bytes:
    return mask(content.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def _mask_ends(secret: str, text: str) -> str:
    """pytest shortens a long value to its start, three dots, and its end."""
    for length in range(min(len(secret), _LONGEST_PART), _SHORTEST_PART - 1, -1):
        text = text.replace(f"{secret[:length]}...", f"{MASK}...")
        text = text.replace(f"...{secret[-length:]}", f"...{MASK}")
    return text


def _has_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _SETTING_NAME.search(name)


@functools.cache
def _public_value(name: str, value: str) -> str | None:
    """Returns the value that a child process may see, or None to withhold the variable.

    A URL only loses its credentials: with no PIP_INDEX_URL, pip would turn to the public index.
    """
    if _has_secret_name(name) and not _SWITCH.fullmatch(value):
        return None
    if _PASSWORD_IN_URL.search(value) or ("://" in value and _SECRET_PARAMETER.search(value)):
        value = without_credentials(value)
    if _SECRET_VALUE.search(value):
        # git refuses to start if one of its numbered settings is missing.
        return "" if name.startswith("GIT_CONFIG_VALUE_") else None
    return value


@functools.cache
def _spellings() -> list[str]:
    """Returns each way to print each secret, longest first since one may contain another."""
    found = set[str]()
    for secret in filter(lambda each: len(each) >= _SHORTEST_MASKED, _secret_values()):
        import html  # Slow to import, and most machines have no secret.

        raw = os.fsencode(secret)
        found |= {secret, html.escape(secret), html.escape(secret, quote=False)}
        found |= {repr(secret)[1:-1], json.dumps(secret)[1:-1]}
        found |= {quote(raw, safe=""), base64.b64encode(raw).decode().rstrip("=")}
    return sorted(found, key=len, reverse=True)


def _secret_values() -> Iterator[str]:
    for name, value in os.environ.items():
        public = _public_value(name, value)
        if not public and not os.path.exists(value):  # noqa: PTH110 - Path.exists can raise.
            yield from map(str.strip, value.splitlines())
        if public != value:
            yield from (match[2] for match in _SECRET_PARAMETER.finditer(value))
            for userinfo in _USERINFO.findall(value):
                user, _, password = userinfo.removesuffix("@").partition(":")
                yield from (password or user, unquote(password or user))
