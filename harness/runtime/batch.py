"""The cases that one process runs, and their results. Both are handed over as files."""

import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from harness.platforms.base import Target
from harness.platforms.emulation import EmulatorTools
from harness.results.checks import Check, Result, Side
from harness.results.manifest import Limits
from harness.results.units import Unit, Work
from harness.results.workspace import Workspace

# In the scratch folder, where the process starts. It may run cases once the second file exists.
PLANNED_FILE, FINAL_FILE = "planned.json", "batch.json"
_POLL_SECONDS = 0.02

# What a process may do before its batch is final. Each is the name of a file that says so.
Cue = Literal["import", "open-device"]


def await_cue(cue: Cue) -> bool:
    """Waits for the cue. Returns False if the final batch arrives first."""
    while not Path(FINAL_FILE).exists():
        if Path(cue).exists():
            return True
        time.sleep(_POLL_SECONDS)
    return False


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
    tested: Sequence[Check] = ()  # The tests that head has passed, of the cases that are timed.
    emulator: EmulatorTools | None = None
    jit_code: str = ""  # If set, the folder for the device code that entry points compile.
    scratch: str = ""

    @classmethod
    def read_planned(cls) -> "Batch":
        return msgspec.json.decode(Path(PLANNED_FILE).read_bytes(), type=cls)

    @classmethod
    def await_final(cls) -> "Batch":
        while not Path(FINAL_FILE).exists():
            time.sleep(_POLL_SECONDS)
        return msgspec.json.decode(Path(FINAL_FILE).read_bytes(), type=cls)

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

    @property
    def gpu_uuids(self) -> list[str]:
        """In the order in which their locks are taken."""
        return sorted(gpu.uuid for gpu in self.target.gpus() if gpu.selector in self.lanes)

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


Listener = Callable[[Sequence[Result]], None]  # Is called with each group of new results.
