"""Compares the CPU time that each side's entry point compiles for, and confirms any growth.

The figures are kept beside the JIT's caches, or a rerun that those caches serve would pass.
"""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from harness.codes import Code
from harness.results.checks import Side
from harness.results.costs import is_too_large, is_worth_a_note
from harness.results.figures import Cost
from harness.results.units import Unit
from harness.runtime.prepared_case import PreparedCase
from harness.runtime.worker_pool import WorkerPool
from harness.system.files import hash_value, write_atomically

_SIDES: tuple[Side, Side] = "base", "head"
_SHORTEST_KEPT = 1  # Seconds.
_MOST_CONFIRMATIONS = 3  # For one instance. Each starts two workers, and compiles in both.


class JitTimeReviewer:
    def __init__(self, pool: WorkerPool, claim: Callable[[str], bool]) -> None:
        """`claim` returns True only the first time that any lane gives it a name."""
        self._pool, self._claim = pool, claim
        self._hints = dict[str, Cost]()  # Each instance's largest growth that is not confirmed yet.

    @contextlib.contextmanager
    def watching(self, unit: Unit, case: str) -> Iterator[None]:
        """The block runs the case on both sides."""
        workers = {side: self._pool.contender(unit, side).worker for side in _SIDES}
        before = {side: worker.cpu_seconds for side, worker in workers.items()}
        yield
        if _is_compared(unit):
            spent = {side: workers[side].cpu_seconds - before[side] for side in _SIDES}
            base, head = (self._longest(unit, side, case, spent[side]) for side in _SIDES)
            hint = Cost("JIT compile time", base, head)
            self._hints[unit.label] = max(hint, self._hints.get(unit.label, hint), key=_growth)

    def costs(self, unit: Unit, prepared: PreparedCase) -> list[Cost]:
        """Call it for a case that both sides get right."""
        if not _is_compared(unit):
            return []
        base, earlier = unit.libraries["base"], list[Cost]()
        file = self._file("head", "confirmed", unit.label, base.sha256, base.glue_sha256)
        with contextlib.suppress(OSError, msgspec.DecodeError):
            earlier.append(msgspec.json.decode(file.read_bytes(), type=Cost))
        # Any case may have filled the caches, so the first one reports what earlier runs found.
        found = earlier[:] if self._claim(f"{unit.label} jit") else []
        if confirmed := self._confirm(unit, prepared):
            write_atomically(file, msgspec.json.encode(max([confirmed, *earlier], key=_growth)))
            found.append(confirmed)
        return sorted(found, key=_growth)[-1:]

    def _confirm(self, unit: Unit, prepared: PreparedCase) -> Cost | None:
        """What was watched is only a hint: a cache or another lane may have served one side."""
        hint = self._hints.pop(unit.label)
        is_large = is_too_large(hint, unit.costs)
        turns = range(_MOST_CONFIRMATIONS) if is_large else ["note"] * is_worth_a_note(hint)
        if not any(self._claim(f"{unit.label} jit {turn}") for turn in turns):
            return None
        base, head = (self._from_nothing(unit, side, prepared) for side in _SIDES)
        return None if base is None or head is None else Cost(hint.kind, base, head)

    def _longest(self, unit: Unit, side: Side, case: str, seconds: float) -> float:
        file = self._file(side, "seconds", unit.label, case)
        with contextlib.suppress(OSError, ValueError):
            seconds = max(seconds, float(file.read_text()))
        if seconds >= _SHORTEST_KEPT:
            write_atomically(file, str(seconds).encode())
        return seconds

    def _file(self, side: Side, what: str, *subject: str) -> Path:
        return self._pool.jit_folder(side) / f"{what}-{hash_value(subject)[:16]}"

    def _from_nothing(self, unit: Unit, side: Side, prepared: PreparedCase) -> float | None:
        """Returns how much longer the load and the first call take than the second call."""
        with self._pool.with_empty_jit(unit, side) as fresh:
            first, after_first = prepared.check_once(fresh), fresh.worker.cpu_seconds
            second = prepared.check_once(fresh)
            second_seconds = fresh.worker.cpu_seconds - after_first
        is_right = first.code == second.code == Code.RIGHT
        return max(after_first - second_seconds, 0) if is_right else None


def _is_compared(unit: Unit) -> bool:
    return unit.in_project_build and "base" in unit.libraries and not unit.is_unchanged_from("base")


def _growth(cost: Cost) -> float:
    return cost.head - cost.base
