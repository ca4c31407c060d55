"""Finds work that a kernel does on a GPU without waiting for the stream that it was given."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from harness.codes import Code
from harness.config import values
from harness.ops.case import Case
from harness.results.checks import Result, under_waiver
from harness.results.figures import Finding
from harness.results.units import Unit
from harness.runtime.client import Implementation
from harness.runtime.outcome import Outcome
from harness.runtime.prepared_case import PreparedCase

# Seconds for which the stream is busy. The longer time is for confirming a fault.
_BRIEFLY, _LONG = 0.003, 0.05
_ON_HEAD = 4  # Further launches, to see whether head always fails.
# Base must never fail, so that a race that both sides have cannot block.
_ON_BASE, _ON_BASE_FOR_A_RACE = 20, 1000
_ADVICE = "Do all work on `context->stream`, or on torch's current stream"


class StreamReviewer:
    def __init__(self, claim: Callable[[str], bool]) -> None:
        """`claim` returns True only the first time that any lane gives it a name."""
        self._claim, self._seen, self._finished = claim, set[str](), set[str]()

    def review(
        self, unit: Unit, prepared: PreparedCase, head: Implementation, base: Implementation | None
    ) -> Finding | None:
        """Call it for a case that is right on head, and on base if there is one."""
        if unit.label in self._finished or not self._has_new_trait(unit, prepared):
            return None
        if (fault := prepared.check_on_busy_stream(head, _BRIEFLY)).code == Code.RIGHT:
            return None
        finding = _waived(_confirm(fault, prepared, head, base), unit)
        if finding.status == "failed" or fault.ended_worker:
            self._finished.add(unit.label)
        is_news = finding.status == "failed" or self._claim(f"{unit.label} stream {finding.status}")
        return finding if is_news else None

    def _has_new_trait(self, unit: Unit, prepared: PreparedCase) -> bool:
        """The wait makes the check slow, so it is only for a case that may take a new path."""
        if not prepared.launcher.fits_on_busy_stream:
            return False
        new = {f"{unit.label} stream {trait}" for trait in _traits(prepared.case)} - self._seen
        self._seen |= new
        return sum(map(self._claim, new)) > 0


def _confirm(
    fault: Outcome, prepared: PreparedCase, head: Implementation, base: Implementation | None
) -> Finding:
    def recurs(side: Implementation, seconds: float) -> bool:
        return prepared.check_on_busy_stream(side, seconds).code == fault.code

    is_always = all(recurs(head, _LONG) for _ in range(_ON_HEAD))
    waits = [_LONG] * _ON_BASE if is_always else [_BRIEFLY] * _ON_BASE_FOR_A_RACE
    when = "" if is_always else "sometimes "
    message = (
        f"head is right on an idle stream, but {when}not on one that is still writing its inputs. "
        f"There it {fault.describe()}"
    )
    if base and any(recurs(base, seconds) for seconds in waits):
        return Finding(Code.WRONG_STREAM, f"like base, {message}. {_ADVICE}", blocks=False)
    return Finding(Code.WRONG_STREAM, f"{message}. {_ADVICE}", blocks=True)


def _waived(finding: Finding, unit: Unit) -> Finding:
    """A test cannot tell which device kernel is at fault, so a waiver's `kernel` is ignored."""
    waivers = [each for each in unit.inspection.waivers if each.code == finding.code]
    if not (finding.blocks and waivers):
        return finding
    return under_waiver(finding, max(waivers, key=lambda each: each.expires), values.today())


def _traits(case: Case) -> Iterator[str]:
    """What host code commonly goes by when it chooses a kernel."""
    yield from case.needs()
    yield from (f"{name}={value}" for name, value in case.choices.items())
    for name, operand in case.operands.items():
        for dim, size in enumerate(operand.shape):
            yield f"{name}[{dim}] near 4**{size.bit_length() // 2}"


def with_wrong_stream(result: Result, finding: Finding) -> Result:
    """A finding that does not block becomes a note, so that the case is still timed."""
    if result.status != "passed" or (result.code != Code.RIGHT and finding.status != "failed"):
        return result
    message = ". ".join(filter(None, (finding.message, finding.waiver)))
    if finding.status == "failed":
        return replace(result, status="failed", code=finding.code, message=message)
    noted = replace(result, code=finding.code, message=message)
    return noted.with_figures(waived_by=finding.waived_by)
