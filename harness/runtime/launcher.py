"""Launches one case in a worker, and collects the outputs and the memory that it took."""

from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec.structs import replace

from harness.codes import Code
from harness.ops.case import Tensors
from harness.runtime.client import Implementation, Worker
from harness.runtime.memory import MEASURING_CALLS
from harness.runtime.operands import GuardedOperands
from harness.runtime.outcome import Outcome, StoppedError
from harness.runtime.protocol import (
    Call,
    Launch,
    LaunchMode,
    LaunchOnBusyStream,
    MeasureGrowth,
    MemoryUse,
    SizeWorkspace,
)
from harness.system.text import size

SANITIZER_SLOWDOWN = 20
_MOST_ON_A_BUSY_STREAM = 256 << 20  # Bytes. The worker needs a copy of them.

Compare = Callable[[Tensors], Outcome]  # Compares outputs with the reference.


class Launcher:
    """Raises StoppedError if a launch fails, or writes outside its outputs."""

    longest_series = 16  # On a GPU, the launches of a series share one timeout.

    def __init__(self, operands: GuardedOperands, compare: Compare, timeout: float) -> None:
        self._operands, self._compare, self.timeout = operands, compare, timeout
        self._has_launched = False
        self._loaded, self._workspace = Path(), 0  # The current library, and its workspace's bytes.
        self.memory = dict[Path, MemoryUse]()  # Each library's peak, and what its last launch kept.

    def load(self, side: Implementation) -> int:
        """Loads the library to launch. Returns the bytes of workspace that the kernel asks for."""
        side.worker.load(side.library, side.function, self.timeout)
        self._loaded = side.library
        reply = side.worker.ask(SizeWorkspace(self._operands.layout.arguments), self.timeout)
        self._workspace = reply.workspace_bytes
        self.memory.setdefault(side.library, MemoryUse(workspace=self._workspace))
        if not self._operands.has_room_for(self._workspace):
            message = f"the workspace of {size(self._workspace)} does not fit in the free memory"
            raise StoppedError(Outcome(Code.REFUSED, message))
        return self._workspace

    def launch(self, worker: Worker, mode: LaunchMode = "plain") -> Tensors:
        timeout = self.timeout * (SANITIZER_SLOWDOWN if mode == "fenced" else 1)
        reply = worker.ask(Launch(self._operands.reset(self._workspace), mode), timeout)
        if mode == "plain":
            self._note_memory(reply.memory)
        return next(self._collect())

    def launch_repeatedly(self, worker: Worker, launches: int) -> Iterator[Tensors]:
        while launches > 0:
            for outputs in self._launch_series(worker, launches):
                launches -= 1
                yield outputs

    def launch_unchecked(self, worker: Worker, call: Call) -> None:
        worker.ask(Launch(call), self.timeout)

    def capture(self, worker: Worker) -> None:
        """Makes the graph that a `replay` launch runs."""
        worker.ask(Launch(self._operands.reset(self._workspace), "capture"), self.timeout)

    @property
    def fits_on_busy_stream(self) -> bool:
        workspace = max(use.workspace for use in self.memory.values())
        return self._operands.layout.end + workspace <= _MOST_ON_A_BUSY_STREAM

    def launch_on_busy_stream(self, side: Implementation, seconds: float) -> Tensors:
        """Launches on a stream that delivers the operands only after at least `seconds`."""
        call = self._operands.reset(self.load(side))
        side.worker.ask(LaunchOnBusyStream(call, seconds), self.timeout)
        return next(self._collect())

    def measure_peak(self, side: Implementation) -> MemoryUse:
        request = Launch(self._operands.reset(self.load(side)))
        return replace(side.worker.ask(request, self.timeout).memory, workspace=self._workspace)

    def measure_growth(self, side: Implementation, least: bool) -> int:
        """Returns the bytes that each call keeps: at the `least`, or else at most."""
        request = MeasureGrowth(self._operands.reset(self.load(side)), least)
        return side.worker.ask(request, self.timeout * MEASURING_CALLS).memory.kept

    @property
    def has_workspace(self) -> bool:
        return self._workspace > 0

    def _launch_series(self, worker: Worker, most: int) -> Iterator[Tensors]:
        """Launches up to `most` times with one wait. On a GPU, a wait costs more than a launch."""
        launches = min(most, self.longest_series, self._operands.room_for_launches(self._workspace))
        if launches < 2:
            yield self.launch(worker)
            return
        requests = self._operands.reset_for_series(self._workspace, launches)
        try:
            replies = worker.ask_each(requests, self.timeout)
        except StoppedError:  # A fault of an earlier launch comes first.
            if self._operands.keep_finished_launches():
                yield from self._collect()
            raise
        for reply in replies:
            self._note_memory(reply.memory)
        yield from self._collect()

    def _note_memory(self, used: MemoryUse) -> None:
        peak = max(self.memory[self._loaded].peak, used.peak)
        self.memory[self._loaded] = MemoryUse(peak, used.kept, self._workspace)

    def _collect(self) -> Iterator[Tensors]:
        """Yields the outputs of each launch since the operands were reset."""
        series = self._operands.take_outputs()
        if not self._has_launched:  # Compare now, so that one wait for the GPU serves both steps.
            self._has_launched = True
            self._compare(series[0])
        for outputs, stray_write in self._operands.examine(series):
            if stray_write:
                raise StoppedError(stray_write.with_values(self._compare(outputs)))
            yield outputs
