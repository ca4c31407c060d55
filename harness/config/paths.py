"""The `paths` that a kernel depends on: files, folders and patterns."""

import posixpath
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated

from harness.config.document import Document, Verbatim
from harness.config.values import matching

PathPattern = Annotated[Verbatim, matching(r"[^/\n].{0,499}", "a relative path, or a pattern")]


def read_paths(
    document: Document, texts: Iterable[str], root: Path | None, folder: str, *keys: str
) -> tuple[str, ...]:
    """From the project's folder. A misspelt one would spare a change its checks."""
    paths = [posixpath.normpath(posixpath.join(folder, t.replace("\\", "/"))) for t in texts]
    for index, path in enumerate(paths):
        if root and not (root / _fixed_part(path)).exists():
            raise document.error(f"{_fixed_part(path)} does not exist", *keys, "paths", index)
    return tuple(paths)


def reaches(pattern: str, path: str) -> bool:
    """`path` may be a submodule or a link, with the pattern somewhere below it."""
    if pattern == "." or f"{_fixed_part(pattern)}/".startswith(f"{path}/"):
        return True
    wild = pattern.replace("[", "[[]").replace("**/", "*")
    return fnmatchcase(path, wild) or fnmatchcase(path, f"{wild}/*")


def _fixed_part(pattern: str) -> str:
    start = pattern.replace("?", "*").partition("*")[0]
    return pattern if start == pattern else posixpath.dirname(start)
