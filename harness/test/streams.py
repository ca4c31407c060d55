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
_ALWAYS = (
    "head does work that is not in order with the stream that it is given: it is right on an idle "
    "stream, and wrong on a stream that is still writing its inputs"
)
_SOMETIMES = (
    "head was wrong in some launches on a stream that was still writing its inputs. "
    "It may have a race, or leave work running on another stream"
)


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
        if not prepared.fails_on_busy_stream(head, _AT_FIRST):
            return None
        finding = _confirm(unit, prepared, head, base)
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


def _confirm(
    unit: Unit, prepared: PreparedCase, head: Implementation, base: Implementation | None
) -> Finding:
    if not all(prepared.fails_on_busy_stream(head, _TO_CONFIRM) for _ in range(_ON_HEAD)):
        return Finding(Code.WRONG_STREAM, _SOMETIMES, blocks=False)
    if base and any(prepared.fails_on_busy_stream(base, _TO_CONFIRM) for _ in range(_ON_BASE)):
        return Finding(Code.WRONG_STREAM, f"like base, {_ALWAYS}", blocks=False)
    finding = Finding(Code.WRONG_STREAM, _ALWAYS, blocks=True)
    # The test cannot tell which device kernel is at fault, so any of these waivers applies.
    if waivers := [each for each in unit.inspection.waivers if each.code == Code.WRONG_STREAM]:
        return under_waiver(finding, max(waivers, key=lambda each: each.expires), values.today())
    return finding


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
