"""`python -m harness.bench.timer JOB` times each case, and a suspect again in fresh workers."""

import sys
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from harness.bench.blame import SideFailedError, judge, untimed
from harness.bench.sampling import Sampler
from harness.ops.case import Case
from harness.results.checks import SIDES, Result, Side
from harness.results.manifest import Limits, Unit
from harness.runtime.job import Job, Journal
from harness.runtime.losses import Losses
from harness.runtime.outcome import StoppedError
from harness.runtime.referee import Referee


def time_all(job: Job, referee: Referee) -> None:
    journal, losses = Journal(job), Losses(job.limits.case_seconds, fail_fast=False)
    suspects = []
    referee.start(SIDES)
    for unit, text in job.cases():
        losses.note(journal.news())
        case = unit.case(text)
        result = losses.excuse(unit.check("bench", text))
        result = result or _time(referee, SIDES, unit, case, job.limits)
        if result.code == "slower":
            suspects.append((unit, case, result))
        else:
            journal.add(result)

    if suspects:
        referee.start(SIDES[::-1])
    for unit, case, first in suspects:
        second = _time(referee, SIDES[::-1], unit, case, job.limits)
        if second.status == "skipped":
            message = f"{first.message}, but on a second look {second.message}"
            second = Result(first.check, "incomplete", "inconclusive", message)
        figures = second.figures | {"first_look": first.figures}
        journal.add(replace(second, figures=figures, seconds=first.seconds + second.seconds))


def _time(
    referee: Referee, order: Sequence[Side], unit: Unit, case: Case, limits: Limits
) -> Result:
    check, start = unit.check("bench", case.id), time.monotonic()
    threshold = limits.gpu_threshold if unit.on_gpu else limits.cpu_threshold
    try:
        with referee.trial(unit, case) as trial:
            sampler = Sampler(trial, {side: referee.contender(unit, side) for side in order})
            result = judge(check, *sampler.measure(threshold))
    except SideFailedError as error:
        result = untimed(check, error)
    except StoppedError as error:
        result = untimed(check, SideFailedError("head", error.outcome))
    return replace(result, seconds=time.monotonic() - start)


if __name__ == "__main__":
    given = Job.read(Path(sys.argv[1]))
    with closing(Referee(given)) as opened:
        time_all(given, opened)
