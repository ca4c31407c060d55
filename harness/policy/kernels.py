"""Guards for a unit's keys. Each `keep_*` returns the unit, no looser in that key than base."""

import contextlib
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from harness.config.costs import CostLimits
from harness.config.waivers import Waiver
from harness.ops.takes import accepts
from harness.ops.tiers import TIERS
from harness.results.manifest import Limits
from harness.results.units import Unit

T = TypeVar("T")


class Precedent(NamedTuple):
    """What base says about one of head's units."""

    same: Unit | None  # Base's version of the unit.
    # [same], or else all of base's units of the same op. A new instance may be a renamed instance,
    # so it may be no looser than the loosest of these.
    peers: Sequence[Unit]
    limits: Limits


def keep_features(base: Precedent, unit: Unit) -> Unit:
    features = base.same.takes.get("features") if base.same else None
    if not features:
        return unit
    kept = union(unit.takes.get("features", ()), features)
    return replace(unit, takes=unit.takes | {"features": kept})


def keep_timed_cases(base: Precedent, unit: Unit) -> Unit:
    if not base.same:
        return unit
    return with_timed_cases(unit, _still_taken(base.same.timing.cases, base.same, unit))


def keep_cases(base: Precedent, unit: Unit) -> Unit:
    kept = _still_taken(base.same.testing.cases, base.same, unit) if base.same else []
    return _with_testing(unit, cases=union(unit.testing.cases, kept))


def keep_tier(base: Precedent, unit: Unit) -> Unit:
    tiers = unit.testing.tier, (base.same or unit).testing.tier
    return _with_testing(unit, tier=min(tiers, key=TIERS.index))


def keep_tile(base: Precedent, unit: Unit) -> Unit:
    tile = (base.same or unit).testing.tile
    return unit if tile == unit.testing.tile else _with_testing(unit, earlier_tile=tile)


def keep_multiple(base: Precedent, unit: Unit) -> Unit:
    old, new = (base.same or unit).testing.multiple, unit.testing.multiple
    return _with_testing(unit, multiple={k: math.gcd(n, old.get(k, 1)) for k, n in new.items()})


def keep_bitwise(base: Precedent, unit: Unit) -> Unit:
    old = (base.same or unit).testing.bitwise
    return _with_testing(unit, bitwise=union(unit.testing.bitwise, old))


def keep_tolerance(base: Precedent, unit: Unit) -> Unit:
    if not unit.is_kernel:
        return unit
    usual, tolerance = unit.case_type.tolerance, dict(unit.testing.tolerance)
    for name in unit.case_type.outputs:
        most = max((peer.testing.tolerance.get(name, usual) for peer in base.peers), default=usual)
        if most < tolerance.get(name, usual):
            tolerance[name] = most
    return _with_testing(unit, tolerance=tolerance)


def keep_known(base: Precedent, unit: Unit) -> Unit:
    """A newly declared bug becomes an ordinary case, which is known only if base fails it too."""
    declared = {(bug.case, bug.code, bug.covers) for p in base.peers for bug in p.testing.known}
    known = tuple(b for b in unit.testing.known if (b.case, b.code, b.covers) in declared)
    new_cases = [bug.case for bug in unit.testing.known if bug not in known]
    return _with_testing(unit, known=known, cases=union(unit.testing.cases, new_cases))


def mark_added_cases(base: Precedent, unit: Unit) -> Unit:
    """A timed case that the change adds must not override what inspection finds."""
    if not unit.timing.cases:
        return unit
    timed = {case.id for peer in base.peers for case in peer.timed_cases()}
    return _with_timing(unit, added=tuple(case for case in unit.timing.cases if case not in timed))


def keep_timing_limits(base: Precedent, unit: Unit) -> Unit:
    given = tuple(peer.timing.limits for peer in base.peers) or ((),)
    return unit if unit.timing.limits in given else _with_timing(unit, earlier_limits=given)


def looser_bounds(base: Precedent, proposed: Unit, held: Unit) -> Iterator[str]:
    usual = base.limits.bounds(held.hardware)
    for case in held.timed_cases():
        wanted, allowed = (unit.timing.bounds_of(case.id, usual) for unit in (proposed, held))
        yield from (f"timing.{name}" for name in usual if wanted[name] != allowed[name])


def keep_limit(key: str, base: Precedent, unit: Unit) -> Unit:
    """`key` is one of inspection's limits. Its value None means that there is no limit."""
    given, asked = [getattr(p.inspection, key) for p in base.peers], getattr(unit.inspection, key)
    if not given or None in given or (asked is not None and asked <= max(given)):
        return unit
    return replace(unit, inspection=replace(unit.inspection, **{key: max(given)}))


def keep_cost_limit(key: str, base: Precedent, unit: Unit) -> Unit:
    most = max((getattr(p.costs, key) for p in base.peers), default=getattr(CostLimits(), key))
    return replace(unit, costs=replace(unit.costs, **{key: min(most, getattr(unit.costs, key))}))


def keep_cost_waivers(base: Precedent, unit: Unit) -> Unit:
    old = [waiver for peer in base.peers for waiver in peer.costs.waivers]
    return replace(unit, costs=replace(unit.costs, waivers=_within(old, unit.costs.waivers)))


def keep_timing_waivers(base: Precedent, unit: Unit) -> Unit:
    old = [waiver for peer in base.peers for waiver in peer.timing.waivers]
    return _with_timing(unit, waivers=_within(old, unit.timing.waivers))


def keep_inspection_waivers(base: Precedent, unit: Unit) -> Unit:
    old = [waiver for peer in base.peers for waiver in peer.inspection.waivers]
    waivers = _within(old, unit.inspection.waivers)
    return replace(unit, inspection=replace(unit.inspection, waivers=waivers))


def keep_emulation_waivers(base: Precedent, unit: Unit) -> Unit:
    old = [waiver for peer in base.peers for waiver in peer.emulation_waivers]
    return replace(unit, emulation_waivers=_within(old, unit.emulation_waivers))


def keep_suite_waivers(base: Precedent, unit: Unit) -> Unit:
    old = [waiver for peer in base.peers for waiver in peer.waivers]
    return replace(unit, waivers=common(old, unit.waivers))


def with_timed_cases(unit: Unit, cases: Sequence[str]) -> Unit:
    tested = _with_testing(unit, cases=union(unit.testing.cases, cases))
    return _with_timing(tested, cases=union(unit.timing.cases, cases))


def union(first: Sequence[T], second: Sequence[T]) -> tuple[T, ...]:
    return *first, *(item for item in dict.fromkeys(second) if item not in first)


def common(base: Sequence[T], head: Sequence[T]) -> tuple[T, ...]:
    return tuple(filter(set(base).__contains__, head))


def _within(base: Sequence[Waiver], head: Sequence[Waiver]) -> tuple[Waiver, ...]:
    """Returns head's waivers that base's include. If head widens a waiver, base's version stays."""
    kept = [new for new in head if any(_includes(old, new) for old in base)]
    refused = [new for new in head if new not in kept]
    widened = [old for old in base if any(_is_version_of(old, new) for new in refused)]
    return union(kept, widened)


def _includes(old: Waiver, new: Waiver) -> bool:
    # A timing waiver's subject can be some words of an id, and then it stands for many cases.
    names_one = not new.up_to and not set(new.subject) & set("*?[")
    is_same = old.subject == new.subject and old.is_id <= new.is_id
    is_wider = old.subject == "*" or is_same or (names_one and old.covers(new.code, new.subject))
    allows_as_much = old.up_to >= new.up_to and old.expires >= new.expires
    return is_wider and old.code == new.code and allows_as_much


def _is_version_of(old: Waiver, new: Waiver) -> bool:
    """Only timing waivers have `up_to`, and they are told apart by their cases."""
    return old.code == new.code and (not new.up_to or old.subject == new.subject)


def _still_taken(cases: Iterable[str], base: Unit, head: Unit) -> list[str]:
    kept = []
    for text in cases:
        with contextlib.suppress(ValueError):  # A custom op may have lost a parameter.
            if accepts(head.takes, base.case(text)) and head.case(text):
                kept.append(text)
    return kept


def _with_testing(unit: Unit, **keys: object) -> Unit:
    return replace(unit, testing=replace(unit.testing, **keys))


def _with_timing(unit: Unit, **keys: object) -> Unit:
    return replace(unit, timing=replace(unit.timing, **keys))
