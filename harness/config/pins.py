"""A pin names one upstream tree exactly. Its policy says which values it may take."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from harness.config.annotations import Verbatim
from harness.config.values import InnerPath, Ref, check_ref, is_commit, matching
from harness.config.waivers import PinWaiver
from harness.errors import InputError
from harness.platforms import COMPILERS, TARGETS
from harness.system.snapshot import Snapshot
from harness.system.urls import canonical

check_version = matching(r"[0-9][a-z0-9.!+]{0,63}", "a release's version", fold_case=True)
Version = Annotated[str, check_version]
Sha256 = Annotated[str, matching(r"[0-9a-f]{64}", "64 hex digits", fold_case=True)]
_TRAILING_ZEROS = re.compile(r"^([\d.!]+?)(?:\.0)+(?!\.?\d)")


class Policy(Struct, frozen=True, kw_only=True):
    track: Ref | None = None  # Default: the upstream's default branch.
    follow: Literal["branch", "releases"] | None = None  # Default: releases, if pinned to a tag.
    tags: Annotated[Verbatim, matching(r"[\w./+*?\[\]-]{1,100}", "a tag pattern")] | None = None
    licence: Literal["show", "block"] = "show"
    waivers: tuple[PinWaiver, ...] = ()
    verify_only: bool = False  # The pin may move even though no build uses it.
    skip_submodules: tuple[InnerPath, ...] = ()


class ProjectFiles(NamedTuple):
    """One state of the repository that a project lies in."""

    snapshot: Snapshot
    home: Path  # The project's folder in the working tree.
    earlier: bool = False  # An earlier commit. Its mistakes are tolerated: a change may fix them.

    @property
    def path_to_top(self) -> str:
        return os.path.relpath(self.snapshot.top, self.home)

    def from_top(self, path: str) -> str:
        """Turns a path from the project's folder into a path from the top of the repository."""
        found = os.path.relpath(self.home / path, self.snapshot.top)
        if found.split("/")[0] == ".." or ".git" in found.lower().split("/"):
            raise ValueError("the path lies outside the repository")
        return found


class Holder(Struct, frozen=True):
    """The file that a pin's value was read from, such as a CMakeLists.txt or a submodule."""

    file: str  # From the project's folder.
    form: str  # The pin format.
    patched: bool = False
    entry: str = ""  # The name of the pin's entry in the file.
    ranges: tuple[str, ...] = ()  # If the value is a lower bound: each range, such as `>=4.6,<5`.
    extras: tuple[str, ...] = ()  # Of a requirement.


class Patch(Struct, frozen=True):
    """Replaces a text that occurs once in a file under a pin's `subdir`."""

    file: InnerPath
    old: Verbatim
    new: Verbatim


class _PinBase(Struct, frozen=True, kw_only=True):
    name: str
    origin: str  # Where its value was given: "file:line", or a flag.
    subdir: str = "."
    policy: Policy = Policy()
    holder: Holder | None = None  # None if the value is in pins/NAME.yaml.
    checksum: str | None = None  # The hash that the holder expects its download to have.
    is_from_flag: bool = False  # The value comes from a flag such as --pin.
    patches: tuple[Patch, ...] = ()  # Only a demo has any.

    @property
    def submodule(self) -> str | None:
        return self.holder.file if self.holder and self.holder.form == "gitlink" else None


class ReleasePin(_PinBase, frozen=True, kw_only=True):
    project: str
    version: str
    sha256: str | None  # None if a flag or a requirement named the version alone.
    like: str | None = None  # The sha256 of the file pinned before. A similar file is preferred.

    @property
    def revision(self) -> str:
        return self.version

    @property
    def upstream(self) -> str:
        return self.project

    def spelling(self, listed: str) -> str:
        """Returns how to write a version that the index lists."""
        return listed

    def moved_to(self, revision: str, origin: str) -> "ReleasePin":
        version = check_version(revision)
        if is_same_version(version, self.version):
            return self
        return replace(self, version=version, sha256=None, like=self.sha256, origin=origin)


class CompilerPin(ReleasePin, frozen=True, kw_only=True):
    """A release of the compiler that builds a platform's kernels."""

    compiler: str

    @classmethod
    def of(cls, compiler: str, version: str, fields: dict[str, Any]) -> "CompilerPin":
        project = COMPILERS[compiler].package or compiler
        return cls(**fields, compiler=compiler, project=project, version=version, sha256=None)

    def spelling(self, listed: str) -> str:
        """The index has CUDA 13.0.3 as 13.0.3.0, which no image has in its tag."""
        return re.sub(r"^(\d+\.\d+\.\d+)\.0$", r"\1", listed)

    def builds_for(self, target: str) -> bool:
        return self.compiler in TARGETS[target].platform.compilers


class GitPin(_PinBase, frozen=True, kw_only=True):
    url: str
    revision: str  # A commit. A flag or a holder may also give a tag or a branch.
    held_urls: tuple[str, ...] = ()  # Every URL that the holder gives. `git:` overrides them.
    archive_url: str | None = None

    @property
    def upstream(self) -> str:
        return canonical(self.url)

    def moved_to(self, revision: str, origin: str) -> "GitPin":
        return replace(self, revision=check_ref(revision), origin=origin)


Pin = ReleasePin | GitPin


def value_of(pin: Pin) -> Pin:
    """Strips where and how a pin was written, so that two pins can be compared by value."""
    if isinstance(pin, GitPin):
        others = tuple(sorted({*map(canonical, pin.held_urls)} - {pin.upstream}))
        pin = replace(pin, url=pin.upstream, held_urls=others, archive_url=None)
    return replace(pin, origin="", policy=Policy(), holder=None, is_from_flag=False)


def is_installed(pin: Pin) -> bool:
    """Whether the pin is a Python requirement, which the project's build installs with pip."""
    return bool(pin.holder and type(pin) is ReleasePin)


def is_listed(pin: Pin) -> bool:
    """Whether a git server or a package index has a list of the pin's values."""
    return not isinstance(pin, CompilerPin) or bool(COMPILERS[pin.compiler].package)


def upstream_keys(pin: Pin) -> dict[str, str]:
    """Returns the key of a pin file that names the pin's upstream, and its value."""
    if isinstance(pin, CompilerPin):
        return {"compiler": pin.compiler}
    return {"git": pin.url} if isinstance(pin, GitPin) else {"pypi": pin.project}


def ranges_of(pin: Pin) -> tuple[str, ...]:
    """Returns the ranges that the pin is the lower bound of. An exact pin has none."""
    return pin.holder.ranges if pin.holder else ()


def is_same_version(one: str, other: str) -> bool:
    """Zeros at the end of the release number do not count: 4.6 is 4.6.0."""
    return len({_TRAILING_ZEROS.sub(r"\1", version) for version in (one, other)}) == 1


def short(revision: str) -> str:
    return revision[:12] if is_commit(revision) else revision


def move_pin(pin: Pin, revision: str, flag: str) -> Pin:
    origin = f"{flag} {pin.name}={revision}"
    try:
        moved = pin.moved_to(revision, origin)
    except ValueError as error:
        raise InputError(f"{origin}: {error}") from None
    return (
        pin if moved.revision == pin.revision else replace(moved, checksum=None, is_from_flag=True)
    )
