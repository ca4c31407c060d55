"""The cases of each tier. A tier includes all the cases of the smaller tiers."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from harness.codes import Code
from harness.ops.case import Axes, Case, Scale
from harness.ops.rng import Rng
from harness.ops.takes import Takes, accepts, combinations, named

Tier = Literal["smoke", "pr", "nightly"]
TIERS: tuple[Tier, ...] = ("smoke", "pr", "nightly")

Extent = Annotated[int, Meta(ge=1, le=1024)]
Tolerance = Annotated[float, Meta(ge=1, le=1000)]


class KnownBug(Struct, frozen=True):
    case: str  # The smallest case that shows the bug.
    code: Code
    reason: str
    covers: str = ""  # The words that the id of any other case with this bug has.
    targets: tuple[str, ...] = ()  # Default: every target.

    def concerns(self, case_id: str) -> bool:
        return case_id == self.case or set(self.covers.split("-")) <= set(case_id.split("-"))

    @property
    def ends_worker(self) -> bool:
        return self.code in (Code.ERROR, Code.CRASH, Code.HANG)

    def runs_in(self, tier: Tier) -> bool:
        """Whether the tier runs the bug's case. Only nightly pays for restarting a worker."""
        return tier == "nightly" or not self.ends_worker


class Testing(Struct, frozen=True, omit_defaults=True):
    """What kernel.yaml says about testing an instance."""

    tier: Tier = "smoke"  # The smallest tier that tests the instance.
    tile: dict[str, Extent] = {}
    earlier_tile: dict[str, Extent] | None = None  # Base's `tile`, if the change edits it.
    multiple: dict[str, Extent] = {}
    tolerance: dict[str, Tolerance] = {}
    bitwise: tuple[str, ...] = ()
    cases: tuple[str, ...] = ()  # The ids of the custom cases.
    known: tuple[KnownBug, ...] = ()


class _Budget(Struct, frozen=True):
    tile: int  # The default for a kernel that gives no `tile`.
    work: int  # The most multiplications in one random case.
    rolls: int  # The number of random cases for one instance in the pr tier.
    memchecks: float  # The share of random cases with memcheck, which is slow on a GPU.
    repeats: float = 0.04  # The share of random cases that are launched many times.


_BUDGETS: dict[Scale, _Budget] = {
    "gpu": _Budget(64, 1 << 31, 560, 0),
    "cpu": _Budget(16, 1 << 21, 160, 0.3),
    "emulator": _Budget(64, 1 << 25, 180, 0, repeats=0),
}
_NIGHTLY_ROLLS = 3  # The nightly tier adds this many times the random cases of the pr tier.
_NIGHTLY_RACES, _NIGHTLY_MEMCHECKS = 16, 40
_REFILLED_EDGES = 4
_MAX_REJECTED = 50  # Attempts for each random case that is wanted.


def timed_cases(op: type[Case], takes: Takes, gpu_sized: bool) -> list[Case]:
    choices, features = combinations(op, takes), takes.get("features", ())
    cases = (case for choice in choices for case in op.timed(choice, features, gpu_sized))
    return [case for case in cases if not case.why_invalid()]


def rng_for(op: type[Case], takes: Takes, testing: Testing, seed: int, scale: Scale) -> Rng:
    usual_tile, usual_multiple = op.usual_tiling()
    tile = dict.fromkeys(op.tiled, _BUDGETS[scale].tile) | usual_tile | testing.tile
    multiple = dict.fromkeys(op.tiled, 1) | usual_multiple | testing.multiple
    first = next(combinations(op, takes))  # The salt makes instances differ in their shapes.
    salt = [value for name, value in first.items() if name in takes or name not in op.later_axes]
    return Rng(f"{seed} {salt}", tile, multiple, list(map(str, takes.get("features", ()))))


def generate(
    op: type[Case], takes: Takes, testing: Testing, tier: Tier, seed: int, scale: Scale
) -> list[Case]:
    """Returns a tier's cases. Small, fixed cases come first, so the first failure is simple."""
    choices, budget = list(combinations(op, takes)), _BUDGETS[scale]
    rng, gpu_sized = rng_for(op, takes, testing, seed, scale), scale == "gpu"

    def fits(case: Case) -> bool:
        return not case.why_invalid() and accepts(takes, case) and (gpu_sized or not case.graph)

    def rolled(count: int) -> list[Case]:
        attempts = itertools.islice(_roll(op, choices, rng, budget), count * _MAX_REJECTED)
        kept = (case for case in attempts if case.work <= budget.work and fits(case))
        return list(itertools.islice(kept, count))

    cases = [case for choice in choices for case in op.edges(choice)]
    if tier != "smoke":
        cases += [case for choice in choices[:4] for case in op.sweep(choice, rng)]
        cases += rolled(budget.rolls)
        for choice in choices[:1] + choices[1:][-1:]:
            cases += op.with_each_data(choice, rng)
            cases += (replace(case, is_refill=True) for case in _some_edges(op, choice, fits))
        cases += op.lengthy(choices[-1], rng, scale)
    if tier == "nightly":
        cases += rolled(_NIGHTLY_ROLLS * budget.rolls)
        if scale != "emulator":  # The emulator finds races and stray accesses in every case.
            cases += [replace(case, repeat=250) for case in rolled(_NIGHTLY_RACES)]
            cases += [replace(case, memcheck=True) for case in rolled(_NIGHTLY_MEMCHECKS)]
        cases += op.large(choices[-1], gpu_sized)
    cases = [replace(case, seed=seed) for case in cases if fits(case)]
    declared = {bug.case for bug in testing.known}
    cases = [case for case in cases if case.id not in declared]
    custom = *testing.cases, *(bug.case for bug in testing.known if bug.runs_in(tier))
    cases += [case for text in custom for case in named(op, takes, text) if fits(case)]
    if testing.earlier_tile is not None:
        earlier = replace(testing, tile=testing.earlier_tile, earlier_tile=None)
        cases += generate(op, takes, earlier, tier, seed, scale)
    return list(dict.fromkeys(cases + timed_cases(op, takes, gpu_sized)))


def _some_edges(op: type[Case], choice: Axes, fits: Callable[[Case], bool]) -> list[Case]:
    """A kernel may cache for only some shapes, such as those of decoding."""
    return list(filter(fits, op.edges(choice)))[:_REFILLED_EDGES]


def _roll(op: type[Case], choices: Sequence[Axes], rng: Rng, budget: _Budget) -> Iterator[Case]:
    def gap() -> int:
        """One gap in ten is unaligned. The kernel must refuse it or get it right."""
        if not rng.uses("strides", 0.2):
            return 0
        return rng.pick((1, 2, 4)) if rng.chance(0.1) else 16 * rng.between(1, 5)

    while True:
        yield replace(
            op.roll(rng.pick(choices), rng),
            pad=gap(),
            offset=gap(),
            repeat=25 if rng.chance(budget.repeats) else 2,
            graph=rng.uses("graphs", 0.06),
            memcheck=rng.chance(budget.memchecks),
        )
