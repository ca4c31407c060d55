"""Pairs the tests of a change with those of its base, and keeps the pairs worth a look. Pure."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from harness.gate.junit_file import JunitFile, State

_SOURCE = re.compile(
    r"(.+)\.(?:py|c|cc|cpp|cxx|cu|hip|rs|go|java|kt|scala|cs|[cm]?[jt]sx?|rb|php|sh)"
)
_OF_TESTS = re.compile("test|spec", re.IGNORECASE)


class Pair(NamedTuple):
    """A file is None on a side that lacks the test."""

    test: str
    base: JunitFile | None
    head: JunitFile | None


def state_of(test: str, file: JunitFile | None) -> State | None:
    if file is None:
        return None
    return "failed" if test in file.faults else file.states[test]


def pair_up(base: Mapping[str, JunitFile], head: Mapping[str, JunitFile]) -> Iterator[Pair]:
    """Leaves out what passes or is skipped on both sides, and new tests that do not fail.

    Files of the same name come first: two GPUs run the same tests, and a failure on one is no
    excuse for the other. The rest pair by their ids and in order, since tests move between shards.
    """
    if not base:
        yield from (Pair(test, None, file) for file in head.values() for test in file.faults)
        return
    left = defaultdict[str, list[JunitFile]](list)
    for name, file in sorted(base.items()):
        for test in _lacking(file, head.get(name)):
            left[test].append(file)
    for name, file in sorted(head.items()):
        if old := base.get(name):
            changed = [t for t, state in file.states.items() if old.states.get(t, state) != state]
            failing = (t for t in file.faults | old.faults if _has(file, t) and _has(old, t))
            yield from (Pair(test, old, file) for test in dict.fromkeys([*failing, *changed]))
        for test in _lacking(file, old):
            now = state_of(test, file)
            before = left[test].pop(0) if left.get(test) else None
            if now == "failed" or (before and state_of(test, before) != now):
                yield Pair(test, before, file)
    yield from (Pair(test, file, None) for test, files in left.items() for file in files)


def _has(file: JunitFile, test: str) -> bool:
    return test in file.states or test in file.faults


def _lacking(file: JunitFile, other: JunitFile | None) -> list[str]:
    tests = [*file.states, *(test for test in file.faults if test not in file.states)]
    return [test for test in tests if not _has(other, test)] if other else tests


class Edits:
    """Tells whether a change edited the file that a test is in."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._paths = set(paths)
        self._tails, self._modules = set[str](), set[str]()
        for path in self._paths:
            self._tails.update(_tails(path, "/"))
            # The suite `gemm` is not in pins/gemm.yaml, nor in the src/gemm.cu that it tests.
            if (source := _SOURCE.fullmatch(path)) and _OF_TESTS.search(path):
                self._modules.update(_tails(source[1].replace("/", "."), "."))

    def hold(self, test: str, report: JunitFile) -> bool:
        group = test.partition("::")[0]
        if files := report.sources.get(group):
            tidy = (posixpath.normpath(file.replace("\\", "/")) for file in files)
            # It may be absolute, or start from a folder below the top.
            return any(f in self._tails or self._paths.intersection(_tails(f, "/")) for f in tidy)
        words = group.replace("/", ".").replace("$", ".").split(".")
        # tests.test_gemm.TestEdges is a class in tests/test_gemm.py, but tests.gemm.test_edges
        # is not in tests/gemm.cu.
        while words and ".".join(words) not in self._modules:
            if not words.pop()[:1].isupper():
                return False
        return bool(words)


def _tails(text: str, separator: str) -> list[str]:
    words = text.split(separator)
    return [separator.join(words[start:]) for start in range(len(words))]
