"""pins/NAME.yaml: one upstream tree, named exactly."""

import re
from pathlib import Path
from typing import Annotated

from msgspec import Struct
from msgspec.structs import replace

from harness.config.document import Document
from harness.config.values import InnerPath, Ref, check_ref, matching
from harness.errors import InputError

_check_version = matching(r"[0-9][a-z0-9.!+]{0,63}", "a release's version", fold_case=True)
_PROJECT = matching(r"[a-z0-9][a-z0-9._-]{0,99}", "a package name", fold_case=True)
_SHA256 = matching(r"[0-9a-f]{64}", "64 hex digits", fold_case=True)
_COMMIT_PATTERN = r"[0-9a-f]{40}"
_COMMIT = matching(_COMMIT_PATTERN, "a full commit hash of 40 hex digits", fold_case=True)

GIT_PROTOCOLS = ("https", "http", "ssh", "git", "file")
Version = Annotated[str, _check_version]
Sha256 = Annotated[str, _SHA256]


class ReleasePin(Struct, frozen=True):
    name: str
    origin: str  # Where its value was given: "file:line", or a flag.
    subdir: str
    project: str
    version: str
    sha256: str | None  # None if a flag named the version alone.
    like: str | None = None  # In that case, the sha256 of another version's file of the right kind.

    @property
    def revision(self) -> str:
        return self.version

    def moved_to(self, revision: str, origin: str) -> "ReleasePin":
        version = _check_version(revision)
        if version == self.version:
            return self
        return replace(self, version=version, sha256=None, like=self.sha256, origin=origin)


class GitPin(Struct, frozen=True):
    name: str
    origin: str
    subdir: str
    url: str
    revision: str  # A commit, unless a flag named a branch or a tag.
    track: str | None

    def moved_to(self, revision: str, origin: str) -> "GitPin":
        return replace(self, revision=check_ref(revision), origin=origin)


Pin = ReleasePin | GitPin


def value_of(pin: Pin) -> Pin:
    """For comparing pins, wherever each was written."""
    return replace(pin, origin="")


def is_commit(revision: str) -> bool:
    return re.fullmatch(_COMMIT_PATTERN, revision) is not None


def _check_url(url: str) -> str:
    scheme = re.match(r"([A-Za-z0-9+.-]+)(://|::)", url)
    known = not scheme or (scheme[2] == "://" and scheme[1].lower() in GIT_PROTOCOLS)
    if not known or not url.strip() or url.strip().startswith("-") or not url.isprintable():
        raise ValueError(f"expected a path, or a URL that uses one of: {', '.join(GIT_PROTOCOLS)}")
    return url.strip()


class _PinFile(Struct):
    pypi: Annotated[str, _PROJECT] | None = None
    version: Version | None = None
    sha256: Sha256 | None = None
    git: Annotated[str, _check_url] | None = None
    commit: Annotated[str, _COMMIT] | None = None
    track: Ref | None = None
    subdir: InnerPath | None = None


def read_pin(name: str, document: Document, home: Path) -> Pin:
    """`home` is the folder that a relative `git:` path starts from."""
    file = document.read(_PinFile)
    subdir = file.subdir or "."
    if not file.git and not file.pypi:
        raise document.error("a pin needs `git: URL` or `pypi: PACKAGE`")
    kind, foreign = (
        ("git", ("pypi", "version", "sha256")) if file.git else ("pypi", ("commit", "track"))
    )
    for key in foreign:
        if getattr(file, key):
            raise document.error(f"'{key}' does not belong in a `{kind}:` pin", key)

    if file.git and file.commit:
        is_path = not re.match(r"[^/]+:", file.git)
        url = str(home / file.git) if is_path else file.git
        return GitPin(name, document.where("commit"), subdir, url, file.commit, file.track)
    if file.pypi and file.version and file.sha256:
        project = re.sub(r"[-_.]+", "-", file.pypi)
        return ReleasePin(
            name, document.where("sha256"), subdir, project, file.version, file.sha256
        )
    missing = "commit" if file.git else "sha256" if file.version else "version"
    advice = ". To learn it, give 64 zeros in quotes and run `kernel-harness fetch`."
    raise document.error(f"the key '{missing}' is missing{advice * (missing == 'sha256')}", kind)


def move_pin(pin: Pin, revision: str, flag: str) -> Pin:
    origin = f"{flag} {pin.name}={revision}"
    try:
        return pin.moved_to(revision, origin)
    except ValueError as error:
        raise InputError(f"{origin}: {error}") from None
