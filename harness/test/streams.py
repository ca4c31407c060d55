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
from harness.runtime.prepared_case import PreparedCase

# How long the stream is kept busy, in seconds. The longer time leaves nothing to chance.
_AT_FIRST, _TO_CONFIRM = 0.003, 0.05
# Head must fail every time and base never, so that a race that both sides have cannot block.
_ON_HEAD, _ON_BASE = 4, 20
_FAULT = "does not keep its work on the stream that it is given"
_EVIDENCE = "it is right on an idle stream, but not on one that is still busy with its inputs"


class StreamReviewer:
    def __init__(self, claim: Callable[[str], bool]) -> None:
        """`claim` returns True only the first time that any lane gives it a name."""
        self._claim, self._seen, self._failed = claim, set[str](), set[str]()

    def review(
        self, unit: Unit, prepared: PreparedCase, head: Implementation, base: Implementation | None
    ) -> Finding | None:
        """Call it for a case that is right on head, and on base if there is one."""
        if unit.label in self._failed or not self._has_new_trait(unit, prepared):
            return None
        waits = _AT_FIRST, *[_TO_CONFIRM] * _ON_HEAD
        if not all(prepared.fails_on_busy_stream(head, seconds) for seconds in waits):
            return None
        finding = Finding(Code.WRONG_STREAM, f"head {_FAULT}: {_EVIDENCE}", blocks=True)
        if base and any(prepared.fails_on_busy_stream(base, _TO_CONFIRM) for _ in range(_ON_BASE)):
            finding = Finding(Code.WRONG_STREAM, f"like base, {finding.message}", blocks=False)
        elif waivers := [w for w in unit.inspection.waivers if w.code == Code.WRONG_STREAM]:
            # The test cannot tell which device kernel is at fault, so any of the waivers applies.
            finding = under_waiver(finding, max(waivers, key=lambda w: w.expires), values.today())
        if finding.status == "failed":
            self._failed.add(unit.label)
            return finding
        return finding if self._claim(f"{unit.label} stream {finding.status}") else None

    def _has_new_trait(self, unit: Unit, prepared: PreparedCase) -> bool:
        """The wait makes the check slow, so it is only for a case that may take a new path."""
        if not prepared.fits_on_busy_stream:
            return False
        new = {f"{unit.label} stream {trait}" for trait in _traits(prepared.case)} - self._seen
        self._seen |= new
        return sum(map(self._claim, new)) > 0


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
    return replace(result, code=finding.code, message=message)
