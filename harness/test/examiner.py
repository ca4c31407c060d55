"""One lane of the test stage: puts each case to both sides, and shrinks the first that fails."""

import time
from collections import Counter
from pathlib import Path

from msgspec.structs import replace

from harness.ops.case import Case
from harness.ops.takes import accepts
from harness.ops.tiers import dice_for
from harness.results.checks import Result, Side
from harness.results.manifest import Unit
from harness.runtime.job import Job, Journal
from harness.runtime.losses import Losses
from harness.runtime.outcome import ENDS_WORKER, NO_EVIDENCE, SOMETIMES_WRONG, Outcome, StoppedError
from harness.runtime.referee import Referee
from harness.test.blame import judge
from harness.test.shrink import shrink

_SHRINK_SECONDS = 8
_PROBE_TIMEOUT = 2  # For cases that are smaller than one that has already hung.
_MOST_BASE_LOSSES = 2  # For each kernel, on cases that head gets right.
# Launches: a smaller case is kept if its race shows within few, and is then given many.
_RACE_LAUNCHES, _RACE_PROOF = 25, 1000


class Examiner:
    def __init__(self, job: Job, lane: int) -> None:
        self._job, self._journal = job, Journal(job)
        self._losses = Losses(job.limits.case_seconds, job.fail_fast)
        self._base_losses = Counter[str]()
        self._referee = Referee(job, lane)
        self._sides: list[Side] = ["head"]
        if any("base" in item.unit.libraries for item in job.work):
            self._sides.append("base")
        self._referee.start(self._sides)

    def close(self) -> None:
        self._referee.close()

    def examine(self, unit: Unit, case: Case) -> Result:
        start = time.monotonic()
        self._losses.note(self._journal.news())
        result = self._losses.excuse(unit.check("test", case.id)) or self._judge(unit, case)
        is_unexplained = result.status in ("failed", "known") and "known" not in result.figures
        if is_unexplained and self._is_first_of_its_kind(result):
            result = self._with_smallest(unit, case, result)
        result = replace(result, seconds=time.monotonic() - start)
        self._journal.add(result)
        return result

    def _judge(self, unit: Unit, case: Case, timeout: float | None = None) -> Result:
        base: Outcome | None = None
        try:
            with self._referee.trial(unit, case, timeout) as trial:
                head = trial.examine(self._referee.contender(unit, "head"))
                other = self._referee.contender(unit, "base")
                if head.code in NO_EVIDENCE or unit.why_not_on_base(case):
                    pass
                elif head.code != "ok":
                    # A race that base has too must not pass for a new one by luck.
                    launches = max(case.repeat, _RACE_PROOF * head.is_intermittent)
                    base = trial.examine(other, launches)
                elif self._base_losses[unit.kernel] < _MOST_BASE_LOSSES:
                    base = trial.glance(other)
                    self._base_losses[unit.kernel] += base.code in ENDS_WORKER
                else:
                    base = Outcome("unavailable", "was not run, after it crashed or hung on others")
                if head.code not in ("ok", "refused"):
                    self._referee.require_working_device()
        except StoppedError as error:
            head = error.outcome
        bug = next(
            (b for b in unit.testing.known if b.code == head.code and b.concerns(case)), None
        )
        return judge(unit.check("test", case.id), head, base, bug)

    def _is_first_of_its_kind(self, result: Result) -> bool:
        """In any lane."""
        marker = Path(self._job.scratch, f"{result.check.where} {result.status} {result.code}")
        try:
            marker.touch(exist_ok=False)
        except FileExistsError:
            return False
        return True

    def _with_smallest(self, unit: Unit, case: Case, result: Result) -> Result:
        is_race = result.code == "unrepeatable" or SOMETIMES_WRONG in result.message
        failures: dict[Case, Result] = {}
        timeout = (
            min(_PROBE_TIMEOUT, self._job.limits.case_seconds) if result.code == "hang" else None
        )

        def fails(candidate: Case) -> bool:
            if not accepts(unit.takes, candidate):
                return False
            failures[candidate] = found = self._judge(unit, candidate, timeout)
            # A case that is only just wrong would convince nobody, and might pass on another GPU.
            is_clear = result.code != "wrong" or _severity(found) >= min(2, _severity(result))
            return (found.status, found.code) == (result.status, result.code) and is_clear

        def fails_alone(candidate: Case) -> bool:
            if result.code not in ENDS_WORKER:
                self._referee.start(self._sides)
            return fails(candidate)

        deadline = time.monotonic() + _SHRINK_SECONDS
        dice = dice_for(type(case), unit.takes, unit.testing, 0, unit.on_gpu)
        smallest = shrink(
            replace(case, repeat=_RACE_LAUNCHES) if is_race else case,
            dice.tile,
            dice.multiple,
            fails,
            lambda: time.monotonic() < deadline,
            keep=("repeat",) * is_race,
        )
        candidates = [replace(c, repeat=_RACE_PROOF) if is_race else c for c in (smallest, case)]
        proven = next(filter(fails_alone, dict.fromkeys(candidates)), None)
        found = {"case": proven.id, "message": failures[proven].message} if proven else None
        return replace(result, figures=result.figures | {"smallest": found})


def _severity(result: Result) -> float:
    return max((deviation.severity for deviation in result.figures.get("head", ())), default=0.0)
