"""The keys of a kernel.yaml that say how an instance is tested."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Annotated

from msgspec import Struct
from yaml.nodes import Node

from harness.config.document import Document, Keys, Verbatim
from harness.config.own_cases import OwnCase, read_own_case
from harness.config.values import Name, matching
from harness.errors import suggest
from harness.ops import ids
from harness.ops.case import Case
from harness.ops.takes import Takes
from harness.ops.tiers import Bug, Extent, KnownBug, Testing, Tier, Tolerance
from harness.system.text import one_line, some_of


class _Known(Struct):
    case: Node
    code: Bug
    reason: Annotated[Verbatim, matching(r"(?s).+", "a reason")]
    covers: Annotated[Verbatim, matching(r"[\w.-]+", "part of an id", fold_case=True)] = ""


class TestingKeys(Struct, kw_only=True):
    tier: Tier | None = None
    tile: dict[Name, Extent] = {}
    multiple: dict[Name, Extent] = {}
    tolerance: dict[Name, Tolerance] = {}
    bitwise: tuple[Name, ...] = ()
    cases: tuple[Node, ...] = ()
    known: tuple[_Known, ...] = ()


_Entry = tuple[OwnCase, _Known | None]


class TestingReader:
    """`root` and `locate` are for saved files, as in `read_own_case`."""

    def __init__(
        self,
        document: Document,
        op: type[Case],
        shared: TestingKeys,
        root: Path | None,
        locate: Callable[[str], str],
    ) -> None:
        self._document, self._op, self._shared = document, op, shared
        self._root, self._locate = root, locate
        self._entries: list[OwnCase] = []
        self._obstacles = defaultdict[Keys, list[str | None]](list)
        self._shared_entries = self._read(shared, ())

    def for_instance(self, own: TestingKeys, keys: Keys, takes: Takes) -> Testing:
        shared, found, bugs = self._shared, list[str](), list[KnownBug]()
        for entry, bug in self._shared_entries + self._read(own, keys):
            try:
                offered = entry.cases(self._op, takes)
                if bug and bug.covers:
                    ids.read(self._op, bug.covers)
            except ValueError as error:
                raise self._document.error(f"this is no case: {error}", *entry.keys) from None
            cases = [case.id for case, why_not in offered.items() if not why_not]
            self._obstacles[entry.keys] += offered.values()
            if not bug:
                found += cases
            else:
                bugs += [
                    KnownBug(text, bug.code, one_line(bug.reason), bug.covers) for text in cases
                ]
        return Testing(
            tier=own.tier or shared.tier or "smoke",
            tile=shared.tile | own.tile,
            multiple=shared.multiple | own.multiple,
            tolerance=shared.tolerance | own.tolerance,
            bitwise=tuple(dict.fromkeys(shared.bitwise + own.bitwise)),
            cases=tuple(dict.fromkeys(found)),
            known=tuple(bugs),
        )

    def saved_files(self) -> dict[str, str]:
        """For after the last instance, since a case that none takes would never run."""
        files: dict[str, str] = {}
        for entry in self._entries:
            if all(obstacles := self._obstacles[entry.keys]):
                why = some_of(map(str, obstacles), 2)
                raise self._document.error(f"no instance takes this case: {why}", *entry.keys)
            if entry.saved and files.setdefault(entry.fields["saved"], entry.saved) != entry.saved:
                raise self._document.error("another saved file has the same name", *entry.keys)
        return files

    def _read(self, section: TestingKeys, keys: Keys) -> list[_Entry]:
        for key in ("tile", "multiple"):
            require_among(self._document, self._op.tiled, getattr(section, key), "size", *keys, key)
        for key in ("tolerance", "bitwise"):
            require_among(
                self._document, self._op.outputs, getattr(section, key), "output", *keys, key
            )
        nodes: list[tuple[Keys, Node, _Known | None]] = [
            *(((*keys, "cases", i), node, None) for i, node in enumerate(section.cases)),
            *(((*keys, "known", i, "case"), bug.case, bug) for i, bug in enumerate(section.known)),
        ]
        entries = []
        for at, node, bug in nodes:
            if entry := read_own_case(self._document, node, at, self._op, self._root, self._locate):
                entries.append((entry, bug))
                self._entries.append(entry)
        return entries


def require_among(
    document: Document, known: Collection[str], names: Iterable[str], what: str, *keys: str | int
) -> None:
    for name in names:
        if name not in known:
            raise document.error(f"unknown {what} '{name}'. {suggest(name, known)}", *keys, name)
