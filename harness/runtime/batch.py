"""Runs a batch of cases in a separate process, which may import torch, and collects the results."""

import contextlib
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from harness.errors import UnavailableError
from harness.platforms.base import Target
from harness.platforms.emulation import EmulatorTools
from harness.results.checks import Result, Side, Stage
from harness.results.folder import OutputFolder
from harness.results.manifest import Limits
from harness.results.units import Unit, Work
from harness.results.workspace import Workspace
from harness.system import process, progress
from harness.system.locks import holding_gpu
from harness.system.text import count

_VARIABLES = {
    "OMP_NUM_THREADS": "1",
    "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "0",  # NVIDIA's containers set it to 1.
    # pytest must ignore the user's settings and plugins.
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    "PYTEST_ADDOPTS": "",
    "PYTEST_PLUGINS": "",
}


class Batch(Struct):
    work: Sequence[Work]
    folder: str
    limits: Limits
    lanes: list[str | None]  # The GPU of each lane. A lane is a process that runs cases.
    fail_fast: bool = False
    shrinks: bool = True
    baseline: Side = "base"  # What head is compared with.
    parts: int = 1  # How many parts the run has. They share the run's risk of a false alarm.
    is_alone: bool = False  # Whether the batch needs its GPU to itself.
    times_in_full: bool = False  # Even the cases in which the GPU does the same for both sides.
    emulator: EmulatorTools | None = None
    jit_code: str = ""  # If set, the folder for the device code that entry points compile.
    scratch: str = ""

    @classmethod
    def read(cls) -> "Batch":
        """The batch's process starts in the scratch folder, which holds the batch."""
        return msgspec.json.decode(Path("batch.json").read_bytes(), type=cls)

    @property
    def target(self) -> Target:
        return self.work[0].unit.hardware

    @property
    def sides(self) -> list[Side]:
        """Head, after its baseline if any unit has one."""
        has_baseline = any(self.baseline in item.unit.libraries for item in self.work)
        return [self.baseline, "head"] if has_baseline else ["head"]

    @property
    def workspaces(self) -> list[Workspace]:
        """The workspaces that the batch's entry points run in."""
        libraries = (library for item in self.work for library in item.unit.libraries.values())
        return list({w.root: w for each in libraries if (w := each.workspace)}.values())

    def cases(self) -> Iterator[tuple[Unit, str]]:
        return ((item.unit, text) for item in self.work for text in item.cases)


class Journal:
    """A batch's results, in a file of JSON lines, so that they survive a crash of the process."""

    def __init__(self, batch: Batch) -> None:
        self._path, self._position = Path(batch.scratch, "results.jsonl"), 0
        self._path.touch()

    def add(self, result: Result) -> None:
        """A later result of the same check replaces the earlier result."""
        with self._path.open("ab", buffering=0) as file:
            file.write(msgspec.json.encode(result) + b"\n")

    def read_new(self) -> list[Result]:
        """Returns the results that any lane has added since the last call."""
        with self._path.open("rb") as file:
            file.seek(self._position)
            lines, end, _ = file.read().rpartition(b"\n")
        self._position += len(lines + end)
        return msgspec.json.Decoder(Result).decode_lines(lines)


def run_batch(
    stage: Stage, module: str, arguments: Sequence[str], batch: Batch, folder: OutputFolder
) -> list[Result]:
    """Runs `python -m MODULE ARGUMENTS`. A case that never ran has no result."""
    used = (gpu for gpu in batch.target.gpus() if gpu.selector in batch.lanes)
    with contextlib.ExitStack() as stack:
        try:
            for uuid in sorted(gpu.uuid for gpu in used):
                stack.enter_context(holding_gpu(uuid, alone=batch.is_alone))
        except UnavailableError as error:
            checks = (unit.check(stage, text, batch.baseline) for unit, text in batch.cases())
            return [Result(check, "incomplete", error.code, error.message) for check in checks]
        for workspace in batch.workspaces:
            stack.enter_context(workspace.lock(alone=False))
        results, finished = _run(stage, module, arguments, batch)

    name = f"{stage}.{batch.target.name}"
    if stage == "test" and batch.is_alone:
        name += ".known-faults"
    elif batch.baseline != "base":
        name += f".{batch.baseline}"
    log = folder.write_log(name + folder.selection.suffix, finished.output)
    if len(results) < len(list(batch.cases())):
        progress.say(f"{module} ended with {process.describe_exit(finished.returncode)}. See {log}")
    return results


def _run(
    stage: Stage, module: str, arguments: Sequence[str], batch: Batch
) -> tuple[list[Result], process.Finished]:
    total, results = len(list(batch.cases())), list[Result]()
    title = f"{stage} {count(total, 'case')}"
    if batch.baseline != "base":
        title += f" against the {batch.baseline}"
    command, variables = process.python(module)
    for workspace in batch.workspaces:  # The coordinator needs them to expand each side's `env`.
        variables |= workspace.secrets()
    with tempfile.TemporaryDirectory() as scratch, progress.task(title) as update:
        batch = msgspec.structs.replace(batch, scratch=scratch)
        journal, ended = Journal(batch), threading.Event()
        Path(scratch, "batch.json").write_bytes(msgspec.json.encode(batch))

        def follow() -> None:
            while not ended.wait(0.5):
                results.extend(journal.read_new())
                update(len(results), total)

        follower = threading.Thread(target=follow)
        follower.start()
        try:
            finished = process.run(
                [*command, *arguments],
                cwd=Path(scratch),
                env=variables | _VARIABLES,
                timeout=min(3600 + 2 * total * batch.limits.case_seconds, 1_000_000),
            )
        finally:
            ended.set()
            follower.join()
        results += journal.read_new()
    return list({result.check: result for result in results}.values()), finished
