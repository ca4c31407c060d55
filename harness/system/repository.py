"""Reads the user's git repository, and never writes to it.

This is on the path of every cache hit, so it calls git itself: importing GitPython takes longer
than all of these calls together.
"""

import os
from pathlib import Path

from harness.errors import InputError, UnavailableError
from harness.system import capacity, process

_USUAL_DEFAULT_BRANCHES = [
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

    def branch_point(self, head: str, default_branch: str | None) -> str | None:
        """The merge base of `head` and the default branch, or None if there is no such branch."""
        named = [f"refs/remotes/origin/{default_branch}", f"refs/heads/{default_branch}"]
        refs = named if default_branch else _USUAL_DEFAULT_BRANCHES
        listing = _git(self.top, "for-each-ref", "--format=%(refname) %(objectname)", *refs)
        tips = dict(line.split() for line in listing.stdout.splitlines())
        if ref := next(filter(tips.__contains__, refs), None):
            if tips[ref] == head:
                return head
            if base := _git(self.top, "merge-base", head, tips[ref]).stdout.strip():
                return base
            raise UnavailableError(
                "no-merge-base",
                f"HEAD and {ref} share no history here. "
                "In a shallow clone, run `git fetch --unshallow` or give --base.",
            )
        if default_branch:
            raise InputError(
                f"harness.yaml names '{default_branch}' as default_branch, and this clone has no "
                "such branch. Fetch it, or give --base."
            )
        return None

    def export(self, commit: str, destination: Path) -> None:
        """Writes a commit's files through an index of our own, beside `destination`.

        `git archive` would leave out whatever is marked export-ignore.
        """
        options = "-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false"
        env = {"GIT_INDEX_FILE": str(destination.with_name("index")), "GIT_LFS_SKIP_SMUDGE": "1"}
        for step in (["read-tree", commit], ["checkout-index", "-a", f"--prefix={destination}/"]):
            finished = _git(self.top, *options, *step, **env)
            if finished.returncode:
                capacity.require_disk_space(destination)
                raise _failure(f"check out {commit[:12]}", finished)
