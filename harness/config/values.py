"""The kinds of value that config files share. Many end up in a path or on a command line."""

import re
from pathlib import PurePosixPath
from typing import Annotated

from harness.config.document import Check, Verbatim


def matching(pattern: str, expected: str, *, fold_case: bool = False) -> Check:
    def check(text: str) -> str:
        value = text.strip().lower() if fold_case else text.strip()
        if not re.fullmatch(pattern, value, re.ASCII):
            raise ValueError(f"'{text}' is not {expected}")
        return value

    return check


def inner_path(text: str) -> str:
    path = PurePosixPath(text.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts:
        raise ValueError(f"'{text}' must be a relative path without '..'")
    return str(path)


def _percentage(text: str) -> float:
    match = re.fullmatch(r"([0-9]{1,4}(?:\.[0-9]+)?)\s*%", text.strip())
    if not match or float(match[1]) == 0:
        raise ValueError(f"'{text}' is not a percentage above zero, such as 2.5%")
    return float(match[1]) / 100


NAME_PATTERN = r"[a-z0-9_][a-z0-9_-]{0,63}"

check_name = matching(
    NAME_PATTERN, "a name of up to 64 letters, digits, '_' and '-'", fold_case=True
)
check_ref = matching(r"\w[\w./+@-]*", "a branch, a tag or a commit")

Name = Annotated[Verbatim, check_name]
Ref = Annotated[Verbatim, check_ref]
InnerPath = Annotated[Verbatim, inner_path]
Percentage = Annotated[Verbatim, _percentage]
