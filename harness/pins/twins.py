"""Finds the commit on a branch that stands for one that is not: its squash, rebase or rewrite."""

from collections.abc import Iterator
from typing import NamedTuple

from harness.pins.titles import PullRequest, title_of
from harness.upstream.history import Changes, Commit, History

MAX_CANDIDATES = 20_000
MAX_PATCHES = 1000  # Comparing patches takes each candidate's trees.


class Twin(NamedTuple):
    commit: Commit
    shared: str  # What the two have in common.


def find_twin(history: History, stray: Commit, tip: str, number: int | None) -> Twin | None:
    """`number` is the pull request that has `stray`."""
    candidates = history.commits(tip, without=stray.hash, most=MAX_CANDIDATES)
    return next(_twins(history, stray, tip, number, candidates), None)


def _twins(
    history: History, stray: Commit, tip: str, number: int | None, candidates: list[Commit]
) -> Iterator[Twin]:
    """By the strongest evidence first."""
    titles = {commit.hash: title_of(commit.message) for commit in candidates}
    # A pull request may have several commits. Its last has it whole, unless one is the very same.
    sources = PullRequest(number) if number else None, title_of(stray.message).pull_request
    for source in filter(None, sources):
        same = [commit for commit in candidates if titles[commit.hash].pull_request == source]
        for commit in sorted(same, key=lambda commit: commit.message != stray.message):
            yield Twin(commit, f"pull request, {source}")
    yield from (Twin(c, "tree") for c in reversed(candidates) if c.tree == stray.tree)

    fork = history.merge_base(stray.hash, tip)
    own = history.commits(stray.hash, without=fork, most=MAX_PATCHES) if fork else [stray]
    began = min(commit.authored for commit in own)
    later = [commit for commit in candidates if commit.time >= began][-MAX_PATCHES:][::-1]
    theirs = history.changes([commit.hash for commit in later])
    ours: list[Changes] = [
        changes
        for since in dict.fromkeys([fork, None])  # Squashed, or commit by commit.
        if later and (changes := history.changes([stray.hash], since)[stray.hash])
    ]
    for patch in ours:
        yield from (Twin(c, "patch") for c in later if theirs[c.hash] == patch)

    # Other commits touched the same files meanwhile, so the contents differ.
    our_titles = {title_of(commit.message).text for commit in own}
    for patch in ours:
        for commit in later:
            if theirs[commit.hash].keys() != patch.keys():
                continue
            if titles[commit.hash].text in our_titles:
                yield Twin(commit, "title and files")
            elif commit.author == stray.author and len(patch) > 1:
                yield Twin(commit, "author and files")
