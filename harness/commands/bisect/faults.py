"""Chooses the failure to bisect, and recognises that failure in the results of other runs."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from harness.codes import Code
from harness.commands.bisect.answer import Fault, Mark
from harness.config.project import Project
from harness.results.checks import Result
from harness.results.known import has_same_cause

_CHEAPEST_FIRST = "build", "inspect", "test", "suite", "bench"
_NOT_CAUSED_BY_PINS = Code.UNDECLARED_PATH, Code.DRIFTED


class ProbeResult(NamedTuple):
    mark: Mark
    why: str
    is_lasting: bool = True  # False after an accident on this machine, when a retry may differ.

    @property
    def is_lasting_skip(self) -> bool:
        return self.mark == "skip" and self.is_lasting


def choose(results: Iterable[Result]) -> Fault | None:
    """Returns a failure of the cheapest stage: the smallest wrong case, or the worst slowdown."""

    def rank(result: Result) -> tuple[int, bool, float]:
        stage, figures = _CHEAPEST_FIRST.index(result.check.stage), result.figures
        return stage, not figures.smallest, -(figures.change or 0.0)

    failed = (r for r in results if r.status == "failed" and r.code not in _NOT_CAUSED_BY_PINS)
    if not (first := min((r for r in failed if r.check.kernel), key=rank, default=None)):
        return None
    if smallest := first.figures.smallest:
        return Fault(replace(first.check, case=smallest.case), first.code, smallest.message)
    case = _test_of(first) or first.check.case
    return Fault(replace(first.check, case=case), first.code, first.message, first.figures.error)


def after_build(fault: Fault, results: Sequence[Result]) -> ProbeResult | None:
    """Returns the mark that the build decides, or None if the library has to be run."""
    of_head = [result for result in results if result.check.side == "head"]
    failed = [result for result in of_head if result.status == "failed"]
    if slow := next((r for r in failed if r.code == fault.code == Code.SLOW_COMPILE), None):
        return ProbeResult("bad", slow.message)
    if broken := next((result for result in failed if result.code != Code.SLOW_COMPILE), None):
        error = broken.figures.error or broken.message
        if fault.error and _is_same_error(error, fault.error):
            return ProbeResult("bad", error)
        return ProbeResult("skip", f"it does not build: {error}")
    if doubt := next((result for result in results if result.status == "incomplete"), None):
        return ProbeResult("skip", doubt.message, is_lasting=False)
    return ProbeResult("good", "it builds") if fault.check.stage == "build" else None


def after_run(fault: Fault, results: Sequence[Result]) -> ProbeResult:
    """Returns a run's mark. A different failure gives `skip`, since it may hide the fault."""
    relevant = [result for result in results if result.check.where == fault.check.where]
    if fault.check.stage == "inspect":
        findings = (each for result in relevant for each in (result.figures.findings or ()))
        if found := next((f for f in findings if f.code == fault.code and f.blocks), None):
            return ProbeResult("bad", found.message)
        if any(r.figures.findings is not None and r.code != Code.NO_KERNELS for r in relevant):
            return ProbeResult("good", f"inspection does not find {fault.code}")
    elif fault.check.stage == "suite" and fault.code != Code.BAD_EXIT:
        # The suite may have run other tests too.
        relevant = [result for result in relevant if _test_of(result) in (None, fault.check.case)]
    for result in sorted(relevant, key=lambda result: result.code != fault.code):
        if result.status == "failed":
            return ProbeResult("bad" if result.code == fault.code else "skip", result.message)
    for result in relevant:
        if result.status in ("incomplete", "skipped") or result.code == Code.INCONCLUSIVE:
            return ProbeResult("skip", result.message, is_lasting=False)
    if not relevant:
        return ProbeResult("skip", "nothing was reported", is_lasting=False)
    return ProbeResult("good", relevant[0].message)


def _is_same_error(one: str, other: str) -> bool:
    """Ignores the file and line of each error, since upstream may have moved the code."""
    words = (text.split("error", 1)[-1] for text in (one, other))
    return has_same_cause(*words)


def suspect_pins(head: Project, fault: Fault | None) -> list[str]:
    """Returns the pins that could have caused the fault."""
    check = fault and fault.check
    used = check and head.pins_of(str(check.kernel), str(check.target), str(check.instance))
    return used or list(head.pins)


def _test_of(result: Result) -> str | None:
    return result.figures.source.test if result.figures.source else None
