"""Reads the user's git repository."""

import functools
import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness.codes import Code
from harness.errors import UnavailableError
from harness.system import capacity
from harness.system.cache import Cache
from harness.system.files import hash_value
from harness.system.git import GITLINK, Git, failure
from harness.system.urls import located

_DEFAULT_BRANCHES = [
    *(f"refs/remotes/origin/{name}" for name in ("HEAD", "main", "master")),
    *(f"refs/heads/{name}" for name in ("main", "master")),
]


class Repository:
    def __init__(self, top: Path) -> None:
        self.top = top
        self.git = Git(top)
        # Several parts of a run need these.
        self.changed = functools.cache(self._changed)
        self.digest_of_edits = functools.cache(self._digest_of_edits)

    @classmethod
    def around(cls, folder: Path) -> "Repository | None":
        found = Git(folder).run("rev-parse", "--show-toplevel")
        if found.returncode == 0:
            return cls(Path(found.stdout.removesuffix("\n")))
        if "not a git repository" in found.stderr:
            return None
        raise failure(f"open {folder}", found)

    def commit(self, ref: str) -> str | None:
        found = self.git.run("rev-parse", "-q", "--verify", "--end-of-options", ref + "^{commit}")
        commit = found.stdout.strip()
        return commit if commit.isalnum() else None  # `^REF` gives `^COMMIT`.

    def branch_point(self, head: str) -> str | None:
        """Returns the merge base of `head` and the default branch, or None with no such branch."""
        return self.merge_base_with_first(head, _DEFAULT_BRANCHES)

    def merge_base_with_first(self, head: str, refs: Sequence[str]) -> str | None:
        """Returns the merge base of `head` and the first of `refs` that exists."""
        tips = self.tips(*refs)
        if not (ref := next(filter(tips.__contains__, refs), None)):
            return None
        if base := self.git.merge_base(head, tips[ref]):
            return base
        advice = "In a shallow clone, run `git fetch --unshallow` or give --base."
        message = f"HEAD and {ref} share no history here. {advice}"
        raise UnavailableError(Code.NO_MERGE_BASE, message)

    def tips(self, *patterns: str) -> dict[str, str]:
        """Returns the commit of each matching ref, by the ref's full name."""
        listing = self.git.run("for-each-ref", "--format=%(refname) %(objectname)", *patterns)
        return dict(re.findall(r"([^ \n]+) (\w+)\n", listing.stdout))

    def current_branch(self) -> str:
        """Returns "" if HEAD is detached."""
        return self.git.run("branch", "--show-current").stdout.strip()

    def default_branch(self) -> str:
        """Returns the name of origin's default branch, or else the likeliest name."""
        origin = self.git.run("symbolic-ref", "--quiet", _DEFAULT_BRANCHES[0]).stdout.strip()
        ref = origin or next(filter(self.commit, _DEFAULT_BRANCHES), "")
        name = ref.removeprefix("refs/remotes/origin/").removeprefix("refs/heads/")
        return name or self.current_branch() or "main"

    def remote_url(self) -> str:
        """Returns the remote's URL, or else this folder. Relative submodule URLs start there."""
        listing = self.git.run("config", "-z", "--get-regexp", r"^remote\..*\.url$").stdout
        urls = dict(re.findall(r"remote\.([^\n]*)\.url\n([^\0]*)\0", listing))
        url = urls.get("origin") or next(iter(urls.values()), ".")
        return located(url, self.top)

    def is_shallow(self) -> bool:
        return self.git.must("rev-parse", "--is-shallow-repository").stdout.strip() == "true"

    def has_edits(self) -> bool:
        status = "--no-optional-locks", "status", "--porcelain", "--untracked-files=no"
        return bool(self.git.run(*status).stdout)

    def is_committed(self, file: Path) -> bool:
        """Whether HEAD has the file as it is now. A link does not count."""
        if file.is_symlink():
            return False
        blob = self.git.run("rev-parse", f"HEAD:{os.path.relpath(file, self.top)}")
        return not blob.returncode and blob.stdout == self.git.must("hash-object", str(file)).stdout

    def differs_from(self, commit: str) -> bool:
        """Whether any tracked file differs from the commit."""
        return bool(self._diff(commit, "--name-only"))

    def moves_a_submodule(self, commit: str) -> bool:
        return bool(re.search(rf"(?m)^:{GITLINK} ".encode(), self._diff(commit, "--raw")))

    def _changed(self, commit: str) -> list[str]:
        """Returns the changed and the untracked paths, even if git is configured to hide them."""
        return sorted({*_paths(self._diff(commit, "--name-only", "-z")), *self.untracked()})

    def files(self, *folders: str) -> list[str]:
        """Returns the files that git tracks or does not ignore."""
        listing = self.git.must("ls-files", "-co", "--exclude-standard", "-z", "--", *folders)
        return _paths(listing.data)

    def left_out_by_sparse_checkout(self) -> set[str]:
        """Returns the tracked files that git has been told not to put in the working tree."""
        listing = self.git.must("ls-files", "-t", "-z").data
        skipped = map(os.fsdecode, re.findall(rb"(?:^|\0)S ([^\0]*)", listing))
        return {path for path in skipped if not os.path.lexists(self.top / path)}

    def untracked(self) -> list[str]:
        return _paths(self.git.must("ls-files", "--others", "--exclude-standard", "-z").data)

    def deleted(self, commit: str) -> list[str]:
        return _paths(self._diff(commit, "--name-only", "-z", "--diff-filter=D"))

    def _digest_of_edits(self) -> str:
        """Returns a hash of the uncommitted edits to tracked files, or "" if there are none."""
        patch = self._diff("HEAD", "--full-index", "--no-ext-diff", "--no-textconv", "--no-color")
        return hashlib.sha256(patch).hexdigest() if patch else ""

    def _diff(self, commit: str, *flags: str) -> bytes:
        diff = "diff", "--no-renames", "--ignore-submodules=untracked", *flags, commit, "--"
        return self.git.must("--no-optional-locks", *diff).data

    def is_ignored_or_in_submodule(self, file: Path) -> bool:
        """Whether the file is ignored or lies in a submodule, so that an export may lack it."""
        inner = (folder for folder in file.parents if folder.is_relative_to(self.top))
        if any((folder / ".git").exists() for folder in inner if folder != self.top):
            return True
        git = Git(self.top, env={"GIT_LITERAL_PATHSPECS": "0"})  # check-ignore refuses "1".
        return git.run("check-ignore", "--quiet", "--", str(file)).returncode == 0

    def submodules(self, commit: str) -> dict[Path, str]:
        """Returns the commit's submodules at any depth, except those that this clone lacks."""
        if not (self.top / ".gitmodules").exists():
            return {}
        found = {}
        for path, pinned in self.git.gitlinks("-r", "-d", commit).items():
            inner = Repository(self.top / path)
            if (inner.top / ".git").exists() and inner.commit(pinned):
                found[Path(path)] = pinned
                found |= {path / below: c for below, c in inner.submodules(pinned).items()}
        return found

    def checkout(self, commit: str, cache: Cache) -> Path:
        """Returns a cached copy of the commit's files, with the submodules that this clone has."""
        submodules = self.submodules(commit)
        state = f"{commit}-{hash_value(sorted(map(os.fsencode, submodules)))[:8]}"
        return cache.ensure("checkouts", state, lambda to: self._export(commit, submodules, to))

    def _export(self, commit: str, submodules: Mapping[Path, str], destination: Path) -> None:
        """Writes a commit's files through a temporary index, beside `destination`.

        `git archive` would leave out whatever is marked export-ignore.
        """
        settings = "core.sparseCheckout=false", "core.splitIndex=false"
        env = {"GIT_INDEX_FILE": str(destination.with_name("index"))}
        for path, tree in {Path(): commit, **submodules}.items():
            read = "read-tree", "--no-recurse-submodules", tree
            write = "checkout-index", "-a", f"--prefix={destination / path}/"
            for step in (read, write):
                finished = Git(self.top / path, settings, env).run(*step)
                if finished.returncode:
                    capacity.require_disk_space(destination)
                    raise failure(f"check out {tree[:12]}", finished)


def _paths(listing: bytes) -> list[str]:
    return sorted(set(listing.decode(errors="replace").split("\0")) - {""})
