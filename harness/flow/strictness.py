"""A change cannot loosen the tests or the timing of its own kernels."""

import math
from collections.abc import Sequence
from typing import TypeVar

from msgspec.structs import asdict, replace

from harness.config.timing import Rule, Timing, Waiver
from harness.ops import OPS
from harness.ops.takes import accepts
from harness.ops.tiers import TIERS, Testing
from harness.results.manifest import Limits, Unit
from harness.results.verdict import Note
from harness.system.text import some_of

T = TypeVar("T")


def held_to(
    base: Sequence[Unit], head: Sequence[Unit], limits: Limits, accept: bool
) -> tuple[list[Unit], list[Note]]:
    """Head's units under the stricter side's terms, unless a maintainer accepts head's."""
    earlier, held, loosened = {(u.label, u.op): u for u in base}, [], dict[str, list[str]]()
    for unit in head:
        old = earlier.get((unit.label, unit.op))
        # A new instance may be a renamed one, so it gets no more than some instance had.
        peers = [old] if old else [other for other in base if other.op == unit.op]
        tested = _with_excuses_of(peers, _with_cases_of(old, unit) if old else unit)
        held.append(_with_limits_of(peers, tested, limits))
        for key in _differences(unit, held[-1]):
            loosened.setdefault(key, []).append(unit.label)
    outcome = (
        "as accepted" if accept else "but base's applies, unless a maintainer gives --accept-policy"
    )
    notes = [
        Note("policy-changed", f"{some_of(labels)}: this change loosens `{key}`, {outcome}")
        for key, labels in loosened.items()
    ]
    return list(head) if accept else held, notes


def _with_cases_of(base: Unit, head: Unit) -> Unit:
    new, old = head.testing, base.testing
    takes = head.takes
    if features := _both(takes.get("features", ()), base.takes.get("features", ())):
        takes = takes | {"features": features}
    kept = [text for text in old.cases if accepts(takes, base.case(text))]
    testing = replace(
        new,
        tier=min(new.tier, old.tier, key=TIERS.index),
        earlier_tile=old.tile if old.tile != new.tile else None,
        multiple={name: math.gcd(n, old.multiple.get(name, 1)) for name, n in new.multiple.items()},
        bitwise=_both(new.bitwise, old.bitwise),
        cases=_both(new.cases, kept),
    )
    timed = _both(head.timing.cases, [text for text in base.timing.cases if text in kept])
    return replace(head, takes=takes, testing=testing, timing=replace(head.timing, cases=timed))


def _with_excuses_of(peers: Sequence[Unit], head: Unit) -> Unit:
    new, usual = head.testing, OPS[head.op].tolerance

    def most(name: str) -> float:
        return max((peer.testing.tolerance.get(name, usual) for peer in peers), default=usual)

    outputs = OPS[head.op].outputs
    tighter = {name: most(name) for name in outputs if most(name) < new.tolerance.get(name, usual)}
    declared = {(bug.case, bug.code, bug.covers) for peer in peers for bug in peer.testing.known}
    known = tuple(bug for bug in new.known if (bug.case, bug.code, bug.covers) in declared)
    # The case of a new entry is run like any other, and is known only if base fails it too.
    cases = _both(new.cases, [bug.case for bug in new.known if bug not in known])
    return replace(
        head, testing=replace(new, tolerance=new.tolerance | tighter, known=known, cases=cases)
    )


def _with_limits_of(peers: Sequence[Unit], head: Unit, limits: Limits) -> Unit:
    new, usual, rules = head.timing, limits.bounds(head.on_gpu), list[Rule]()
    before = [peer.timing for peer in peers] or [Timing()]
    for case in head.timed_cases() if any(each.limits for each in (new, *before)) else ():
        allowed = [timing.bounds_of(case.id, usual) for timing in before]
        most = {name: max(bounds[name] for bounds in allowed) for name in usual}
        asked = new.bounds_of(case.id, usual)
        if tighter := {name: most[name] for name in usual if most[name] < asked[name]}:
            rules.append(Rule(case.id, tighter))
    granted = [waiver for timing in before for waiver in timing.waivers]
    waivers = tuple(w for w in new.waivers if any(_is_within(w, old) for old in granted))
    # What base grants still holds, if the change only asks for more of it.
    asked_for = {(waiver.case, waiver.code) for waiver in new.waivers if waiver not in waivers}
    waivers += tuple(old for old in granted if (old.case, old.code) in asked_for)
    return replace(head, timing=replace(new, limits=(*new.limits, *rules), waivers=waivers))


def _is_within(new: Waiver, old: Waiver) -> bool:
    is_same_kind = new.code == old.code and old.case in (new.case, "*")
    return is_same_kind and new.up_to <= old.up_to and new.expires <= old.expires


def _differences(asked: Unit, held: Unit) -> list[str]:
    """The keys of kernel.yaml that were overruled. Another tile is no looser, only tested too."""
    old, new = asdict(asked.testing), asdict(held.testing)
    keys = [key for key in Testing.__struct_fields__ if old[key] != new[key]]
    explained = {"earlier_tile", *["cases"] * ("known" in keys)}
    keys = [*["features"] * (asked.takes != held.takes), *(k for k in keys if k not in explained)]
    old, new = asdict(asked.timing), asdict(held.timing)
    return keys + [f"timing.{key}" for key in old if old[key] != new[key]]


def _both(one: Sequence[T], other: Sequence[T]) -> tuple[T, ...]:
    return tuple(dict.fromkeys((*one, *other)))
