"""The kinds of value that config files share. Many end up in a path or on a command line."""

import datetime
import posixpath
import re
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Annotated

from harness.config.annotations import Validator, Verbatim
from harness.errors import suggest

if TYPE_CHECKING:  # `gate` needs this module, and YAML is slow to import.
    from harness.config.document import Document


def matching(pattern: str, expected: str, *, fold_case: bool = False) -> Validator:
    def check(text: str) -> str:
        value = text.strip().lower() if fold_case else text.strip()
        if not re.fullmatch(pattern, value, re.ASCII):
            raise ValueError(f"'{text}' is not {expected}")
        return value

    return check


def require_among(
    document: "Document", known: Collection[str], names: Iterable[str], what: str, *keys: str | int
) -> None:
    for name in names:
        if name not in known:
            raise document.error(f"unknown {what} '{name}'. {suggest(name, known)}", *keys, name)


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


def _loss(text: str) -> float:
    match = re.fullmatch(r"([0-9]{1,2}(?:\.[0-9]+)?)\s*%", text.strip())
    if not match:
        raise ValueError(f"'{text}' is not a percentage from 0% to 99%, with its % sign")
    return float(match[1]) / 100


def _duration(text: str) -> float:
    units = {"ns": 1e9, "us": 1e6, "\N{GREEK SMALL LETTER MU}s": 1e6, "ms": 1e3}
    match = re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]+)?)\s*(\w+)", text.strip().casefold())
    if not match or match[2] not in units:
        raise ValueError(f"'{text}' is not a time in ns, us or ms, such as 0.5us")
    return float(match[1]) / units[match[2]]


def _date(text: str) -> datetime.date:
    try:
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text.strip()):
            return datetime.date.fromisoformat(text.strip())
    except ValueError:
        raise ValueError(f"there is no such day as {text.strip()}") from None
    raise ValueError(f"'{text}' is not a date. Write it as YYYY-MM-DD")


def today() -> datetime.date:
    """The date in UTC, so that a waiver expires at the same moment on every machine."""
    return datetime.datetime.now(datetime.UTC).date()


def _reason(text: str) -> str:
    if not text.strip():
        raise ValueError("say why the waiver is needed")
    return " ".join(text.split())


def _check_command(text: str) -> str:
    if "\N{NO-BREAK SPACE}" in text:
        raise ValueError("the command has a no-break space. Replace it with a normal space")
    return text


NAME_PATTERN = r"[a-z0-9_][a-z0-9_-]{0,63}"

check_name = matching(NAME_PATTERN, "a name of up to 64 letters, digits, _ and -", fold_case=True)
check_ref = matching(r"\w[\w./+@-]*", "a branch, a tag or a commit")

Name = Annotated[Verbatim, check_name]
PathPattern = Annotated[Verbatim, matching(r"[^/\n].{0,499}", "a relative path, or a pattern")]
RunnerLabel = Annotated[Verbatim, matching(r"\w[\w.:/=+-]{0,99}", "a runner's label")]
Ref = Annotated[Verbatim, check_ref]
InnerPath = Annotated[Verbatim, inner_path]
ReasonText = Annotated[Verbatim, _reason]
ShellCommand = Annotated[Verbatim, matching(r"(?s).+", "a command"), _check_command]

if TYPE_CHECKING:
    Share = float
    Loss = float
    Duration = float
    Date = datetime.date
else:
    Share = Annotated[Verbatim, _percentage]  # Written "2.5%", held as 0.025.
    Loss = Annotated[Verbatim, _loss]  # Like Share, but may be zero.
    Duration = Annotated[Verbatim, _duration]  # Held in seconds.
    Date = Annotated[Verbatim, _date]


COMMIT_PATTERN = r"[0-9a-f]{40}(?:[0-9a-f]{24})?"  # SHA-1, or SHA-256.


def is_commit(revision: str) -> bool:
    return re.fullmatch(COMMIT_PATTERN, revision) is not None


def read_paths(
    document: "Document", texts: Iterable[str], root: Path | None, folder: str, *keys: str
) -> tuple[str, ...]:
    """Makes `paths` relative to the project. Each must exist, or a typo would skip checks."""
    paths = [posixpath.normpath(posixpath.join(folder, t.replace("\\", "/"))) for t in texts]
    for index, path in enumerate(paths):
        if root and not (root / _fixed_part(path)).exists():
            raise document.error(f"{_fixed_part(path)} does not exist", *keys, "paths", index)
    return tuple(paths)


def matches_path(pattern: str, path: str) -> bool:
    """Whether a change to `path` affects the pattern. `path` may be a submodule or link above."""
    return f"{_fixed_part(pattern)}/".startswith(f"{path}/") or is_within(pattern, path)


def is_within(pattern: str, path: str) -> bool:
    """Whether the pattern matches the path, or a folder that holds it."""
    wild = pattern.replace("[", "[[]").replace("**/", "*")
    return pattern == "." or fnmatchcase(path, wild) or fnmatchcase(path, f"{wild}/*")


def _fixed_part(pattern: str) -> str:
    start = pattern.replace("?", "*").partition("*")[0]
    return pattern if start == pattern else posixpath.dirname(start)
