"""Compares the CPU time that each side's entry point compiles for, and confirms any growth."""

import contextlib
from collections.abc import Callable, Iterator

from harness.codes import Code
from harness.results.checks import Side
from harness.results.costs import is_too_large, is_worth_a_note
from harness.results.figures import Cost
from harness.results.units import Unit
from harness.runtime.coordinator import Coordinator
from harness.runtime.prepared_case import PreparedCase
from harness.system.files import hash_value, write_atomically

_SIDES: tuple[Side, Side] = "base", "head"
_SHORTEST_KEPT = 1  # Seconds.
_MOST_CONFIRMATIONS = 3  # For one instance. Each starts two workers, and compiles in both.


class JitTimeReviewer:
    def __init__(self, coordinator: Coordinator, claim: Callable[[str], bool]) -> None:
        """`claim` returns True only the first time that any lane gives it a name."""
        self._coordinator, self._claim = coordinator, claim
        self._seconds = dict[Side, float]()

    @contextlib.contextmanager
    def watching(self, unit: Unit) -> Iterator[None]:
        """The block runs a case on both sides."""
        workers = {side: self._coordinator.contender(unit, side).worker for side in _SIDES}
        before = {side: worker.cpu_seconds for side, worker in workers.items()}
        yield
        self._seconds = {side: workers[side].cpu_seconds - before[side] for side in _SIDES}

    def costs(self, unit: Unit, case: str, prepared: PreparedCase) -> list[Cost]:
        """What was watched is only a hint: a cache or another lane may have served one side."""
        if not unit.in_project_build or unit.is_unchanged_from("base"):
            return []
        before, after = (self._longest(unit, side, case) for side in _SIDES)
        hint = Cost("JIT compile time", before, after)
        turns = range(_MOST_CONFIRMATIONS) if is_too_large(hint, unit.costs) else ["note"]
        is_due = is_worth_a_note(hint) or is_too_large(hint, unit.costs)
        if not is_due or not any(self._claim(f"{unit.label} jit {turn}") for turn in turns):
            return []
        base, head = (self._from_nothing(unit, side, prepared) for side in _SIDES)
        return [] if base is None or head is None else [Cost(hint.kind, base, head)]

    def _longest(self, unit: Unit, side: Side, case: str) -> float:
        """The time is kept beside the JIT's caches, or a rerun that they serve would pass."""
        file = self._coordinator.jit_folder(side) / f"seconds-{hash_value([unit.label, case])[:16]}"
        seconds = self._seconds[side]
        with contextlib.suppress(OSError, ValueError):
            seconds = max(seconds, float(file.read_text()))
        if seconds >= _SHORTEST_KEPT:
            write_atomically(file, str(seconds).encode())
        return seconds

    def _from_nothing(self, unit: Unit, side: Side, prepared: PreparedCase) -> float | None:
        """Returns how much longer the load and the first call take than the second call."""
        with self._coordinator.with_empty_jit(unit, side) as fresh:
            first, after_first = prepared.check_once(fresh), fresh.worker.cpu_seconds
            second = prepared.check_once(fresh)
            second_seconds = fresh.worker.cpu_seconds - after_first
        is_right = first.code == second.code == Code.RIGHT
        return max(after_first - second_seconds, 0) if is_right else None
