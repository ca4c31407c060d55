"""One lane of the test stage: runs each case on both sides, and shrinks the first failure."""

import time
from collections import Counter
from pathlib import Path

from msgspec.structs import replace

from harness.codes import Code
from harness.config import values
from harness.config.waivers import best_waiver
from harness.ops.case import Case
from harness.ops.takes import accepts
from harness.ops.tiers import KnownBug, rng_for
from harness.results.checks import Result
from harness.results.costs import with_costs
from harness.results.figures import Cost, SmallestCase, WaiverUsed
from harness.results.units import Unit
from harness.runtime.batch import Batch, Journal
from harness.runtime.coordinator import Coordinator
from harness.runtime.crash_budget import CrashBudget
from harness.runtime.emulated_case import EmulatedCase
from harness.runtime.outcome import ENDS_WORKER, NO_EVIDENCE, Outcome, StoppedError
from harness.runtime.prepared_case import PreparedCase
from harness.runtime.worker_pool import WorkerPool
from harness.test.classify import classify_case, where_base_is_right
from harness.test.hazards import HazardReview, HazardReviewer, with_hazards
from harness.test.jit_time import JitTimeReviewer
from harness.test.memory import MemoryReviewer
from harness.test.shrink import shrink
from harness.test.streams import StreamReviewer, with_wrong_stream

_SHRINK_SECONDS = 8
_PROBE_TIMEOUT = 2  # Seconds for each smaller case, while a hang is being shrunk.
_MOST_BASE_LOSSES = 2  # How often a kernel's base may crash or hang on cases that head gets right.
# Shrinking keeps a smaller case if its race shows within a few launches, then confirms with many.
_RACE_LAUNCHES, _RACE_PROOF = 25, 1000
_SEEN_ONLY_IF_EMULATED = Code.RACE, Code.MISSING_WAIT, Code.DIVERGENT_BARRIER
_HOW_TO_WAIVE = "To leave such cases out, give `instruction: {}` a waiver in `emulation.waivers`"


class CaseRunner:
    def __init__(self, batch: Batch, workers: WorkerPool) -> None:
        self._batch, self._workers, self._journal = batch, workers, Journal(batch)
        self._coordinator = Coordinator(batch, workers)
        self._crash_budget = CrashBudget(batch.limits.case_seconds, batch.fail_fast)
        self._base_losses = Counter[str]()
        self._reproduced = dict[tuple[str, KnownBug], bool]()
        self._hazards = HazardReviewer()
        self._memory = MemoryReviewer(lambda: workers.restart(batch.sides))
        self._jit_time = JitTimeReviewer(workers, self._claim)
        self._streams = StreamReviewer(self._claim)

    def run(self, unit: Unit, case: Case) -> Result:
        start = time.monotonic()
        self._crash_budget.note(self._journal.read_new())
        check, bug = unit.check("test", case.id), _bug_of(unit, case)
        result = self._crash_budget.result_without_run(check, bug) or self._test(unit, case, bug)
        self._journal.add(result := replace(result, seconds=time.monotonic() - start))
        kind = f"{check.where} {result.status} {result.code}"
        if self._batch.shrinks and _is_worth_shrinking(result) and self._claim(kind):
            result = result.with_figures(smallest=self._find_smallest(unit, case, result))
            self._journal.add(result := replace(result, seconds=time.monotonic() - start))
        return result

    def _test(
        self,
        unit: Unit,
        case: Case,
        bug: KnownBug | None,
        timeout: float | None = None,
        is_shrinking: bool = False,
    ) -> Result:
        """Shrinking discards other faults, so it must not use up a search that runs only once."""
        review, costs, wrong_stream = HazardReview(), list[Cost](), None
        try:
            with self._coordinator.trial(unit, case, timeout) as prepared:
                with self._jit_time.watching(unit, case.id):
                    head, base = self._run_sides(unit, case, prepared)
                new, old = (self._workers.contender(unit, s) for s in ("head", "base"))
                if base and head.code == base.code == Code.RIGHT:
                    launcher = prepared.launcher
                    costs = self._memory.costs(unit, case.id, launcher, old, new, not is_shrinking)
                    costs += [] if is_shrinking else self._jit_time.costs(unit, prepared)
                is_right = head.code == (base or head).code == Code.RIGHT
                if is_right and unit.hardware.needs_gpu and not is_shrinking:
                    wrong_stream = self._streams.review(unit, prepared, new, old if base else None)
                if isinstance(prepared, EmulatedCase) and head.deviations:
                    has_base = base and base.deviations
                    review = self._hazards.review(unit, prepared, new, old if has_base else None)
                if head.code not in (Code.RIGHT, Code.REFUSED):
                    self._coordinator.require_working_device()
        except StoppedError as error:
            head, base = error.outcome, None
        if bug and bug.case != case.id and bug.code == head.code and not self._recurs(unit, bug):
            bug = None  # The declared bug has been fixed, so this is a different fault.
        if review.has_known and head.code == Code.RIGHT:
            bug = None  # A declared hazard is still there, although the values are right.
        result = classify_case(unit.check("test", case.id), head, base, bug)
        result = where_base_is_right(result, base) if case.is_extreme else result
        result = _waived(with_hazards(result, review, unit, head), unit, head.message)
        result = with_costs(result, costs, unit.costs, values.today())
        return with_wrong_stream(result, wrong_stream) if wrong_stream else result

    def _recurs(self, unit: Unit, bug: KnownBug) -> bool:
        """Whether head still fails the case that the bug's declaration names."""
        if (unit.label, bug) not in self._reproduced:
            try:
                with self._coordinator.trial(unit, unit.case(bug.case)) as prepared:
                    outcome = prepared.check_fully(self._workers.contender(unit, "head"))
            except StoppedError as error:
                outcome = error.outcome
            self._reproduced[unit.label, bug] = outcome.code == bug.code
        return self._reproduced[unit.label, bug]

    def _run_sides(
        self, unit: Unit, case: Case, prepared: PreparedCase
    ) -> tuple[Outcome, Outcome | None]:
        new = self._workers.contender(unit, "head")
        old = self._workers.contender(unit, "base")
        head = prepared.check_fully(new)
        if head.code in NO_EVIDENCE or unit.why_not_on("base", case):
            return head, None
        if head.code == Code.RIGHT:
            if self._base_losses[unit.kernel] >= _MOST_BASE_LOSSES:
                message = "was not run, because it crashed or hung on other cases"
                return head, Outcome(Code.NO_WORKER, message)
            base = prepared.check_once(old)
            self._base_losses[unit.kernel] += base.ended_worker
            return head, base
        # Launch base many times, or a race that both sides have could look like a new fault.
        launches = _RACE_PROOF if head.is_intermittent else _RACE_LAUNCHES if head.deviations else 1
        base = prepared.check_fully(old, launches)
        if base.is_intermittent and not head.is_intermittent:
            again = prepared.check_fully(new, _RACE_PROOF)
            head = again if again.is_intermittent else head
        if head.code == base.code == Code.WRONG:
            head = replace(head, unlike_base=prepared.count_unlike(new, old))
        return head, base

    def _claim(self, name: str) -> bool:
        """Returns True only the first time that any lane claims this name."""
        try:
            Path(self._batch.scratch, name).touch(exist_ok=False)
        except FileExistsError:
            return False
        return True

    def _find_smallest(self, unit: Unit, case: Case, result: Result) -> SmallestCase | None:
        is_race, messages = result.figures.intermittent, dict[Case, str]()
        probe_timeout = None
        if result.code == Code.HANG:
            probe_timeout = min(_PROBE_TIMEOUT, self._batch.limits.case_seconds)

        def fails(candidate: Case, timeout: float | None = probe_timeout) -> bool:
            if not accepts(unit.takes, candidate):
                return False
            found = self._test(
                unit, candidate, _bug_of(unit, candidate), timeout, is_shrinking=True
            )
            messages[candidate] = found.message
            # A case that is only just wrong would convince nobody, and might pass on another GPU.
            is_clear = _severity(found) >= min(1.5, _severity(result))
            return (found.status, found.code) == (result.status, result.code) and is_clear

        def fails_on_new_workers(candidate: Case) -> bool:
            if result.code not in ENDS_WORKER:
                self._workers.restart(self._batch.sides)
            return fails(candidate, None)

        deadline = time.monotonic() + _SHRINK_SECONDS
        rng = rng_for(type(case), unit.takes, unit.testing, 0, unit.scale)
        start, keep = (replace(case, repeat=_RACE_LAUNCHES), ["repeat"]) if is_race else (case, [])
        keep.append("is_refill")  # Without it, the earlier calls of this process would stand in.
        smallest = shrink(
            start, rng.tile, rng.multiple, fails, lambda: time.monotonic() < deadline, keep
        )
        candidates = [replace(c, repeat=_RACE_PROOF) if is_race else c for c in (smallest, case)]
        proven = next(filter(fails_on_new_workers, dict.fromkeys(candidates)), None)
        return SmallestCase(proven.id, messages[proven]) if proven else None


def _bug_of(unit: Unit, case: Case) -> KnownBug | None:
    """Returns the declared bug that names this case, or else a bug that covers the case."""
    bugs = (bug for bug in unit.testing.known if bug.concerns(case.id))
    visible = (bug for bug in bugs if unit.emulated or bug.code not in _SEEN_ONLY_IF_EMULATED)
    return min(visible, key=lambda bug: bug.case != case.id, default=None)


def _waived(result: Result, unit: Unit, name: str) -> Result:
    """A waiver turns a case that the emulator cannot run into a case that is not checked.

    `name` is the instruction, mode or call that the emulator lacks.
    """
    if result.code != Code.UNMODELLED:
        return result
    waiver = best_waiver(unit.emulation_waivers, Code.UNMODELLED, name, values.today())
    if not waiver or waiver.has_expired(values.today()):
        advice = f"Its waiver expired on {waiver.expires}" if waiver else _HOW_TO_WAIVE.format(name)
        return replace(result, message=f"{result.message}. {advice}")
    skipped = Result.of(result.check, Code.NOT_EMULATED, f"{result.message}. {waiver.citation}")
    return skipped.with_figures(waived_by=WaiverUsed(waiver.expires, waiver.reason))


def _is_worth_shrinking(result: Result) -> bool:
    """A declared bug already names a small case, and a known hang is too slow to shrink."""
    is_cheap = not (result.figures.known or result.figures.hazard) and result.code != Code.HANG
    if result.code in (Code.LEAK, Code.SLOW_COMPILE, Code.WRONG_STREAM):  # Few cases look for them.
        return False
    return result.status == "failed" or (result.status == "known" and is_cheap)


def _severity(result: Result) -> float:
    """Returns the error as a multiple of its limit, or 0 for a failure such as a crash."""
    deviations = result.figures.head
    if result.code == Code.LESS_ACCURATE:
        return (result.figures.error_ratio or 0) / min(each.tolerance for each in deviations)
    return max((each.severity for each in deviations if result.code == Code.WRONG), default=0.0)
