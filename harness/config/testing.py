"""The keys of a kernel.yaml that say how an instance is tested and timed."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Struct, field
from yaml.nodes import MappingNode, Node

from harness.codes import Code
from harness.config.annotations import KeyPath, Verbatim
from harness.config.document import Document
from harness.config.timing import Timing
from harness.config.timing_keys import TimingKeys, merge
from harness.config.values import Name, matching, require_among
from harness.config.waivers import matches_case
from harness.errors import suggest
from harness.ops import ids
from harness.ops.case import Case
from harness.ops.dtypes import FORMATS
from harness.ops.takes import Takes, complete, named, why_not
from harness.ops.tiers import Extent, KnownBug, Testing, Tier, Tolerance, timed_cases
from harness.platforms import TARGETS, TargetName
from harness.system.safetensors import StoredTensor, read_index
from harness.system.text import one_line, some_of

_BugCode = Literal[
    "wrong",
    "biased",
    "unrepeatable",
    "stale-state",
    "out-of-bounds",
    "input-changed",
    "graph-replay",
    "race",
    "missing-wait",
    "divergent-barrier",
    "error",
    "crash",
    "hang",
]


class _BugKeys(Struct):
    case: Node
    code: _BugCode
    reason: Annotated[Verbatim, matching(r"(?s).+", "a reason")]
    covers: Annotated[Verbatim, matching(r"[\w.-]+", "part of an id", fold_case=True)] = ""
    targets: tuple[TargetName, ...] = ()


class TestingKeys(Struct, kw_only=True):
    tier: Tier | None = None
    tile: dict[Name, Extent] = {}
    multiple: dict[Name, Extent] = {}
    tolerance: dict[Name, Tolerance] = {}
    bitwise: tuple[Name, ...] = ()
    cases: tuple[Node, ...] = ()
    known: tuple[_BugKeys, ...] = ()
    timing: TimingKeys = field(default_factory=TimingKeys)


_CaseUse = _BugKeys | Literal["tested", "timed"]


class _CustomCase(NamedTuple):
    """A case as the user wrote it: an id, the fields of a shape, or a file of saved inputs."""

    keys: KeyPath
    use: _CaseUse
    id: str = ""
    fields: Mapping[str, Any] = {}
    saved_file: str | None = None  # Relative to the project.
    saved_tensors: Mapping[str, StoredTensor] = {}

    def expand(self, op: type[Case], takes: Takes) -> dict[Case, str | None]:
        """Maps each case that is meant to why the instance cannot run it. Raises ValueError."""
        cases = named(op, takes, self.id) if self.id else complete(op, takes, self.fields)
        return {case: why_not(takes, case) or self._mismatch_with_file(case) for case in cases}

    def _mismatch_with_file(self, case: Case) -> str | None:
        for name, operand in case.operands.items() if self.saved_file else ():
            if operand.output or not (stored := self.saved_tensors.get(name)):
                continue
            if stored.shape != operand.shape:
                return f"the file's {name} is {list(stored.shape)}, and not {list(operand.shape)}"
            if stored.torch_name != FORMATS[operand.dtype].torch_name:
                return f"the file's {name} is {stored.torch_name}, and not {operand.dtype}"
        return None


class TestingReader:
    """`locate` makes the path of a file of saved inputs relative to the project.

    `root` is None for an earlier commit, whose saved inputs are never run and may be gone.
    """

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
        self._all_cases: list[_CustomCase] = []
        self._refusals = defaultdict[KeyPath, list[str | None]](list)  # None if a case is taken.
        # For each pattern in `timing`, the ids of the timed cases that it could match.
        self._patterns = defaultdict[tuple[KeyPath, str], list[str]](list)
        self._shared_cases = self._read(shared, ())

    def for_instance(
        self, section: TestingKeys, keys: KeyPath, takes: Takes, targets: Iterable[str]
    ) -> tuple[Testing, Timing]:
        shared, tested, timed, bugs = self._shared, list[str](), list[str](), list[KnownBug]()
        for custom in self._shared_cases + self._read(section, keys):
            if custom.saved_file and not self._root:
                continue
            bug = custom.use if isinstance(custom.use, _BugKeys) else None
            with self._document.at(*custom.keys, prefix="invalid case: "):
                refusals = custom.expand(self._op, takes)
                if bug and bug.covers:
                    ids.read(self._op, bug.covers)
            self._refusals[custom.keys] += refusals.values()
            taken = [case.id for case, refusal in refusals.items() if not refusal]
            if bug:
                details = Code(bug.code), one_line(bug.reason), bug.covers, bug.targets
                bugs += [KnownBug(case, *details) for case in taken]
            else:
                tested += taken
            if custom.use == "timed":
                timed += taken
        testing = Testing(
            tier=section.tier or shared.tier or "smoke",
            tile=shared.tile | section.tile,
            multiple=shared.multiple | section.multiple,
            tolerance=shared.tolerance | section.tolerance,
            bitwise=tuple(dict.fromkeys(shared.bitwise + section.bitwise)),
            cases=tuple(dict.fromkeys(tested)),
            known=tuple(bugs),
        )
        all_timed = list(timed)
        patterns = [
            ((*at, "timing", *inner), pattern)
            for at, timing in (((), shared.timing), (keys, section.timing))
            for inner, pattern in timing.patterns()
        ]
        if patterns:  # Listing the timed cases is slow, and few kernels have patterns.
            for gpu_sized in sorted({TARGETS[name].gpu_sized for name in targets}, reverse=True):
                all_timed += [case.id for case in timed_cases(self._op, takes, gpu_sized)]
        for place in patterns:
            self._patterns[place] += all_timed
        return testing, merge(shared.timing, section.timing, timed, all_timed)

    def require_patterns_used(self) -> None:
        """A misspelt pattern would silently leave its case with the wrong limit."""
        for (keys, pattern), timed in self._patterns.items():
            if self._root and not any(matches_case(pattern, False, case) for case in timed):
                message = f"no timed case matches '{pattern}'. Choose from: {some_of(timed, 9)}."
                raise self._document.error(message, *keys)

    def saved_files(self) -> dict[str, str]:
        """Call this after the last instance: it also rejects a case that no instance takes."""
        files: dict[str, str] = {}
        for custom in self._all_cases:
            path = custom.saved_file
            if path and not self._root:
                files[path] = path
            elif all(refusals := self._refusals[custom.keys]):
                why = some_of(map(str, refusals), 2)
                raise self._document.error(f"no instance takes this case: {why}", *custom.keys)
            elif path and files.setdefault(custom.fields["saved"], path) != path:
                message = "another file of saved inputs has the same name. Rename one of the files"
                raise self._document.error(message, *custom.keys)
        return files

    def _read(self, section: TestingKeys, keys: KeyPath) -> list[_CustomCase]:
        document, op = self._document, self._op
        for key in ("tile", "multiple"):
            require_among(document, op.tiled, getattr(section, key), "size", *keys, key)
        for key in ("tolerance", "bitwise"):
            require_among(document, op.outputs, getattr(section, key), "output", *keys, key)
        for index, rule in enumerate(section.timing.limits):
            if not rule.bounds():
                message = "this entry sets no limit. Add a `threshold` or a `floor`."
                raise document.error(message, *keys, "timing", "limits", index)
        cases = []
        for index, node in enumerate(section.cases):
            cases.append(self._read_case(node, (*keys, "cases", index), "tested"))
        for index, node in enumerate(section.timing.cases):
            cases.append(self._read_case(node, (*keys, "timing", "cases", index), "timed"))
        for index, bug in enumerate(section.known):
            cases.append(self._read_case(bug.case, (*keys, "known", index, "case"), bug))
        self._all_cases += cases
        return cases

    def _read_case(self, node: Node, keys: KeyPath, use: _CaseUse) -> _CustomCase:
        document, op = self._document, self._op
        if not isinstance(node, MappingNode):
            text = document.convert(node, Verbatim, keys).strip().lower()
            if not text:
                raise document.error("the case is empty. Write a case's id or its sizes", *keys)
            if "-saved_" in text:
                raise document.error("an id cannot name saved inputs. Write {saved: FILE}", *keys)
            return _CustomCase(keys, use, id=text)

        fields, known = {}, ids.fields_of(op)
        for name, value in document.convert(node, dict[Name, Node], keys).items():
            if name not in known:
                message = f"unknown key '{name}'. {suggest(name, op.spelling)}"
                raise document.error(message, *keys, name)
            kind = Verbatim if name == "saved" else known[name].type
            fields[name] = document.convert(value, kind, (*keys, name))
        if "saved" not in fields:
            return _CustomCase(keys, use, fields=fields)
        with document.at(*keys, "saved", prefix=f"{fields['saved']}: "):
            path = self._locate(fields["saved"])
            if not self._root:
                return _CustomCase(keys, use, saved_file=path)
            tensors = read_index(self._root / path)
            sizes = op.sizes_of({name: stored.shape for name, stored in tensors.items()})
        fields["saved"] = re.sub("[^a-z0-9]+", "_", PurePosixPath(path).stem.lower())[:64]
        return _CustomCase(keys, use, fields=sizes | fields, saved_file=path, saved_tensors=tensors)
