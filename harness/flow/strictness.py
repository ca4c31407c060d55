"""A change cannot loosen the tests of its own kernels."""

import math
from collections.abc import Sequence
from typing import TypeVar

from msgspec.structs import asdict, replace

from harness.ops import OPS
from harness.ops.takes import accepts
from harness.ops.tiers import TIERS, Testing
from harness.results.manifest import Unit
from harness.results.verdict import Note
from harness.system.text import some_of

T = TypeVar("T")


def held_to(
    base: Sequence[Unit], head: Sequence[Unit], accept: bool
) -> tuple[list[Unit], list[Note]]:
    """Head's units under the stricter side's terms, unless a maintainer accepts head's."""
    earlier, held, loosened = {(u.label, u.op): u for u in base}, [], dict[str, list[str]]()
    for unit in head:
        old = earlier.get((unit.label, unit.op))
        # A new instance may be a renamed one, so it gets no more than some instance had.
        peers = [old] if old else [other for other in base if other.op == unit.op]
        held.append(_with_excuses_of(peers, _with_cases_of(old, unit) if old else unit))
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
    return replace(head, takes=takes, testing=testing)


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


def _differences(asked: Unit, held: Unit) -> list[str]:
    """The keys of kernel.yaml that were overruled. Another tile is no looser, only tested too."""
    old, new = asdict(asked.testing), asdict(held.testing)
    keys = [key for key in Testing.__struct_fields__ if old[key] != new[key]]
    explained = {"earlier_tile", *["cases"] * ("known" in keys)}
    return [*["features"] * (asked.takes != held.takes), *(k for k in keys if k not in explained)]


def _both(one: Sequence[T], other: Sequence[T]) -> tuple[T, ...]:
    return tuple(dict.fromkeys((*one, *other)))
