"""The states of the user's repository that are compared."""

import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from harness.change.location import RepositoryLocation, with_pins
from harness.change.pin_sides import PinSides, as_written
from harness.codes import Code
from harness.config.pins import value_of
from harness.config.project import Project, find_yaml, read_project
from harness.errors import InputError, UnavailableError
from harness.results.checks import Side
from harness.results.provenance import ResolvedPin, SideRecord, SourceEdits
from harness.system.cache import Cache
from harness.system.files import hash_files
from harness.system.repository import Repository


class NoBaselineError(Exception):
    """Base, or the anchor, has nothing to compare a unit with."""


class Anchor(NamedTuple):
    """An older state of the repository. Timing head against it shows slow drift."""

    project: Project
    commit: str | None  # None if it is the working tree, with other pins.
    uses_head_config: bool  # It has no harness.yaml, so head's config and glue were copied in.


class Sides(NamedTuple):
    head: Project
    base: Project | None
    repository: Repository | None = None
    head_commit: str | None = None
    base_commit: str | None = None  # None if base is the working tree too, with other pins.
    why_no_base: str = ""
    base_uses_head_config: bool = False  # Base has no harness.yaml, as for the anchor above.
    anchor: Anchor | None = None
    head_label: str = "head"  # `bisect` builds many heads at once.

    @property
    def location(self) -> RepositoryLocation:
        """The project's folder in the user's checkout. `head.root` may be a copy of it."""
        if not self.repository:
            return RepositoryLocation(self.head.root, None)
        inner = self.head.root.resolve().relative_to(self.head.top)
        return RepositoryLocation(self.repository.top.resolve() / inner, self.repository)

    def label(self, side: Side) -> str:
        """Returns the side's name for progress lines."""
        return self.head_label if side == "head" else side

    def names(self) -> list[Side]:
        """Always includes base, so that a missing base is reported."""
        return ["anchor", "base", "head"] if self.anchor else ["base", "head"]

    def projects(self) -> dict[Side, Project]:
        anchor = self.anchor and self.anchor.project
        known = {"anchor": anchor, "base": self.base, "head": self.head}
        return {side: project for side in self.names() if (project := known[side])}

    def record(self, side: Side, pins: dict[str, ResolvedPin]) -> SideRecord:
        if side == "head":
            edits = self.head_commit and self.repository and self.repository.digest_of_edits()
            return SideRecord(self.head_commit, True, pins, edits or "")
        commit = self.anchor.commit if side == "anchor" and self.anchor else self.base_commit
        return SideRecord(commit, not commit, pins)

    def records_as_written(self) -> dict[Side, SideRecord]:
        """Returns each side's record, with its pins as they are written and not yet resolved."""
        return {
            side: self.record(side, {name: as_written(pin) for name, pin in project.pins.items()})
            for side, project in self.projects().items()
        }

    def project_on(self, side: Side) -> Project:
        if not (project := self.projects().get(side)):
            raise NoBaselineError(self.why_no_base)
        return project

    def uses_head_config(self, side: Side) -> bool:
        if side == "anchor" and self.anchor:
            return self.anchor.uses_head_config
        return self.base_uses_head_config

    def moved_pins(self) -> list[str]:
        old = {value_of(pin) for pin in (self.base or self.head).pins.values()}
        return [name for name, pin in self.head.pins.items() if value_of(pin) not in old]

    def has_same_files(self) -> bool:
        """Whether base and head differ in nothing but the pins that flags have given them."""
        if not self.base or self.base_uses_head_config:
            return False
        if not (self.repository and self.base_commit):
            return True
        if self.base_commit == self.head_commit:  # Head's record has asked git already.
            return not self.repository.digest_of_edits()
        return not self.repository.differs_from(self.base_commit)

    def changed_files(self) -> list[str]:
        """The paths that differ from base's, from the top of the repository."""
        if not (self.repository and self.base_commit):
            return []
        return self.repository.changed(self.base_commit)

    def edits(self) -> SourceEdits:
        from harness.change.edits import edits_since  # The pin parsers are slow to import.

        if not (self.repository and self.base_commit):
            return SourceEdits(moves_pins=bool(self.moved_pins()))
        files = (pin.holder.file for pin in self.head.pins.values() if pin.holder)
        holders = set(map(self.location.now().from_top, files))
        return edits_since(self.repository, self.base_commit, bool(self.moved_pins()), holders)

    def pins(self) -> PinSides:
        sides = PinSides(self.location, self.head, self.head_commit, self.base_commit)
        for name, pin in self.base.pins.items() if self.base else ():
            if pin.is_from_flag or not self.base_commit:
                sides.base_pins[name] = pin
        return sides


def find_sides(
    folder: Path,
    base_ref: str | None,
    pins: Mapping[str, str],
    base_pins: Mapping[str, str],
    cache: Cache,
) -> Sides:
    location = RepositoryLocation.of(folder)
    tree = location.read_project()
    head = with_pins(tree, pins, "--pin")
    repository, head_commit = location.repository, location.head_commit()
    found = location.base_commit(head_commit, base_ref)

    if not repository or not head_commit:
        if not pins and not base_pins:
            return Sides(head, None, why_no_base="there is no commit to compare with")
        return Sides(head, with_pins(tree, base_pins, "--base-pin"))

    commit = found or head_commit
    root, uses_head_config = _check_out(repository, commit, folder, cache)
    if not (found or pins or base_pins or uses_head_config or repository.has_edits()):
        raise _no_base("no default branch (origin/HEAD, main or master) to compare with. Fetch it")

    sides = Sides(head, None, repository, head_commit, commit)
    try:
        base = read_project(root, location.at(commit))
    except InputError as error:
        if base_pins:
            raise InputError(f"--base-pin: base cannot be read: {error.message}") from None
        return sides._replace(why_no_base=f"base cannot be read: {error.message}")
    base = with_pins(base, base_pins, "--base-pin")
    sides = sides._replace(base=base, base_uses_head_config=uses_head_config)
    is_head = commit == head_commit and not (uses_head_config or sides.moved_pins())
    # The usual CI checkout has one commit. The bump in it would be compared with itself.
    if base_ref is None and is_head and repository.is_shallow() and not repository.commit("HEAD^"):
        raise _no_base("one commit, and so nothing to compare it with. Run `git fetch --unshallow`")
    return sides


def sides_or_head(
    folder: Path, base_ref: str | None, pins: Mapping[str, str], cache: Cache
) -> Sides:
    """Like `find_sides`, but uses HEAD as base if there is no merge base."""
    try:
        return find_sides(folder, base_ref, pins, {}, cache)
    except UnavailableError as error:
        if error.code != Code.NO_MERGE_BASE:
            raise
    return find_sides(folder, "HEAD", pins, {}, cache)


def with_anchor(sides: Sides, ref: str | None, pins: Mapping[str, str], cache: Cache) -> Sides:
    """Adds the anchor to the sides. With pins but no ref, the anchor is base with those pins."""
    if ref is None and not pins:
        return sides
    anchor = Anchor(sides.head, None, False)
    if ref is not None:
        location = sides.location
        if "=" in ref and ref.partition("=")[0] in sides.head.pins:
            raise InputError(f"--anchor takes a commit. For a pin, give --anchor-pin {ref}")
        commit = location.named_commit(sides.head_commit, ref, "--anchor")
        assert location.repository
        root, uses_head_config = _check_out(location.repository, commit, location.folder, cache)
        try:
            anchor = Anchor(read_project(root, location.at(commit)), commit, uses_head_config)
        except InputError as error:
            raise InputError(f"--anchor {ref} cannot be read: {error.message}") from None
    elif sides.base:
        anchor = Anchor(sides.base, sides.base_commit, sides.base_uses_head_config)
    project = with_pins(anchor.project, pins, "--anchor-pin")
    return sides._replace(anchor=anchor._replace(project=project))


def untracked_dependency(sides: Sides, side: Side, read_by_head: Iterable[str]) -> str | None:
    """Returns a file that head reads, and that the side lacks only because it is not in git."""
    if not (old := sides.projects().get(side)) or not sides.repository:
        return None
    for path in (path for path in read_by_head if not (old.root / path).exists()):
        if sides.repository.is_ignored_or_in_submodule((sides.location.folder / path).resolve()):
            return os.path.normpath(path)
    return None


def _no_base(lack: str) -> UnavailableError:
    return UnavailableError(Code.NO_MERGE_BASE, f"this clone has {lack}, or give --base.")


def _check_out(
    repository: Repository, commit: str, folder: Path, cache: Cache
) -> tuple[Path, bool]:
    """Returns the project's folder at a commit, and whether head's config had to be copied in."""
    inner = folder.relative_to(repository.top.resolve())
    plain = repository.checkout(commit, cache)
    if find_yaml(plain / inner, "harness"):
        return plain / inner, False

    marker = find_yaml(folder, "harness")
    assert marker
    # Leave out git-ignored files, or base's build would reuse head's object files.
    named = Repository(folder).files("pins", "kernels")
    config = [Path(name) for name in (marker.name, *named) if (folder / name).is_file()]

    def fill(copy: Path) -> None:
        shutil.copytree(plain, copy, symlinks=True, dirs_exist_ok=True)
        for file in config:
            destination = copy / inner / file
            # A link in the commit could lead anywhere, so never write through a link.
            if not destination.exists() and destination.resolve().is_relative_to(copy.resolve()):
                destination.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(folder / file, destination)

    name = f"{plain.name}-{hash_files(repository.top, (inner / file for file in config))[:16]}"
    return cache.ensure("checkouts", name, fill) / inner, True
