"""Times each case, then times the suspects again with fresh workers in the other order."""

import time
from collections.abc import Sequence
from contextlib import closing

from msgspec import to_builtins
from msgspec.structs import replace

from harness.bench.decision import Comparison, Setup
from harness.bench.sampling import Sampler, SideFailedError
from harness.config.targets import TARGETS
from harness.ops.op import Case
from harness.results.checks import SIDES, Check, Result, Side, Status
from harness.results.folder import OutputFolder
from harness.results.manifest import Limits, Unit, Work
from harness.runtime.client import Workers
from harness.system import progress
from harness.system.text import count, duration

_MAY_HIDE = 3  # An inconclusive case blocks if it could hide this many times the limit.

_Pending = Sequence[tuple[Unit, Case]]


def run_benchmarks(work: Sequence[Work], folder: OutputFolder, limits: Limits) -> list[Result]:
    pending = [(item.unit, case) for item in work for case in item.cases]
    results = _time_all("time", pending, SIDES, folder, limits)
    suspects = [number for number, result in enumerate(results) if result.code == "slower"]
    if suspects:
        again = _time_all("confirm", [pending[n] for n in suspects], SIDES[::-1], folder, limits)
        for number, second in zip(suspects, again, strict=True):
            first = results[number]
            if second.status == "skipped":
                message = f"{first.message}, but on a second look {second.message}"
                second = Result(first.check, "incomplete", "inconclusive", message)
            figures = second.figures | {"first_look": first.figures}
            results[number] = replace(
                second, figures=figures, seconds=first.seconds + second.seconds
            )
    return results


def _time_all(
    label: str, pending: _Pending, order: Sequence[Side], folder: OutputFolder, limits: Limits
) -> list[Result]:
    results = []
    with (
        closing(Workers(limits.case_seconds)) as workers,
        progress.task(f"{label} {count(len(pending), 'case')}") as update,
    ):
        sampler = Sampler(workers, folder.root, order)
        for unit, case in pending:
            check, start = unit.check("bench", case.id), time.monotonic()
            threshold = (
                limits.gpu_threshold if TARGETS[unit.target].on_gpu else limits.cpu_threshold
            )
            try:
                result = judge(check, *sampler.measure(unit, case, threshold))
            except SideFailedError as error:
                result = _untimed(check, error)
            results.append(replace(result, seconds=time.monotonic() - start))
            update(len(results), len(pending))
    return results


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
    if code == "unavailable":
        return Result(check, "incomplete", "no-worker", error.outcome.message, output)
    if error.side == "base":
        return Result(check, "skipped", "no-base", str(error), output)
    if error.on_both:  # Whether head's failure is the worse one is for the test stage to say.
        return Result(check, "skipped", "not-correct", f"not timed: {error}, and base fails too")
    return Result(check, "failed", code, str(error), output)
