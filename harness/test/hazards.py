"""Decides which of the hazards that the emulator saw are faults, and which base has too.

Values are judged with the waves in lockstep, where most hazards do no harm. So a hazard that base
shares is one known finding, and the instance's cases still guard everything else.
"""

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from harness.codes import Code
from harness.ops.tiers import KnownBug
from harness.platforms.emulation import Hazard
from harness.results.checks import Result
from harness.results.figures import DeclaredBug, HazardId
from harness.results.known import AS_ON_BASE, WORSE
from harness.results.units import Unit
from harness.runtime.client import Implementation
from harness.runtime.outcome import Outcome

if TYPE_CHECKING:  # It imports torch, which only the lanes need.
    from harness.runtime.emulated_case import EmulatedCase

_VECTOR_BYTES = 16  # An overrun by one access is the same overrun, however wide the access is.
_NOUNS = {
    Code.RACE: "a race",
    Code.MISSING_WAIT: "a missing wait",
    Code.DIVERGENT_BARRIER: "a barrier that not all waves reach",
    Code.OUT_OF_BOUNDS: "an access outside its operands",
}


class Proven(NamedTuple):
    hazard: Hazard
    evidence: str  # What happens under the schedule that proves it. Empty if it needs no proof.

    def describe(self) -> str:
        return f"{_NOUNS[self.hazard.code]}: {self.hazard.message}{self.evidence}"


_Prove = Callable[[Hazard], Proven | None]


class HazardReview(NamedTuple):
    new: Proven | None = None
    base_has_less: bool = False  # Base has hazards like the new one, but not enough to excuse it.
    shared: Proven | None = None  # Base has it too, or kernel.yaml declares it.
    gone: Proven | None = None
    has_known: bool = False  # Also true if an earlier case has reported the shared hazard.
    suspect: Hazard | None = None  # Only head has it, and no schedule has shown any harm.


class _Allowance:
    """What base's proven hazards excuse on one case. Each is proven only when it is needed."""

    def __init__(self, on_head: Sequence[Hazard], on_base: Sequence[Hazard], prove: _Prove) -> None:
        self._on_base, self._prove = on_base, prove
        # If either side has no source lines, only the numbers of instructions can be compared.
        self._has_lines = all(each.has_lines for each in (*on_head, *on_base))
        self._proven, self._used = dict[str, list[Hazard]](), Counter[str]()

    def group(self, hazard: Hazard) -> str:
        return hazard.kind if self._has_lines else hazard.code

    def use(self, hazard: Hazard) -> None:
        self._used[self.group(hazard)] += self._size(hazard)

    def proven_like(self, hazard: Hazard) -> list[Hazard]:
        if (group := self.group(hazard)) not in self._proven:
            alike = (each for each in self._on_base if self.group(each) == group)
            self._proven[group] = [each for each in alike if self._prove(each)]
        return self._proven[group]

    def covers(self, hazard: Hazard) -> bool:
        """Whether base has as much of this hazard as head has used, and has it as badly."""
        proven = self.proven_like(hazard)
        is_as_bad = any(hazard.reach <= WORSE * max(each.reach, _VECTOR_BYTES) for each in proven)
        return is_as_bad and self._used[self.group(hazard)] <= sum(map(self._size, proven))

    def _size(self, hazard: Hazard) -> int:
        return 1 if self._has_lines else hazard.instructions


class HazardReviewer:
    """Remembers what it has found for each instance, so that a proof is not repeated."""

    def __init__(self) -> None:
        self._shared_places = defaultdict[str, set[str]](set)
        self._gone = defaultdict[str, set[str]](set)

    def review(
        self,
        unit: Unit,
        prepared: "EmulatedCase",
        head: Implementation,
        base: Implementation | None,
    ) -> HazardReview:
        """Call this once both sides have run the case. `base` is None if it could not."""
        on_head, on_base = prepared.hazards(head), prepared.hazards(base) if base else []
        prove_on_base = functools.partial(_prove, prepared, base)
        allowance = _Allowance(on_head, on_base, prove_on_base)
        groups_on_base = set(map(allowance.group, on_base))
        shared_places = self._shared_places[unit.label]
        known = [each for each in on_head if each.place in shared_places]
        for hazard in known:
            allowance.use(hazard)
        # Without a base, nothing tells a declared hazard from another of its code.
        declared = set() if base else {bug.code for bug in unit.testing.known}

        def order(hazard: Hazard) -> tuple[bool, bool, bool]:
            """What is surely new comes first, and then what is surely old, so that the right hazard
            is named. A missing wait comes before the race that it causes."""
            has_moved = all(each.place != hazard.place for each in on_base)
            return allowance.group(hazard) in groups_on_base, has_moved, hazard.code == Code.RACE

        shared = list[Proven]()
        for hazard in sorted((each for each in on_head if each not in known), key=order):
            if proven := _prove(prepared, head, hazard):
                allowance.use(hazard)
                if hazard.code not in declared and not allowance.covers(hazard):
                    return HazardReview(proven, base_has_less=bool(allowance.proven_like(hazard)))
                shared.append(proven)
        shared_places.update(each.hazard.place for each in shared)

        reported = {*map(allowance.group, on_head), *self._gone[unit.label]}
        lost = (each for each in on_base if allowance.group(each) not in reported)
        if gone := next(filter(None, map(prove_on_base, lost)), None):
            self._gone[unit.label] |= groups_on_base
        suspects = (each for each in on_head if allowance.group(each) not in groups_on_base)
        return HazardReview(
            shared=next(iter(shared), None),
            gone=gone,
            has_known=bool(known or shared),
            suspect=next((each for each in suspects if each.place not in shared_places), None),
        )


def _prove(prepared: "EmulatedCase", side: Implementation | None, hazard: Hazard) -> Proven | None:
    if not side or hazard.is_hint:
        return None
    for schedule in hazard.schedules:
        if effect := prepared.effect_of(side, schedule):
            return Proven(hazard, f". If {schedule.description}, the kernel {effect}")
    return None if hazard.schedules else Proven(hazard, "")


def with_hazards(result: Result, review: HazardReview, unit: Unit, values: Outcome) -> Result:
    """Revises the result that the values alone gave. `values` is head's outcome in lockstep."""
    if result.status in ("incomplete", "skipped"):
        return result
    if proven := review.new:
        also = f". In lockstep it {values.describe()}" if values.code != Code.RIGHT else ""
        on_base = "; base has less of this" if review.base_has_less else ""
        message = f"head has {proven.describe()}{also}{on_base}"
        failure = _about(proven, replace(result, status="failed", message=message))
        return failure if result.status == "passed" else failure.with_figures(hazard=None)
    if result.status == "failed" and (suspect := review.suspect):
        message = f"{result.message}. A possible cause: {suspect.message}"
        return replace(result, message=message, detail=suspect.detail)
    if result.status != "passed":
        return result
    if proven := review.shared:
        bug = _declared(unit, proven.hazard.code)
        message = f"head has {proven.describe()}{f': {bug.reason}' if bug else AS_ON_BASE}"
        known = bug and DeclaredBug(bug.case, bug.code, bug.reason, bug.covers)
        return _about(proven, replace(result, status="known", message=message)).with_figures(
            known=known
        )
    if proven := review.gone:
        noun = _NOUNS[proven.hazard.code]
        message = f"{noun} is gone. On base, {proven.hazard.message}{proven.evidence}"
        return replace(_about(proven, result), code=Code.HAZARD_GONE, message=message)
    return result


def _about(proven: Proven, result: Result) -> Result:
    hazard = proven.hazard
    identity = HazardId(hazard.kind, hazard.place)
    return replace(result, code=hazard.code, detail=hazard.detail).with_figures(hazard=identity)


def _declared(unit: Unit, code: Code) -> KnownBug | None:
    return next((bug for bug in unit.testing.known if bug.code == code), None)


def once_for_each_instance(results: Sequence[Result]) -> Iterator[Result]:
    """Each lane reports a hazard that is shared or gone. Keeps only the first of those reports."""
    about = [(each, each.check.where, each.figures.hazard) for each in results]
    on_head = {(where, h.kind) for each, where, h in about if h and each.code != Code.HAZARD_GONE}
    shared = {(where, hazard) for each, where, hazard in about if each.status == "known"}
    reported = set[tuple[str, str]]()
    for result, where, hazard in about:
        if not hazard:
            is_redundant = False
        elif result.status == "failed":  # Base may show the same hazard only in another case.
            is_redundant = (where, hazard) in shared
        elif result.code == Code.HAZARD_GONE and (where, hazard.kind) in on_head:
            is_redundant = True
        else:
            is_redundant = (where, hazard.kind) in reported
            reported.add((where, hazard.kind))
        yield _without_hazard(result) if is_redundant else result


def _without_hazard(result: Result) -> Result:
    right = Result.of(result.check, Code.RIGHT, "the values are right in lockstep")
    figures = replace(result.figures, hazard=None, known=None, smallest=UNSET)
    return replace(right, seconds=result.seconds, figures=figures)
