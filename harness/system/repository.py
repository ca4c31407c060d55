"""Reads the user's git repository, and never writes to it.

This is on the path of every cache hit, so it calls git itself: importing GitPython takes longer
than all of these calls together.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from harness.errors import UnavailableError
from harness.system import capacity, process

_DEFAULT_BRANCHES = [
    *(f"refs/remotes/origin/{name}" for name in ("HEAD", "main", "master")),
    *(f"refs/heads/{name}" for name in ("main", "master")),
]
_REPOSITORY_VARIABLES = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
)


def forget_inherited_repository() -> None:
    """A git hook sets these, and they would aim every git command at the hook's repository."""
    for name in _REPOSITORY_VARIABLES:
        os.environ.pop(name, None)


def _git(folder: Path, *arguments: str, **env: str) -> process.Finished:
    return process.run(["git", *arguments], cwd=folder, env={"LC_ALL": "C", **env}, timeout=600)


def _failure(doing: str, finished: process.Finished) -> UnavailableError:
    cause = finished.stderr.strip().partition("\n")[0]
    return UnavailableError("git-error", f"git could not {doing}: {cause}")


class Repository:
    def __init__(self, top: Path) -> None:
        self.top = top

    @classmethod
    def around(cls, folder: Path) -> "Repository | None":
        found = _git(folder, "rev-parse", "--show-toplevel")
        if found.returncode == 0:
            return cls(Path(found.stdout.removesuffix("\n")))
        if "not a git repository" in found.stderr:
            return None
        raise _failure(f"open {folder}", found)

    def commit(self, ref: str) -> str | None:
        found = _git(self.top, "rev-parse", "-q", "--verify", "--end-of-options", ref + "^{commit}")
        commit = found.stdout.strip()
        return commit if commit.isalnum() else None  # `^REF` gives `^COMMIT`.

    def branch_point(self, head: str) -> str | None:
        """The merge base of `head` and the default branch, or None if there is no such branch."""
        listing = _git(
            self.top, "for-each-ref", "--format=%(refname) %(objectname)", *_DEFAULT_BRANCHES
        )
        tips = dict(line.split() for line in listing.stdout.splitlines())
        if not (ref := next(filter(tips.__contains__, _DEFAULT_BRANCHES), None)):
            return None
        if tips[ref] == head:
            return head
        if base := _git(self.top, "merge-base", head, tips[ref]).stdout.strip():
            return base
        raise UnavailableError(
            "no-merge-base",
            f"HEAD and {ref} share no history here. "
            "In a shallow clone, run `git fetch --unshallow` or give --base.",
        )

    def has_edits(self) -> bool:
        status = "--no-optional-locks", "status", "--porcelain", "--untracked-files=no"
        return bool(_git(self.top, *status).stdout)

    def is_beyond_its_commits(self, file: Path) -> bool:
        """Whether the file is ignored or lies in a submodule, so that an export may lack it."""
        inner = (folder for folder in file.parents if folder.is_relative_to(self.top))
        if any((folder / ".git").exists() for folder in inner if folder != self.top):
            return True
        return _git(self.top, "check-ignore", "--quiet", "--", str(file)).returncode == 0

    def submodules(self, commit: str) -> dict[Path, str]:
        """The commit's submodules at any depth, as far as this clone holds them."""
        if not (self.top / ".gitmodules").exists():
            return {}
        found = {}
        listing = _git(self.top, "ls-tree", "-r", "-d", "-z", commit).stdout
        for pinned, path in re.findall(r"(?:^|\0)160000 commit (\w+)\t([^\0]+)", listing):
            inner = Repository(self.top / path)
            if (inner.top / ".git").exists() and inner.commit(pinned):
                found[Path(path)] = pinned
                found |= {path / below: c for below, c in inner.submodules(pinned).items()}
        return found

    def export(self, commit: str, submodules: Mapping[Path, str], destination: Path) -> None:
        """Writes a commit's files through an index of our own, beside `destination`.

        `git archive` would leave out whatever is marked export-ignore.
        """
        options = "-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false"
        env = {"GIT_INDEX_FILE": str(destination.with_name("index")), "GIT_LFS_SKIP_SMUDGE": "1"}
        for path, tree in {Path(): commit, **submodules}.items():
            prefix = f"--prefix={destination / path}/"
            for step in (
                ["read-tree", "--no-recurse-submodules", tree],
                ["checkout-index", "-a", prefix],
            ):
                finished = _git(self.top / path, *options, *step, **env)
                if finished.returncode:
                    capacity.require_disk_space(destination)
                    raise _failure(f"check out {tree[:12]}", finished)
