"""Turns the timings of a case, or the failure to get any, into a result. Pure."""

import datetime
from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec.structs import asdict, replace

from harness.bench.decision import FEWEST_LAUNCHES, CaseLimits, Limit
from harness.bench.procedure import Conclusion, Evidence
from harness.codes import SEVERITY, Code, Status
from harness.config.timing import Bounds
from harness.config.waivers import Waiver, best_waiver
from harness.ops.case import Case
from harness.platforms.base import Gpu
from harness.results.checks import Check, Result, absence_of
from harness.results.figures import Comparison, Figures, WaiverUsed
from harness.runtime.outcome import NO_EVIDENCE, SideFailedError
from harness.system.text import duration

# The few samples of an identical case still show a slowdown of this size, if the dry run was wrong.
_IF_IDENTICAL = 0.25
_DOUBTS = {
    "near-limit": "too near the limit to tell",
    "noisy": "too noisy to rule out a large slowdown",
    "unconfirmed": "slower at first, but not when timed again with new workers",
}


class Peak(NamedTuple):
    seconds: float
    bound: Literal["compute", "memory"]


def peak_of(gpu: Gpu, case: Case) -> Peak | None:
    """Returns the least time that the GPU needs with cold caches. None if a rate is unknown."""
    rate = gpu.flops_per_second * case.speed_up
    if not (rate and gpu.bytes_per_second and case.flops):
        return None
    compute = Peak(case.flops / rate, "compute")
    return max(compute, Peak(case.bytes_read / gpu.bytes_per_second, "memory"))


class TimedCase(NamedTuple):
    """A timed case, with the limits and waivers that apply to it."""

    check: Check
    flops: int
    peak: Peak | None
    bounds: Bounds
    waivers: Sequence[Waiver]
    today: datetime.date
    is_identical: bool = False  # The dry run has shown that the GPU does the same for both sides.

    @property
    def terms(self) -> CaseLimits:
        bounds = self.bounds
        threshold = max(bounds["threshold"], _IF_IDENTICAL if self.is_identical else 0)
        time = self._limit(Code.SLOWER, threshold, bounds["floor"])
        launch = self._limit(Code.SLOW_LAUNCH, bounds["launch_threshold"], bounds["launch_floor"])
        return CaseLimits(time, launch, 0 if self.is_identical else FEWEST_LAUNCHES)

    def waiver(self, code: Code) -> Waiver | None:
        return best_waiver(self.waivers, code, str(self.check.case), self.today)

    def _limit(self, code: Code, threshold: float, floor: float) -> Limit:
        waiver = self.waiver(code)
        waived = waiver.up_to if waiver and not waiver.has_expired(self.today) else 0.0
        return Limit(threshold, floor, waived)


def classify_timing(subject: TimedCase, conclusion: Conclusion) -> Result:
    evidence, time = conclusion.evidence, conclusion.evidence.time
    result = _beyond_peak(subject, time)
    if not result and time.reason == "disturbed":
        result = Result.of(subject.check, Code.DISTURBED, str(evidence.setups[-1].disturbance))
    if not result:
        result = _of_comparison(subject, time, Code.SLOWER)
        if evidence.launch and evidence.launch.finding in ("slower", "inconclusive"):
            launch = _of_comparison(subject, evidence.launch, Code.SLOW_LAUNCH)
            result = max(result, launch, key=_severity)
    if subject.is_identical and result.code == Code.SAME:
        why = "both sides launch the same machine code with the same arguments"
        message = f"timed only briefly, since {why}. --force times it in full"
        identical = Result.of(subject.check, Code.IDENTICAL, message)
        return identical.with_figures(launch=evidence.launch)
    peak, first_look = subject.peak, conclusion.first_look
    figures = replace(
        _figures(evidence),
        waived_by=result.figures.waived_by,
        tflops=subject.flops / time.head_seconds / 1e12 if subject.flops else None,
        peak_share=peak and peak.seconds / time.head_seconds,
        bound=peak and peak.bound,
        first_look=first_look and _figures(first_look),
    )
    return replace(result, figures=figures)


def classify_failure(check: Check, error: SideFailedError) -> Result:
    code, output = error.outcome.code, error.outcome.output
    if code in NO_EVIDENCE:
        return Result.of(check, code, error.outcome.message, output)
    if error.side != "head":
        return Result.of(check, absence_of(error.side), str(error), output)
    if error.on_both:  # The test stage decides whether head's failure is worse.
        message = f"not timed: {error}, and {check.side or 'base'} fails too"
        return Result.of(check, Code.NOT_CORRECT, message)
    return Result(check, "failed", code, str(error), output)


def _of_comparison(subject: TimedCase, comparison: Comparison, slowdown: Code) -> Result:
    check, waiver = subject.check, subject.waiver(slowdown)
    what = " to launch" if slowdown == Code.SLOW_LAUNCH else ""
    if comparison.of_means:
        what += " in some launches, and so on average"
    if check.side:
        what += " against the anchor"
    message = (
        f"{comparison.finding}{what}: {duration(comparison.base_seconds)} -> "
        f"{duration(comparison.head_seconds)}, {comparison.change:+.1%} "
        f"({comparison.low:+.1%} to {comparison.high:+.1%})"
    )
    if waiver and comparison.reason == "within-waiver":
        waived = Result.of(check, Code.WAIVED, f"{message}. {waiver.citation}")
        return waived.with_figures(waived_by=WaiverUsed(waiver.expires, waiver.reason))
    if comparison.finding == "slower":
        message += f", where the limit is {comparison.limit:.1%}"
        if waiver and waiver.has_expired(subject.today):
            message += f". Its waiver expired on {waiver.expires}"
        elif waiver:
            message += f". Its waiver covers {waiver.size}"
        return Result.of(check, Code.DRIFTED if check.side else slowdown, message)
    if comparison.finding == "inconclusive":
        status: Status = "incomplete" if comparison.reason == "noisy" else "passed"
        return Result(check, status, Code.INCONCLUSIVE, f"{message}: {_DOUBTS[comparison.reason]}")
    return Result.of(check, Code(comparison.finding), message)


def _beyond_peak(subject: TimedCase, time: Comparison) -> Result | None:
    check, peak = subject.check, subject.peak
    if not peak or min(time.base_seconds, time.head_seconds) >= peak.seconds:
        return None

    def explain(side: str, seconds: float) -> str:
        return (
            f"{side} takes {duration(seconds)}, but the GPU needs at least {duration(peak.seconds)}"
            ": the kernel skips some work, or launches it on a stream other than context->stream"
        )

    baseline = check.side or "base"
    if time.head_seconds >= peak.seconds:
        return Result.of(check, absence_of(baseline), explain(baseline, time.base_seconds))
    if time.base_seconds >= peak.seconds:
        return Result.of(check, Code.BEYOND_PEAK, explain("head", time.head_seconds))
    message = explain(f"like {baseline}, head", time.head_seconds)
    return Result(check, "incomplete", Code.BEYOND_PEAK, message)


def _severity(result: Result) -> tuple[int, bool]:
    return SEVERITY.index(result.status), result.code == Code.INCONCLUSIVE


def _figures(evidence: Evidence) -> Figures:
    return Figures(**asdict(evidence.time), launch=evidence.launch, setups=list(evidence.setups))
