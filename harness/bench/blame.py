"""Turns a comparison, or the failure to make one, into a result."""

from msgspec import to_builtins

from harness.bench.decision import Comparison, Setup
from harness.results.checks import Check, Result, Side, Status
from harness.runtime.outcome import NO_EVIDENCE, Outcome
from harness.system.text import duration

_MAY_HIDE = 3  # An inconclusive case blocks if it could hide this many times the limit.


class SideFailedError(Exception):
    def __init__(self, side: Side, outcome: Outcome, on_both: bool = False) -> None:
        super().__init__(f"{side} {outcome.describe()}")
        self.side, self.outcome, self.on_both = side, outcome, on_both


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


def untimed(check: Check, error: SideFailedError) -> Result:
    code, output = error.outcome.code, error.outcome.output
    if code in NO_EVIDENCE:
        return Result(check, *NO_EVIDENCE[code], error.outcome.message, output)
    if error.side == "base":
        return Result(check, "skipped", "no-base", str(error), output)
    if error.on_both:  # Whether head's failure is the worse one is for the test stage to say.
        return Result(check, "skipped", "not-correct", f"not timed: {error}, and base fails too")
    return Result(check, "failed", code, str(error), output)
