"""pins/NAME.yaml. It holds the pin's value, or says which of the repository's files does."""

import re
from typing import Annotated, Any

from harness.config.annotations import Verbatim
from harness.config.document import Document
from harness.config.pins import Policy, ProjectFiles, Sha256, Version
from harness.config.values import COMMIT_PATTERN, InnerPath, matching
from harness.platforms import CompilerName
from harness.system.urls import check_url, located

_PROJECT = matching(r"[a-z0-9][a-z0-9._-]{0,99}", "a package name", fold_case=True)
_COMMIT = matching(COMMIT_PATTERN, "a commit of 40 hex digits (64 for SHA-256)", fold_case=True)


def _check_pattern(pattern: str) -> str:
    try:
        groups = re.compile(pattern).groups
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"not a regular expression: {error}") from None
    if groups != 1:
        raise ValueError(f"the regex needs one group in parentheses, around the ref, not {groups}")
    return pattern


def _check_file(path: str) -> str:
    if not path.strip() or path.startswith("/") or not path.isprintable():
        raise ValueError(f"'{path}' must be a path from the project's folder")
    return path.replace("\\", "/")


class PinKeys(Policy, frozen=True, kw_only=True):
    pypi: Annotated[str, _PROJECT, lambda name: re.sub(r"[-_.]+", "-", name)] | None = None
    compiler: CompilerName | None = None
    version: Version | None = None
    sha256: Sha256 | None = None
    git: Annotated[str, check_url] | None = None
    commit: Annotated[str, _COMMIT] | None = None
    file: Annotated[Verbatim, _check_file] | None = None
    entry: Verbatim | None = None
    pattern: Annotated[Verbatim, _check_pattern] | None = None
    subdir: InnerPath = "."

    @property
    def place(self) -> tuple[str | None, ...]:
        return self.file, self.entry, self.pattern

    @property
    def policy(self) -> Policy:
        return Policy(**{name: getattr(self, name) for name in Policy.__struct_fields__})


_NO_KEYS = PinKeys()


class PinFile:
    def __init__(self, name: str, document: Document) -> None:
        self.name, self.document = name, document
        self.keys = keys = document.read(PinKeys)
        if not (keys.git or keys.pypi or keys.compiler or keys.file):
            message = "a pin needs `git: URL`, `pypi: PACKAGE`, `compiler: NAME` or `file: PATH`"
            raise document.error(message)
        if keys.compiler:
            others = "git", "commit", "pypi", "sha256", "subdir", "track", "follow", "tags"
            self._forbid(others, "does not belong in a `compiler:` pin")
        elif keys.git:
            self._forbid(("pypi", "version", "sha256"), "does not belong in a `git:` pin")
        elif keys.pypi:
            self._forbid(("commit", "track", "follow", "tags"), "does not belong in a `pypi:` pin")
        if keys.file:
            why = "cannot stand beside `file:`, because the pin's value is read from that file"
            self._forbid(("commit", "version", "sha256"), why)
        else:
            self._forbid(("entry", "pattern"), "needs `file:`")
        if keys.pattern:
            self._forbid(("entry",), "cannot stand beside `pattern:`. Remove one of the two")

    def url(self, files: ProjectFiles) -> str | None:
        return located(self.keys.git, files.home) if self.keys.git else None

    def pin_fields(self, origin: str) -> dict[str, Any]:
        """Returns the fields that a GitPin and a ReleasePin both take from this file."""
        subdir, policy = self.keys.subdir, self.keys.policy
        return {"name": self.name, "origin": origin, "subdir": subdir, "policy": policy}

    def _forbid(self, keys: tuple[str, ...], why: str) -> None:
        for key in keys:
            if getattr(self.keys, key) not in ("", getattr(_NO_KEYS, key)):
                raise self.document.error(f"'{key}' {why}", key)
