"""Works out a compile's footprint.

The compiler lists the files that it read, but not those that it looked for and did not find. They
are recovered by following each #include along the search path, up to the file that was read.
"""

import functools
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from harness.build.footprint import Footprint, Trees

_INCLUDE = re.compile(
    rb'#[ \t]*include(_next)?\b(?:[ \t]|\\\r?\n|/\*.*?\*/)*(?:([<"])([^>"\n]+)[>"]|[A-Za-z_])'
)
# Libraries wrap the operator in macros of like name, such as _CCCL_HAS_INCLUDE.
_HAS_INCLUDE = re.compile(rb'(?i)_has_include(_next)?\s*\(\s*([<"])([^>"\n]+)[>"]')


def parse_depfile(text: str) -> list[str]:
    """The prerequisites of a Makefile rule, as g++ or nvcc writes one."""
    prerequisites = text.replace("\\\n", " ").partition(":")[2]
    words = re.findall(r"(?:\\ |\S)+", prerequisites)
    return [re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in words]


def trace(files: Iterable[str], search: Sequence[str], trees: Trees) -> Footprint:
    read = {path: trees.sha256(path) or "" for path in sorted(set(files), key=_likely_to_change)}
    tracer = _Tracer(read, search, trees)
    for path in read:
        tracer.follow(path)
    tracer.follow_computed()

    absent = defaultdict(list)
    for path in sorted(tracer.absent):
        absent[posixpath.dirname(path)].append(posixpath.basename(path))
    return Footprint(read, dict(absent), sorted(tracer.present))


def _likely_to_change(path: str) -> tuple[bool, str]:
    """Those come first, so that a stale footprint is rejected early."""
    return not path.startswith(("project/", "pins/")), path


class _Tracer:
    def __init__(self, read: Iterable[str], search: Sequence[str], trees: Trees) -> None:
        self._search, self._trees = search, trees
        self._read = {posixpath.normpath(path) for path in read}
        self._spellings: dict[str, list[str]] = defaultdict(list)
        for path in self._read:
            for name in _suffixes(path):
                self._spellings[name].append(path)
        self._followed: set[str] = set()
        self._look_up = functools.cache(self._search_for)
        self._computing_folders: set[str] = set()
        self.absent: set[str] = set()
        self.present: set[str] = set()

    def follow(self, path: str) -> None:
        text, folder = Path(self._trees.locate(path)).read_bytes(), posixpath.dirname(path)
        for is_next, bracket, spelled in _INCLUDE.findall(text):
            name = os.fsdecode(spelled)
            if not name:
                self._computing_folders.add(folder)
            elif posixpath.normpath(name).rpartition("../")[2] in self._spellings:
                # Any other #include lay in a branch that the preprocessor did not take.
                self._look_up(name, folder if bracket == b'"' else None, bool(is_next))
        for is_next, bracket, spelled in _HAS_INCLUDE.findall(text):
            start = folder if bracket == b'"' else None
            self.present.update(self._look_up(os.fsdecode(spelled), start, bool(is_next)))

    def follow_computed(self) -> None:
        """`#include MACRO` may have spelled any file that no other #include accounts for."""
        for path in self._read - self._followed:
            for name in _suffixes(path):
                for folder in self._computing_folders:
                    self._look_up(name, folder, to_the_end=True)

    def _search_for(self, name: str, start: str | None, to_the_end: bool) -> list[str]:
        found = []
        for folder in (start, *self._search) if start else self._search:
            candidate = name if name.startswith("/") else f"{folder}/{name}"
            if not self._trees.has(candidate):
                self.absent.add(candidate)
                continue
            found.append(candidate)
            if not to_the_end:
                self._followed.add(posixpath.normpath(candidate))
                break
        else:  # The search went on into the system's folders.
            self._followed.update(p for p in self._spellings.get(name, ()) if p.startswith("/"))
        return found


def _suffixes(path: str) -> Iterator[str]:
    parts = path.split("/")
    return ("/".join(parts[start:]) for start in range(1, len(parts)))
