"""Finds the repository around a project, and the commit to compare the project with."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from harness.codes import Code
from harness.config.pins import Pin, ProjectFiles, move_pin
from harness.config.project import MARKERS, Project, read_project
from harness.errors import InputError, UnavailableError, suggest
from harness.system.cache import Cache
from harness.system.contents import Contents
from harness.system.repository import Repository
from harness.system.snapshot import AtCommit, Staged

# What CI systems call the target branch of a pull request.
TARGET_VARIABLES = (
    "GITHUB_BASE_REF",
    "CI_MERGE_REQUEST_TARGET_BRANCH_NAME",
    "BUILDKITE_PULL_REQUEST_BASE_BRANCH",
    "SYSTEM_PULLREQUEST_TARGETBRANCH",
    "BITBUCKET_PR_DESTINATION_BRANCH",
    "CHANGE_TARGET",
)
_MERGE_QUEUE = re.compile(r"refs/heads/gh-readonly-queue/(.+)/pr-\d+-\w+")
_REF_PREFIXES = "refs/remotes/origin/", "refs/heads/"
_RELEASE_BRANCH = re.compile(
    r"(?:releases?|rel|stable|maint(?:enance)?|support)(?:[-/_](?:[a-z]+[-_]){0,2}v?\d[\d.x_-]*)?"
    r"|r\d+\.\d+|v?[\d.]+\.x|v?[\d.]+[-_](?:release|stable)"
)


class RepositoryLocation(NamedTuple):
    """A project's folder, and the repository around it."""

    folder: Path
    repository: Repository | None

    @classmethod
    def of(cls, folder: Path) -> "RepositoryLocation":
        return cls(folder, Repository.around(folder))

    def now(self) -> ProjectFiles:
        top = self.repository.top if self.repository else self.folder
        return ProjectFiles(Staged(top), self.folder)

    def at(self, commit: str) -> ProjectFiles:
        assert self.repository
        return ProjectFiles(AtCommit(self.repository.git, commit), self.folder, earlier=True)

    def read_project(self, kernels: bool = True) -> Project:
        """Reads head. A sparse checkout is read from a copy that has all the tracked files."""
        root, repository = self.folder, self.repository
        if repository and repository.left_out_by_sparse_checkout():
            cache, inner = Cache.from_environment(), self.now().from_top
            config = tuple(map(inner, (*MARKERS, "pins", "kernels")))
            contents = Contents.of(repository.top, cache, lambda _: True, untracked=config)
            name = f"{self.head_commit()}-{contents.digest()[:16]}"
            root = cache.ensure("checkouts", name, contents.write) / inner(".")
        return read_project(root, self.now(), kernels)

    def head_commit(self) -> str | None:
        return self.repository.commit("HEAD") if self.repository else None

    def base_commit(self, head_commit: str | None, ref: str | None) -> str | None:
        """Returns None if no ref is given and there is no default branch."""
        if ref or (ref is not None and head_commit):
            return self.named_commit(head_commit, ref, "--base")
        if not self.repository or not head_commit:
            return None
        return default_base(self.repository, head_commit)

    def named_commit(self, head_commit: str | None, ref: str, flag: str) -> str:
        if not self.repository or not head_commit:
            raise InputError(f"{flag} {ref}: {self.folder} is not in a git repository with commits")
        if not (found := head_commit if ref == "HEAD" else self.repository.commit(ref)):
            raise InputError(f"{flag} {ref}: this clone has no such commit. Fetch it first.")
        return found


def move_pins(pins: Mapping[str, Pin], revisions: Mapping[str, str], flag: str) -> dict[str, Pin]:
    """Returns the pins, with the revisions that a flag such as --pin gives them."""
    moved = dict(pins)
    for name, revision in revisions.items():
        if name not in pins:
            raise InputError(f"{flag}: unknown pin '{name}'. {suggest(name, pins)}")
        moved[name] = move_pin(pins[name], revision, flag)
    return moved


def with_pins(project: Project, revisions: Mapping[str, str], flag: str) -> Project:
    return replace(project, pins=move_pins(project.pins, revisions, flag))


def chosen_pins(project: Project, names: Sequence[str]) -> list[str]:
    """Returns the names after checking them, or all of the project's pins if there are none."""
    for name in names:
        if name not in project.pins:
            raise InputError(f"unknown pin '{name}'. {suggest(name, project.pins)}")
    return list(dict.fromkeys(names or project.pins))


def default_base(repository: Repository, head: str) -> str | None:
    """Returns the commit where `head` left its target branch, or None if there is no branch."""
    if target := _named_by_ci():
        if base := repository.merge_base_with_first(head, [p + target for p in _REF_PREFIXES]):
            return base
        message = f"this change is to merge into {target}, and this clone lacks that branch"
        raise UnavailableError(Code.NO_MERGE_BASE, f"{message}. Fetch it, or give --base.")
    base = repository.branch_point(head)
    return base and _nearest_release_point(repository, head, base)


def _named_by_ci() -> str | None:
    if queued := _MERGE_QUEUE.fullmatch(os.environ.get("GITHUB_REF", "")):
        return queued[1]
    named = next(filter(None, map(os.environ.get, TARGET_VARIABLES)), None)
    return named and named.removeprefix("refs/heads/")


def _nearest_release_point(repository: Repository, head: str, base: str) -> str:
    """A change that was started on a release branch is compared with that branch."""
    if base == head:
        return base
    current = repository.current_branch()
    if _RELEASE_BRANCH.fullmatch(current):  # Treat it like the default branch.
        return repository.merge_base_with_first(head, [p + current for p in _REF_PREFIXES]) or base
    remote, local = _REF_PREFIXES
    for ref, tip in repository.tips(remote, local).items():
        if not _RELEASE_BRANCH.fullmatch(ref.removeprefix(remote).removeprefix(local)):
            continue
        fork = repository.git.merge_base(head, tip)
        if fork == head and not repository.has_edits():
            continue  # That branch holds the change itself.
        if fork and repository.git.merge_base(fork, base) == base:
            base = fork
    return base
