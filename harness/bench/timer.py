"""`python -m harness.bench.timer JOB` times each case, and a suspect again in fresh workers."""

import sys
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from msgspec import to_builtins
from msgspec.structs import replace

from harness.bench.decision import Comparison, Setup
from harness.bench.sampling import Sampler, SideFailedError
from harness.ops.case import Case
from harness.results.checks import SIDES, Check, Result, Side, Status
from harness.results.manifest import Limits, Unit
from harness.runtime.job import Job, Journal
from harness.runtime.losses import Losses
from harness.runtime.outcome import NO_EVIDENCE, StoppedError
from harness.runtime.referee import Referee
from harness.system.text import duration

_MAY_HIDE = 3  # An inconclusive case blocks if it could hide this many times the limit.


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
        result = _untimed(check, error)
    except StoppedError as error:
        result = _untimed(check, SideFailedError("head", error.outcome))
    return replace(result, seconds=time.monotonic() - start)


def judge(check: Check, comparison: Comparison, setups: list[Setup]) -> Result:
    status: Status = "passed"
    if comparison.finding == "slower":
        status = "failed"
    elif comparison.finding == "inconclusive" and comparison.high > _MAY_HIDE * comparison.limit:
        status = "incomplete"
    message = (
        f"{comparison.finding}: {duration(comparison.base_seconds)} -> "
        f"{duration(comparison.head_seconds)}, {comparison.change:+.1%} "
        f"({comparison.low:+.1%} to {comparison.high:+.1%})"
    )
    figures = to_builtins(comparison) | {"setups": setups}
    return Result(check, status, comparison.finding, message, figures=figures)


def _untimed(check: Check, error: SideFailedError) -> Result:
    code, output = error.outcome.code, error.outcome.output
    if code in NO_EVIDENCE:
        return Result(check, *NO_EVIDENCE[code], error.outcome.message, output)
    if error.side == "base":
        return Result(check, "skipped", "no-base", str(error), output)
    if error.on_both:  # Whether head's failure is the worse one is for the test stage to say.
        return Result(check, "skipped", "not-correct", f"not timed: {error}, and base fails too")
    return Result(check, "failed", code, str(error), output)


if __name__ == "__main__":
    given = Job.read(Path(sys.argv[1]))
    with closing(Referee(given)) as opened:
        time_all(given, opened)
