"""The two states of the user's repository that are compared."""

import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from harness.config.pins import move_pin, value_of
from harness.config.project import Project, find_yaml, read_project
from harness.errors import InputError, UnavailableError, suggest
from harness.results.checks import Side
from harness.results.manifest import Limits
from harness.system.cache import Cache
from harness.system.files import files_under, hash_files, hash_value
from harness.system.repository import Repository


class Sides(NamedTuple):
    head: Project
    base: Project | None
    head_commit: str | None = None
    base_commit: str | None = None  # None if base is the working tree too, with other pins.
    why_no_base: str = ""
    borrowed: bool = False  # Base had no harness files, and is read with head's.

    def projects(self) -> dict[Side, Project]:
        return {"base": self.base, "head": self.head} if self.base else {"head": self.head}

    def moved_pins(self) -> list[str]:
        old = {value_of(pin) for pin in (self.base or self.head).pins.values()}
        return [name for name, pin in self.head.pins.items() if value_of(pin) not in old]

    def limits(self) -> Limits:
        """The stricter side's thresholds apply, so that a change cannot loosen its own gate."""
        timings = [project.settings.timing for project in self.projects().values()]
        return Limits(
            case_seconds=self.head.settings.timeouts.case,
            gpu_threshold=min(timing.gpu_threshold for timing in timings),
            cpu_threshold=min(timing.cpu_threshold for timing in timings),
        )


def find_sides(
    folder: Path,
    base_ref: str | None,
    pins: Mapping[str, str],
    base_pins: Mapping[str, str],
    cache: Cache,
) -> Sides:
    tree = read_project(folder)
    head = _with_pins(tree, pins, "--pin")
    repository = Repository.around(folder)
    head_commit = repository.commit("HEAD") if repository else None

    if not repository or not head_commit:
        if base_ref:
            raise InputError(f"--base {base_ref}: {folder} is not in a git repository with commits")
        if not pins and not base_pins:
            return Sides(head, None, why_no_base="there is no commit to compare with")
        return Sides(head, _with_pins(tree, base_pins, "--base-pin"))

    found = (
        repository.branch_point(head_commit) if base_ref is None else repository.commit(base_ref)
    )
    if base_ref is not None and not found:
        raise InputError(f"--base {base_ref}: this clone has no such commit. Fetch it first.")
    commit = found or head_commit
    root, borrowed = _check_out(repository, commit, folder, cache)
    if not (found or pins or base_pins or borrowed or repository.has_edits()):
        # The usual CI checkout: one commit, which would be compared with itself and pass.
        raise UnavailableError(
            "no-merge-base",
            "this clone has no default branch (origin/HEAD, main or master) to compare with. "
            "Fetch it, or give --base.",
        )
    try:
        base = read_project(root, home=folder)
    except InputError as error:
        if base_pins:
            raise InputError(f"--base-pin: base cannot be read: {error.message}") from None
        return Sides(head, None, head_commit, commit, f"base cannot be read: {error.message}")
    base = _with_pins(base, base_pins, "--base-pin")
    return Sides(head, base, head_commit, commit, borrowed=borrowed)


def untracked_need(sides: Sides, read_by_head: Iterable[str]) -> str | None:
    """A project file that head reads, and that base lacks only because git does not hold it."""
    if not sides.base or not sides.base_commit:
        return None
    lacking = [path for path in read_by_head if not (sides.base.root / path).exists()]
    repository = Repository.around(sides.head.root) if lacking else None
    for path in lacking:
        if repository and repository.is_beyond_its_commits((sides.head.root / path).resolve()):
            return os.path.normpath(path)
    return None


def _with_pins(project: Project, revisions: Mapping[str, str], flag: str) -> Project:
    pins = dict(project.pins)
    for name, revision in revisions.items():
        if name not in pins:
            raise InputError(f"{flag}: unknown pin '{name}'. {suggest(name, pins)}")
        pins[name] = move_pin(pins[name], revision, flag)
    return replace(project, pins=pins)


def _check_out(
    repository: Repository, commit: str, folder: Path, cache: Cache
) -> tuple[Path, bool]:
    """The project's folder at a commit, and whether head's harness files had to fill its gaps."""
    inner = folder.relative_to(repository.top.resolve())
    submodules = repository.submodules(commit)
    state = f"{commit}-{hash_value(sorted(map(os.fsencode, submodules)))[:8]}"
    plain = cache.ensure("checkouts", state, lambda to: repository.export(commit, submodules, to))
    if find_yaml(plain / inner, "harness"):
        return plain / inner, False

    marker = find_yaml(folder, "harness")
    assert marker
    borrowed = files_under(folder, (marker.name, "pins", "kernels"))

    def fill(copy: Path) -> None:
        repository.export(commit, submodules, copy)
        for file in borrowed:
            destination = copy / inner / file
            # A link in the commit could lead anywhere, so nothing is written through one.
            if not destination.exists() and destination.resolve().is_relative_to(copy.resolve()):
                destination.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(folder / file, destination)

    name = f"{state}-{hash_files(repository.top, (inner / file for file in borrowed))[:16]}"
    return cache.ensure("checkouts", name, fill) / inner, True
