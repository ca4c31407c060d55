"""The output folder.

manifest.json  libs/SIDE/*.{so,py}  libs/own/*.tar  inputs/*  verdict.json  record.json
results/STAGE[.KERNEL.TARGET[.SHARD]].{xml,json,log}
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Annotated, get_args

import msgspec
from msgspec import Meta, Struct

from harness import __version__
from harness.config.targets import TARGETS
from harness.errors import InputError, UnavailableError
from harness.ops import OPS
from harness.ops.takes import check_takes
from harness.results.checks import Check, Result, Side, Stage
from harness.results.junit import to_junit
from harness.results.manifest import Library, Manifest, Selection, SideRecord, Unit
from harness.results.record import Record
from harness.results.stored import read_stored
from harness.results.upstream_log import Excerpt
from harness.system import gpus
from harness.system.files import hash_file, write_atomically, write_json

MAX_MANIFEST_BYTES = 16 * 1024 * 1024
_MARKER = ".kernel-harness"
_LIBRARIES = "libs/*/*.*.*.so", "libs/*/*.*.*.py", "libs/own/*.tar"


class Report(Struct, kw_only=True):
    """The results of one stage for one kernel and target, and what they were obtained with."""

    format: int = 1
    harness: str = __version__
    stage: Stage
    kernel: str | None
    target: str | None
    machine: dict[str, str]
    selection: Selection | None  # Of a test or a timing.
    sides: dict[Side, SideRecord]
    libraries: dict[str, dict[Side, Library]]  # By instance.
    results: Annotated[list[Result], Meta(min_length=1)]
    upstream: list[Excerpt] = []  # Of a build.

    @property
    def name(self) -> str:
        """Of its files."""
        cell = Check(self.stage, self.kernel, self.target).report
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

    def start_afresh(self) -> None:
        """Clears out an earlier run. Files of the same names that are not ours are refused."""
        if self.root.exists() and not self.root.is_dir():
            raise InputError(f"--out {self.root} is a file. Name a folder.")
        ours = [self._manifest, *(path for glob in _LIBRARIES for path in self.root.glob(glob))]
        if earlier := self._earlier_manifest():
            ours += [path for unit in earlier.units for path in self._inputs_of(unit)]
        if not (self.root / _MARKER).exists() and not earlier:
            for name in ("manifest.json", "verdict.json", "record.json", "libs", "results"):
                if (self.root / name).exists():
                    raise InputError(
                        f"--out {self.root} already holds '{name}', which no earlier run wrote. "
                        "Name another folder."
                    )
        write_atomically(self.root / _MARKER, b"")
        for path in ours:
            path.unlink(missing_ok=True)
        self._remove(f"{stage}.*" for stage in get_args(Stage))

    def forget(self, reports: Iterable[str]) -> None:
        """Removes earlier results first, so that a run which dies leaves no stale pass."""
        which, shards = self.selection.shard
        others = [f".shard{other}of{shards}" for other in range(1, shards + 1) if other != which]
        self._remove((f"{name}.*" for name in reports), keep=set(others))

    def _remove(self, patterns: Iterable[str], keep: Collection[str] = ()) -> None:
        self._verdict.unlink(missing_ok=True)
        self._record.unlink(missing_ok=True)
        for pattern in patterns:
            for path in self.root.glob(f"results/{pattern}"):
                if path.suffix in (".xml", ".json", ".log") and Path(path.stem).suffix not in keep:
                    path.unlink()

    def add(self, path: str, content: bytes) -> None:
        write_atomically(self.root / path, content)

    def write_manifest(self, manifest: Manifest) -> None:
        write_json(self._manifest, manifest)

    def write_record(self, record: Record) -> None:
        write_atomically(self._record, msgspec.json.encode(record))
        write_json(self._verdict, record.verdict)

    def read_record(self) -> Record | None:
        try:
            return read_stored(self._record, Record) if self._record.is_file() else None
        except ValueError as error:
            raise InputError(f"{self._record}: {error}", "bad-report") from None

    def is_unfinished(self) -> bool:
        is_started = (self.root / _MARKER).exists() or self._earlier_manifest()
        return bool(is_started) and not self._verdict.exists()

    def write_log(self, name: str, text: str) -> Path:
        path = self.root / "results" / f"{name}.log"
        write_atomically(path, text.encode(errors="backslashreplace"))
        return path

    def write_results(self, results: Iterable[Result], manifest: Manifest) -> None:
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
                machine=gpus.describe(TARGETS[units[0].target].gpu()) if first.case else {},
                selection=self.selection if first.case else None,
                sides=manifest.sides,
                libraries={unit.instance: unit.libraries for unit in units},
                results=members,
                upstream=manifest.upstream if first.stage == "build" else [],
            )
            write_json(self.root / "results" / f"{report.name}.json", report)
            junit = to_junit(name, members, report.properties())
            write_atomically(self.root / "results" / f"{report.name}.xml", junit)

    def read_manifest(self) -> Manifest:
        if not self._manifest.is_file():
            raise InputError(
                f"there is no manifest.json in {self.root}. "
                "Name a folder that `kernel-harness build --out DIR` wrote."
            )
        try:
            return self._decode_manifest()
        except (ValueError, msgspec.MsgspecError) as error:
            raise InputError(f"{self._manifest}: {error}", "bad-manifest") from None

    def verify_libraries(self, units: Iterable[Unit]) -> None:
        for unit in units:
            for side, library in unit.libraries.items() if unit.has_file else ():
                path = self.root / unit.library_path(side)
                if not path.is_file() or hash_file(path) != library.sha256:
                    message = f"{path} is missing, or is not the file that the manifest describes"
                    raise UnavailableError("damaged-library", message)
            for path in self._inputs_of(unit):
                if not path.is_file():
                    raise UnavailableError("damaged-library", f"{path} is missing")

    def _inputs_of(self, unit: Unit) -> list[Path]:
        paths = [*map(unit.saved_path, unit.saved_names()), *[unit.op_path] * bool(unit.own_op)]
        return [self.root / path for path in paths]

    def _earlier_manifest(self) -> Manifest | None:
        """Artifact stores drop dot-files, and the marker with them."""
        try:
            return self.read_manifest()
        except InputError:
            return None

    def _decode_manifest(self) -> Manifest:
        manifest = read_stored(self._manifest, Manifest, MAX_MANIFEST_BYTES)
        if "head" not in manifest.sides:
            raise ValueError("`sides` has no head")
        for unit in manifest.units:
            is_known = unit.op in OPS or unit.own_op or not unit.is_kernel
            if not is_known or unit.target not in TARGETS:
                raise ValueError(f"this release cannot run op '{unit.op}' on '{unit.target}'")
            for takes in (unit.takes, *(library.takes for library in unit.libraries.values())):
                if unit.is_kernel:
                    check_takes(unit.kind, takes)
            unit.saved_names(), unit.timed_cases()  # They read each id.
        return manifest
