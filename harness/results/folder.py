"""The output folder.

manifest.json  libs/SIDE/*.{so,py}  libs/own/*.tar  inputs/*  verdict.json  record.json
results/STAGE[.KERNEL.TARGET[.SHARD]].{xml,json,log}

.kernel-harness lists each file that a run wrote, with its hash. The list proves that a file is
ours, and not the user's, before we remove or replace the file.
"""

import contextlib
import itertools
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from harness import __version__
from harness.codes import Code
from harness.errors import InputError, UnavailableError
from harness.ops import OPS
from harness.ops.takes import check_takes
from harness.platforms import TARGETS
from harness.results import same_work
from harness.results.checks import Check, Result, Side, Stage
from harness.results.manifest import Manifest
from harness.results.provenance import Library, SideRecord
from harness.results.stored import read_stored
from harness.results.units import ROLES, Selection, Unit
from harness.results.upstream_log import Excerpt
from harness.results.verdict import Record, Verdict
from harness.system.files import as_json, hash_file, replacing, write_atomically
from harness.system.secrets import mask

MAX_MANIFEST_BYTES = 16 * 1024 * 1024
_ALL_FILES = "manifest.json", "verdict.json", "record.json", "libs/*/*", "inputs/*", "results/*"


class Report(Struct, kw_only=True):
    """The results of one stage for one kernel and target, and what they were obtained with."""

    format: int = 1
    harness: str = __version__
    stage: Stage
    kernel: str | None
    target: str | None
    machine: dict[str, str]
    selection: Selection | None  # Only for what `test` and `bench` report.
    sides: dict[Side, SideRecord]
    libraries: dict[str, dict[Side, Library]]  # By instance.
    results: Annotated[list[Result], Meta(min_length=1)]
    upstream: list[Excerpt] = []  # Only for `build`.

    @property
    def name(self) -> str:
        """The name of the report's files, without the extension."""
        cell = Check(self.stage, self.kernel, self.target, rule=self.results[0].check.rule).report
        return cell + (self.selection.suffix if self.selection else "")

    def properties(self) -> dict[str, str]:
        found = {"harness": self.harness, "kernel-harness": self.name, **self.machine}
        if chosen := self.selection:
            shard = "{}/{}".format(*chosen.shard)
            found |= {"tier": chosen.tier, "seed": str(chosen.seed), "shard": shard}
        for side, record in self.sides.items():
            found[side] = record.describe()
            found |= {f"{side}.pin.{name}": pin.revision for name, pin in record.pins.items()}
        for instance, libraries in self.libraries.items():
            for side, library in libraries.items():
                found[f"{side}.{instance}.compiler"] = library.compiler
                found[f"{side}.{instance}.flags"] = " ".join(library.flags)
                found[f"{side}.{instance}.glue_sha256"] = library.glue_sha256
        return found


class OutputFolder:
    def __init__(self, root: Path, selection: Selection) -> None:
        self.root, self.selection = root.absolute(), selection
        self._manifest = self.root / "manifest.json"
        self._verdict = self.root / "verdict.json"
        self._record = self.root / "record.json"
        self._written = self.root / ".kernel-harness"

    def start_afresh(self) -> None:
        """Clears out an earlier run. A file that no run has written is never touched."""
        if self.root.exists() and not self.root.is_dir():
            raise InputError(f"--out {self.root} is a file. Name a folder.")
        earlier = self._earlier_manifest()
        if not self._written.exists() and not earlier:
            for name in ("manifest.json", "verdict.json", "record.json", "libs", "results"):
                if (self.root / name).exists():
                    raise self._in_the_way(name)
        # For a file in .kernel-harness, the hash decides, because the user may have edited it.
        described = self._files_of(earlier) if earlier else ()
        unlisted = {path for path in described if not self._written_hashes(path)}
        for path in (path for pattern in _ALL_FILES for path in list(self.root.glob(pattern))):
            if path in unlisted or self._is_ours(path):
                path.unlink()
        write_atomically(self._written, b"")

    def forget(self, reports: Iterable[str]) -> None:
        """Removes earlier results first, so that a run which dies leaves no stale pass."""
        which, shards = self.selection.shard
        others = {f".shard{other}of{shards}" for other in range(1, shards + 1) if other != which}
        found = (path for name in reports for path in self.root.glob(f"results/{name}.*"))
        for path in (self._verdict, self._record, *found):
            if others.isdisjoint(path.suffixes) and self._is_ours(path):
                path.unlink()

    def add(self, path: str, content: bytes) -> None:
        with self.adding(path) as partial:
            partial.write_bytes(content)

    @contextlib.contextmanager
    def adding(self, path: str) -> Iterator[Path]:
        """Yields a temporary file to write, and then moves the file to `path`."""
        if not self._is_free(destination := self.root / path):
            raise self._in_the_way(path)
        with replacing(destination) as partial:
            yield partial
            # List the file before it gets its name, so that a killed run leaves no unlisted file.
            line = f"{hash_file(partial)}  {destination.relative_to(self.root)}\n"
            flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW
            with os.fdopen(os.open(self._written, flags, 0o666), "w") as file:
                file.write(line)

    def _in_the_way(self, path: str) -> InputError:
        problem = f"--out {self.root} already holds '{path}', which no earlier run wrote"
        return InputError(f"{problem}. Move it, or name another folder.")

    def write_manifest(self, manifest: Manifest) -> None:
        self.add(self._manifest.name, as_json(manifest))

    def write_record(self, record: Record) -> None:
        self.add(self._record.name, msgspec.json.encode(record))
        self.add(self._verdict.name, as_json(record.verdict))

    def read_record(self) -> Record | None:
        try:
            return read_stored(self._record, Record) if self._record.is_file() else None
        except ValueError as error:
            raise InputError(f"{self._record}: {error}", Code.BAD_REPORT) from None

    def is_unfinished(self) -> bool:
        is_started = self._written.exists() or self._earlier_manifest()
        return bool(is_started) and not self._verdict.exists()

    def write_log(self, name: str, text: str) -> Path:
        """Writes results/NAME.log, or NAME.2.log and so on if a user's file has that name."""
        numbered = (f"{name}.{number}" for number in itertools.count(2))
        paths = (f"results/{each}.log" for each in itertools.chain([name], numbered))
        path = next(path for path in paths if self._is_free(self.root / path))
        self.add(path, mask(text).encode(errors="backslashreplace"))
        return self.root / path

    def write_results(self, results: Iterable[Result], manifest: Manifest) -> None:
        from harness.results.junit import to_junit  # Slow to import, and `gate` writes no JUnit.

        reports = defaultdict(list)
        for result in results:
            reports[result.check.report].append(result)
        for name, members in reports.items():
            first = members[0].check
            cell = first.kernel, first.target
            units = [unit for unit in manifest.units if (unit.kernel, unit.target) == cell]
            report = Report(
                stage=first.stage,
                kernel=first.kernel,
                target=first.target,
                machine=manifest.machine(first.kernel, str(first.target)) if first.case else {},
                selection=self.selection if first.case or first.is_of_jit else None,
                sides=manifest.sides,
                libraries={unit.instance: unit.libraries for unit in units},
                results=members,
                upstream=manifest.upstream if first.stage == "build" else [],
            )
            self.add(f"results/{report.name}.json", as_json(report))
            self.add(f"results/{report.name}.xml", to_junit(name, members, report.properties()))

    def read_results(self, reports: Iterable[str]) -> Iterator[Result]:
        """Yields what earlier steps or commands wrote for this shard, unless it is unreadable."""
        for name in reports:
            with contextlib.suppress(ValueError):
                path = self.root / f"results/{name}{self.selection.suffix}.json"
                yield from read_stored(path, Report).results if self._is_ours(path) else ()

    def read_manifest(self) -> Manifest:
        if not self._manifest.is_file():
            advice = "Name the --out folder of a `kernel-harness build` that built a kernel."
            raise InputError(f"there is no manifest.json in {self.root}. {advice}")
        try:
            manifest = read_stored(self._manifest, Manifest, MAX_MANIFEST_BYTES)
            if "head" not in manifest.sides:
                raise ValueError("`sides` has no head")
            for unit in manifest.get_units():
                _require_runnable(unit)
        except (ValueError, msgspec.MsgspecError) as error:
            raise InputError(f"{self._manifest}: {error}", Code.BAD_MANIFEST) from None
        return manifest

    def verify_libraries(self, units: Iterable[Unit]) -> None:
        for unit in units:
            for side, library in unit.libraries.items() if unit.has_file else ():
                path = self.root / unit.library_path(side)
                if not path.is_file() or hash_file(path) != library.sha256:
                    message = f"{path} is missing, or is not the file that the manifest describes"
                    raise UnavailableError(Code.DAMAGED_LIBRARY, message)
            for path in self._inputs_of(unit):
                if not path.is_file():
                    raise UnavailableError(Code.DAMAGED_LIBRARY, f"{path} is missing")

    def _inputs_of(self, unit: Unit) -> list[Path]:
        saved = [self.root / unit.saved_path(name) for name in unit.saved_names()]
        return [*saved, self.root / unit.op_path] if unit.custom_op else saved

    def _is_free(self, path: Path) -> bool:
        return not os.path.lexists(path) or self._is_ours(path)

    def _is_ours(self, path: Path) -> bool:
        if path.is_symlink() or not path.is_file():
            return False
        if hashes := self._written_hashes(path):
            return hash_file(path) in hashes
        return self._describes_itself(path)

    def _written_hashes(self, path: Path) -> set[str]:
        """Reads the list again each time, since several shards may be writing to the folder."""
        text = self._written.read_text(errors="replace") if self._written.is_file() else ""
        ending = f"  {path.relative_to(self.root)}"
        return {line.removesuffix(ending) for line in text.splitlines() if line.endswith(ending)}

    def _describes_itself(self, path: Path) -> bool:
        """Recognises our files by content, since artifact stores drop dot-files like the list."""
        if path.suffix == ".xml":
            mark = f'<property name="kernel-harness" value="{path.stem}"'
            with path.open("rb") as file:
                return mark.encode() in file.read(4096)
        shapes: dict[Path, type[Struct]]
        shapes = {self._manifest: Manifest, self._record: Record, self._verdict: Verdict}
        if path.name.endswith(same_work.SUFFIX):
            shapes[path] = same_work.SameWork
        if path.suffix == ".json":
            with contextlib.suppress(ValueError):
                stored = read_stored(path, shapes.get(path, Report))
                return not isinstance(stored, Report) or stored.name == path.stem
        return False

    def _files_of(self, manifest: Manifest) -> Iterator[Path]:
        for unit in manifest.get_units():
            yield from self._inputs_of(unit)
            for side, library in unit.libraries.items():
                if library.workspace:
                    yield self.root / library.workspace.archive
                path = self.root / unit.library_path(side)
                if path.is_file() and hash_file(path) == library.sha256:
                    yield path

    def _earlier_manifest(self) -> Manifest | None:
        try:
            return self.read_manifest()
        except InputError:
            return None


def _require_runnable(unit: Unit) -> None:
    """Raises ValueError if this release cannot run a unit of a manifest."""
    is_known = unit.role in ROLES and (unit.op in OPS or unit.custom_op or not unit.is_kernel)
    if not is_known or unit.target not in TARGETS:
        raise ValueError(f"this release cannot run op '{unit.op}' on '{unit.target}'")
    if unit.is_kernel:
        for takes in (unit.takes, *(library.takes for library in unit.libraries.values())):
            check_takes(unit.case_type, takes)
    unit.saved_names(), unit.timed_cases()  # These two raise if a case's id is invalid.
