"""Runs one case on the emulator, which can choose the schedule, and reports hazards."""

from msgspec.structs import replace

from harness.codes import Code
from harness.ops.case import Tensors
from harness.platforms.emulation import STALE_HUGE, Hazard, Schedule
from harness.runtime.client import Implementation, Worker
from harness.runtime.launcher import Compare, Launcher
from harness.runtime.operands import GuardedOperands
from harness.runtime.outcome import NO_EVIDENCE, StoppedError
from harness.runtime.prepared_case import PreparedCase
from harness.runtime.protocol import Call, Emulate, LaunchMode

_SLOWDOWN = 4  # Even the smallest case fills whole tiles, and may have to load the code first.


class EmulatedLauncher(Launcher):
    longest_series = 1

    def __init__(self, operands: GuardedOperands, compare: Compare, timeout: float) -> None:
        super().__init__(operands, compare, timeout * _SLOWDOWN)
        # What each side's first launch gave.
        self.hazards, self.in_lockstep = dict[Worker, list[Hazard]](), dict[Worker, Tensors]()

    def launch(self, worker: Worker, mode: LaunchMode = "plain") -> Tensors:
        """Later launches show a result that depends on the workgroups' order, or on stale data."""
        if worker in self.hazards:
            self._emulate(worker, Schedule(workgroups="spread in reverse", stale_bits=STALE_HUGE))
            return next(self._collect())
        self.hazards[worker] = self._emulate(worker, Schedule(), watch=True)
        if self._needs_order(worker):
            self._emulate(worker, Schedule())
        self.in_lockstep[worker] = outputs = next(self._collect())
        return outputs

    def launch_under(self, schedule: Schedule, worker: Worker) -> tuple[Tensors, list[Hazard]]:
        hazards = self._emulate(worker, schedule)
        return next(self._collect()), hazards

    def launch_unchecked(self, worker: Worker, call: Call) -> None:
        worker.ask(Emulate(call, Schedule(workgroups="in order"), watch=False), self.timeout)

    def _emulate(self, worker: Worker, schedule: Schedule, watch: bool = False) -> list[Hazard]:
        if self._needs_order(worker) and schedule.workgroups in ("spread", "spread in reverse"):
            schedule = replace(schedule, workgroups="in order")
        request = Emulate(self._operands.reset(self._workspace), schedule, watch)
        return worker.ask(request, self.timeout).hazards

    def _needs_order(self, worker: Worker) -> bool:
        return any(each.is_between_workgroups for each in self.hazards.get(worker, ()))


class EmulatedCase(PreparedCase):
    most_launches = 2  # Repeating does not make a race show. Another schedule does.
    launcher_type = EmulatedLauncher
    launcher: EmulatedLauncher

    def hazards(self, side: Implementation) -> list[Hazard]:
        return self.launcher.hazards.get(side.worker, [])

    def effect_of(self, side: Implementation, schedule: Schedule) -> str | None:
        """Describes what goes wrong under the schedule. Returns None if it does no new harm."""
        if (usual := self.launcher.in_lockstep.get(side.worker)) is None:
            return None
        was_right = self._compare(usual).code == Code.RIGHT
        try:
            self.launcher.load(side)
            outputs, hazards = self.launcher.launch_under(schedule, side.worker)
        except StoppedError as error:
            if error.outcome.code in NO_EVIDENCE:
                raise
            # A schedule can be slow, or can starve a workgroup that hardware would have run.
            return None if error.outcome.code == Code.HANG else error.outcome.describe()
        outcome, seen = self._compare(outputs), {each.kind for each in self.hazards(side)}
        if outcome.code == Code.WRONG and (was_right or self._is_unlike(outputs, usual)):
            return outcome.describe()
        if outcome.code == Code.RIGHT and not was_right:
            return "is right"
        is_stray = any(
            each.code == Code.OUT_OF_BOUNDS and not each.is_hint and each.kind not in seen
            for each in hazards
        )
        return "accesses memory outside its operands" if is_stray else None

    def _memcheck(self, side: Implementation) -> None:
        """The emulator has checked every access already."""
