"""A change cannot loosen the tests of its own kernels."""

from collections.abc import Sequence

from msgspec.structs import replace

from harness.ops import OPS
from harness.ops.tiers import TIERS
from harness.results.manifest import Unit
from harness.system import progress
from harness.system.text import some_of


def held_to(base: Sequence[Unit], head: Sequence[Unit]) -> list[Unit]:
    """Head's units, each with the stricter side's tier, tolerances, claims and known bugs."""
    earlier = {(unit.label, unit.op): unit for unit in base}
    held = [_stricter(unit, earlier.get((unit.label, unit.op), unit)) for unit in head]
    if loosened := some_of(old.label for old, new in zip(head, held, strict=True) if old != new):
        progress.say(
            f"warning: this change loosens the tier, tolerance, bitwise or known of {loosened}. "
            "Base's apply, unless a maintainer gives --accept-policy."
        )
    return held


def _stricter(head: Unit, base: Unit) -> Unit:
    new, old, usual = head.testing, base.testing, OPS[head.op].tolerance
    tolerance = {
        name: limit
        for name in OPS[head.op].outputs
        if (limit := old.tolerance.get(name, usual)) < new.tolerance.get(name, usual)
    }
    covered = {bug.covers for bug in old.known}
    testing = replace(
        new,
        tier=min(new.tier, old.tier, key=TIERS.index),
        tolerance=new.tolerance | tolerance,
        known=tuple(bug for bug in new.known if not bug.covers or bug.covers in covered),
        bitwise=tuple(dict.fromkeys(new.bitwise + old.bitwise)),
    )
    return replace(head, testing=testing)
