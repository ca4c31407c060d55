"""Checks one case on either side, and diagnoses a wrong result."""

import itertools
import sys
from collections.abc import Callable, Collection
from pathlib import Path
from random import Random

from msgspec.structs import replace

from harness.codes import Code
from harness.ops.case import Tensors
from harness.runtime.client import Implementation, Worker
from harness.runtime.damage import count, region
from harness.runtime.launcher import SANITIZER_SLOWDOWN, Launcher
from harness.runtime.lazy_oracle import LazyOracle
from harness.runtime.operands import GuardedOperands, PoisonedPart, are_same, differences
from harness.runtime.oracle import Oracle
from harness.runtime.outcome import NO_EVIDENCE, Outcome, StoppedError
from harness.runtime.protocol import Call

_REPLAYS = 3
_RETRIES = 6  # Launches of a wrong result, to see whether the result is always wrong.
# The fault, if the result becomes right when this part holds zeros instead of poison.
_CURES: dict[PoisonedPart, tuple[Code, str]] = {
    "workspace": (Code.STALE_STATE, "is right only if its workspace starts as zeros"),
    "outputs": (Code.STALE_STATE, "is right only if its outputs start as zeros"),
    "input guards": (Code.OUT_OF_BOUNDS, "reads outside its inputs, and needs zeros there"),
}


class PreparedCase:
    most_launches = sys.maxsize  # That one check repeats.
    launcher_type = Launcher

    def __init__(
        self,
        operands: GuardedOperands,
        oracle: Oracle | LazyOracle,
        bitwise: Collection[str],
        timeout: float,
    ) -> None:
        self.case, self._operands, self._oracle = operands.case, operands, oracle
        self._bitwise, self.launcher = bitwise, self.launcher_type(operands, self._compare, timeout)
        self._wrong: dict[Path, Tensors] = {}  # Each library's first outputs, if they are wrong.
        self._erratic = set[Path]()  # Libraries whose wrong values change from launch to launch.

    def check_once(self, side: Implementation) -> Outcome:
        """Launches the kernel once, and checks the outputs."""
        try:
            self.launcher.load(side)
            return self._compare(self.launcher.launch(side.worker))
        except StoppedError as error:
            return error.outcome

    def check_fully(self, side: Implementation, launches: int = 1) -> Outcome:
        """Runs every check that the case asks for, with at least this many launches."""
        outcome = self._check_fully(side, launches)
        # An outcome with deviations is from a launch that ended. A later one may have crashed.
        is_lost = bool(outcome.deviations) and not side.worker.has_device
        return replace(outcome, ended_worker=True) if is_lost else outcome

    def check_first_again(self) -> Outcome:
        """Checks the very first outputs, which a LazyOracle may have assumed to be right."""
        if isinstance(self._oracle, LazyOracle):
            return self._compare(self._oracle.first)
        return Outcome(Code.RIGHT)

    def check_on_busy_stream(self, side: Implementation, seconds: float) -> Outcome:
        """Raises StoppedError if the launch says nothing about the kernel."""
        try:
            return self._compare(self.launcher.launch_on_busy_stream(side, seconds))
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

    def scatter(self, workspace_bytes: int, rng: Random) -> tuple[Call, tuple[int, int]]:
        return self._operands.scatter(workspace_bytes, rng)

    def check_scattered(self, launch: Callable[[], object]) -> Outcome:
        return self._compare(self._operands.scattered_outputs(launch))

    def _check_fully(self, side: Implementation, launches: int) -> Outcome:
        launcher, worker = self.launcher, side.worker
        try:
            workspace = launcher.load(side)
            if self._operands.earlier_inputs:
                launcher.launch_unchecked(worker, self._operands.reset_to_earlier(workspace))
            launches = min(max(launches, self.case.repeat), self.most_launches)
            results = launcher.launch_repeatedly(worker, launches)
            outcome = self._compare(first := next(results))
            if outcome.code == Code.WRONG:
                self._wrong[side.library] = first
                retries = min(_RETRIES, self.most_launches) - launches
                results = itertools.chain(results, launcher.launch_repeatedly(worker, retries))
            if outcome.code in (Code.RIGHT, Code.WRONG):
                for number, again in enumerate(results, start=2):
                    self._require_same(first, again, f"on launch {number}")
                    if outcome.code == Code.WRONG and self._is_unlike(again, first):
                        self._erratic.add(side.library)
            if outcome.code == Code.WRONG:
                return self._diagnose(worker, outcome)
            if outcome.code == Code.RIGHT and self.case.graph:
                self._replay(worker, first)
            if outcome.code == Code.RIGHT and self.case.memcheck:
                self._memcheck(side)
        except StoppedError as error:
            return error.outcome
        return outcome

    def _compare(self, outputs: Tensors) -> Outcome:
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
            return self._compare(self.launcher.launch(worker)).code == Code.RIGHT

        try:
            for part, (code, message) in _CURES.items():
                if (part == "workspace" and not self.launcher.has_workspace) or not is_right(part):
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
            self.launcher.capture(worker)
            message = "is right when launched, but not when replayed from a CUDA graph"
            for number in range(1, _REPLAYS + 1):
                replayed = self.launcher.launch(worker, "replay")
                self._require_same(eager, replayed, f"on replay {number}")
        except StoppedError as error:
            if error.outcome.code in (Code.HANG, Code.NO_WORKER):
                raise
            raise StoppedError(error.outcome.in_graph(message)) from None

    def _memcheck(self, side: Implementation) -> None:
        try:
            if not side.memchecker:
                raise StoppedError(Outcome(Code.NO_WORKER, "compute-sanitizer was not found"))
            timeout = self.launcher.timeout * SANITIZER_SLOWDOWN
            side.memchecker.load(side.library, side.function, timeout)
        except StoppedError as error:
            raise StoppedError(replace(error.outcome, code=Code.NO_SANITIZER)) from None
        try:
            self.launcher.launch(side.memchecker, "fenced")
        except StoppedError as error:
            if error.outcome.code not in (Code.CRASH, Code.ERROR):
                raise
            message = f"is right, but touches memory outside its buffers ({error.outcome.message})"
            outcome = replace(error.outcome, code=Code.OUT_OF_BOUNDS, message=message)
            raise StoppedError(outcome) from None
