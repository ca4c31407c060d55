"""Runs one case on either side: all the checks, and the diagnosis of a wrong result."""

import itertools
import sys
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from random import Random

from msgspec.structs import replace

from harness.codes import Code
from harness.ops.case import Tensors
from harness.runtime.client import Implementation, Worker
from harness.runtime.damage import count, region
from harness.runtime.lazy_oracle import LazyOracle
from harness.runtime.memory import MEASURING_CALLS
from harness.runtime.operands import GuardedOperands, PoisonedPart, are_same, differences
from harness.runtime.oracle import Oracle
from harness.runtime.outcome import NO_EVIDENCE, Outcome, StoppedError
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

_REPLAYS = 3
_RETRIES = 6  # Launches of a wrong result, to see whether the result is always wrong.
_SANITIZER_SLOWDOWN = 20
_MOST_ON_A_BUSY_STREAM = 256 << 20  # Bytes. The worker needs a copy of them.
# The fault, if the result becomes right when this part holds zeros instead of poison.
_CURES: dict[PoisonedPart, tuple[Code, str]] = {
    "workspace": (Code.STALE_STATE, "is right only if its workspace starts as zeros"),
    "outputs": (Code.STALE_STATE, "is right only if its outputs start as zeros"),
    "input guards": (Code.OUT_OF_BOUNDS, "reads outside its inputs, and needs zeros there"),
}


class PreparedCase:
    most_launches = sys.maxsize  # That one check repeats.
    longest_series = 16  # On a GPU, the launches of a series share one timeout.

    def __init__(
        self,
        operands: GuardedOperands,
        oracle: Oracle | LazyOracle,
        bitwise: Collection[str],
        timeout: float,
    ) -> None:
        self.case, self._operands, self._oracle = operands.case, operands, oracle
        self._bitwise, self.timeout = bitwise, timeout
        self._first_outputs: Tensors = {}
        self._wrong: dict[Path, Tensors] = {}  # Each library's first outputs, if they are wrong.
        self._erratic = set[Path]()  # Libraries whose wrong values change from launch to launch.
        self.memory = dict[Path, MemoryUse]()  # Each library's peak, and what its last launch kept.

    def check_once(self, side: Implementation) -> Outcome:
        """Launches the kernel once, and checks the outputs."""
        try:
            self.load(side)
            return self._compare(self._launch(side.worker))
        except StoppedError as error:
            return error.outcome

    def check_fully(self, side: Implementation, launches: int = 1) -> Outcome:
        """Runs every check that the case asks for, with at least this many launches."""
        outcome = self._check_fully(side, launches)
        # After the launch that gave the outcome, a later one of its series may have crashed.
        is_lost = bool(outcome.deviations) and not side.worker.has_device
        return replace(outcome, ended_worker=True) if is_lost else outcome

    def check_first_again(self) -> Outcome:
        """Checks the very first outputs, which a LazyOracle may have assumed to be right."""
        return self._compare(self._first_outputs)

    @property
    def fits_on_busy_stream(self) -> bool:
        workspace = max(use.workspace for use in self.memory.values())
        return self._operands.layout.end + workspace <= _MOST_ON_A_BUSY_STREAM

    def check_on_busy_stream(self, side: Implementation, seconds: float) -> Outcome:
        """Launches on a stream that delivers the operands only after at least `seconds`.

        Raises StoppedError if the launch says nothing about the kernel.
        """
        try:
            call = self._operands.reset(self.load(side))
            side.worker.ask(LaunchOnBusyStream(call, seconds), self.timeout)
            return self._compare(next(self._collect()))
        except StoppedError as error:
            if error.outcome.code in NO_EVIDENCE:
                raise
            return error.outcome

    def count_unlike(self, head: Implementation, base: Implementation) -> int:
        """Counts head's wrong elements that differ from base's. Call `check_fully` on both first.

        Returns 0 if base's values change with each launch, because they are then only garbage.
        """
        if base.library in self._erratic or not {head.library, base.library} <= self._wrong.keys():
            return 0
        return self._oracle.count_unlike(self._wrong[head.library], self._wrong[base.library])

    def load(self, side: Implementation) -> int:
        """Loads the library. Returns the bytes of workspace that the kernel asks for."""
        side.worker.load(side.library, side.function, self.timeout)
        self._loaded = side.library
        reply = side.worker.ask(SizeWorkspace(self._operands.layout.arguments), self.timeout)
        self._workspace = reply.workspace_bytes
        self.memory.setdefault(side.library, MemoryUse(workspace=self._workspace))
        if not self._operands.has_room_for(self._workspace):
            message = f"the workspace of {size(self._workspace)} does not fit in the free memory"
            raise StoppedError(Outcome(Code.REFUSED, message))
        return self._workspace

    def measure_peak(self, side: Implementation) -> MemoryUse:
        request = Launch(self._operands.reset(self.load(side)))
        return replace(side.worker.ask(request, self.timeout).memory, workspace=self._workspace)

    def measure_growth(self, side: Implementation, least: bool) -> int:
        """Returns the bytes that each call keeps: at the `least`, or else at most."""
        call = self._operands.reset(self.load(side))
        request = MeasureGrowth(call, least)
        return side.worker.ask(request, self.timeout * MEASURING_CALLS).memory.kept

    def scatter(self, workspace_bytes: int, rng: Random) -> tuple[Call, tuple[int, int]]:
        return self._operands.scatter(workspace_bytes, rng)

    def check_scattered(self, launch: Callable[[], object]) -> Outcome:
        return self._compare(self._operands.scattered_outputs(launch))

    def _check_fully(self, side: Implementation, launches: int) -> Outcome:
        try:
            self.load(side)
            if self._operands.earlier_inputs:
                self._call_unchecked(side.worker, self._operands.reset_to_earlier(self._workspace))
            launches = min(max(launches, self.case.repeat), self.most_launches)
            results = self._launch_repeatedly(side.worker, launches)
            outcome = self._compare(first := next(results))
            if outcome.code == Code.WRONG:
                self._wrong[side.library] = first
                retries = min(_RETRIES, self.most_launches) - launches
                results = itertools.chain(results, self._launch_repeatedly(side.worker, retries))
            if outcome.code in (Code.RIGHT, Code.WRONG):
                for number, again in enumerate(results, start=2):
                    self._require_same(first, again, f"on launch {number}")
                    if outcome.code == Code.WRONG and self._is_unlike(again, first):
                        self._erratic.add(side.library)
            if outcome.code == Code.WRONG:
                return self._diagnose(side.worker, outcome)
            if outcome.code == Code.RIGHT and self.case.graph:
                self._replay(side.worker, first)
            if outcome.code == Code.RIGHT and self.case.memcheck:
                self._memcheck(side)
        except StoppedError as error:
            return error.outcome
        return outcome

    def _launch(self, worker: Worker, mode: LaunchMode = "plain") -> Tensors:
        timeout = self.timeout * (_SANITIZER_SLOWDOWN if mode == "fenced" else 1)
        reply = worker.ask(Launch(self._operands.reset(self._workspace), mode), timeout)
        if mode == "plain":
            self._note_memory(reply.memory)
        return next(self._collect())

    def _launch_series(self, worker: Worker, most: int) -> Iterator[Tensors]:
        """Launches up to `most` times with one wait. On a GPU, a wait costs more than a launch."""
        launches = min(most, self.longest_series, self._operands.room_for_launches(self._workspace))
        if launches < 2:
            yield self._launch(worker)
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

    def _launch_repeatedly(self, worker: Worker, launches: int) -> Iterator[Tensors]:
        while launches > 0:
            for outputs in self._launch_series(worker, launches):
                launches -= 1
                yield outputs

    def _note_memory(self, used: MemoryUse) -> None:
        peak = max(self.memory[self._loaded].peak, used.peak)
        self.memory[self._loaded] = MemoryUse(peak, used.kept, self._workspace)

    def _call_unchecked(self, worker: Worker, call: Call) -> None:
        worker.ask(Launch(call), self.timeout)

    def _collect(self) -> Iterator[Tensors]:
        """Yields the outputs of each launch since the operands were reset."""
        series = self._operands.take_outputs()
        if not self._first_outputs:  # Now, because then one wait for the GPU serves both steps.
            self._compare(series[0])
        for outputs, stray_write in self._operands.examine(series):
            if stray_write:
                raise StoppedError(stray_write.with_values(self._compare(outputs)))
            yield outputs

    def _compare(self, outputs: Tensors) -> Outcome:
        self._first_outputs = self._first_outputs or outputs
        return Outcome.of_values(self._oracle.compare(outputs))

    def _is_unlike(self, one: Tensors, other: Tensors) -> bool:
        return not are_same(one, other) and bool(self._oracle.count_unlike(one, other))

    def _require_same(self, first: Tensors, again: Tensors, when: str) -> None:
        """Outputs that are declared bitwise must be equal. Other outputs must only stay right."""
        if are_same(first, again):
            return
        both = self._compare(first), self._compare(again)
        worse = max(both, key=lambda outcome: outcome.severity)
        for name in (name for name in first if name in self._bitwise):
            if not (mask := differences(first[name], again[name])).any():
                continue
            changed = f"{count(mask):,} of its elements changed {when}"
            detail = f"in {name} ({changed}, within {region(mask)})"
            fault = Outcome(Code.UNREPEATABLE, "does not repeat its result", detail)
            raise StoppedError(fault.with_values(worse))
        if sum(outcome.code == Code.WRONG for outcome in both) == 1:
            raise StoppedError(worse.as_intermittent())

    def _diagnose(self, worker: Worker, wrong: Outcome) -> Outcome:
        """Looks for poisoned memory that the kernel reads: zeros there always make it right."""

        def is_right(zeroed: PoisonedPart | None) -> bool:
            self._operands.poison(zeroed)
            return self._compare(self._launch(worker)).code == Code.RIGHT

        try:
            for part, (code, message) in _CURES.items():
                if (part == "workspace" and not self._workspace) or not is_right(part):
                    continue
                if all(not is_right(None) and is_right(part) for _ in range(_RETRIES)):
                    return replace(wrong, code=code, message=f"{message}; otherwise it is wrong")
                return wrong.as_intermittent()
        except StoppedError as error:
            return replace(wrong, ended_worker=error.outcome.ended_worker)
        finally:
            self._operands.poison()
        return wrong

    def _replay(self, worker: Worker, eager: Tensors) -> None:
        message = "cannot be captured in a CUDA graph"
        try:
            worker.ask(Launch(self._operands.reset(self._workspace), "capture"), self.timeout)
            message = "is right when launched, but not when replayed from a CUDA graph"
            for number in range(1, _REPLAYS + 1):
                self._require_same(eager, self._launch(worker, "replay"), f"on replay {number}")
        except StoppedError as error:
            if error.outcome.code in (Code.HANG, Code.NO_WORKER):
                raise
            raise StoppedError(error.outcome.in_graph(message)) from None

    def _memcheck(self, side: Implementation) -> None:
        try:
            if not side.memchecker:
                raise StoppedError(Outcome(Code.NO_WORKER, "compute-sanitizer was not found"))
            side.memchecker.load(side.library, side.function, self.timeout * _SANITIZER_SLOWDOWN)
        except StoppedError as error:
            raise StoppedError(replace(error.outcome, code=Code.NO_SANITIZER)) from None
        try:
            self._launch(side.memchecker, "fenced")
        except StoppedError as error:
            if error.outcome.code not in (Code.CRASH, Code.ERROR):
                raise
            message = f"is right, but touches memory outside its buffers ({error.outcome.message})"
            outcome = replace(error.outcome, code=Code.OUT_OF_BOUNDS, message=message)
            raise StoppedError(outcome) from None
