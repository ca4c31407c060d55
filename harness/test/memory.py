"""Compares the memory that base and head take for a case, and confirms any growth."""

from collections import Counter
from collections.abc import Callable

from harness.codes import Code
from harness.config import values
from harness.config.waivers import best_waiver
from harness.results.costs import cost_findings, is_too_large, is_worth_a_note
from harness.results.figures import Cost
from harness.results.units import Unit
from harness.runtime.client import Implementation
from harness.runtime.launcher import Launcher
from harness.runtime.outcome import StoppedError

_MOST_LEAK_SEARCHES = 10  # For one instance. Each takes dozens of launches.


class MemoryReviewer:
    def __init__(self, restart_workers: Callable[[], None]) -> None:
        self._restart_workers = restart_workers
        self._searches, self._waived = Counter[str](), Counter[str]()

    def costs(
        self,
        unit: Unit,
        case: str,
        launcher: Launcher,
        base: Implementation,
        head: Implementation,
        with_leaks: bool,
    ) -> list[Cost]:
        """Call it after both sides have computed the case."""
        old, new = (launcher.memory[side.library] for side in (base, head))
        if unit.is_unchanged_from("base"):
            return _unless_zero(Cost("memory", new.most, new.most))
        try:
            if is_worth_a_note(Cost("memory", min(old.peak, new.peak), max(old.peak, new.peak))):
                seemed_large = is_too_large(Cost("memory", old.most, new.most), unit.costs)
                old, new = map(launcher.measure_peak, (base, head))
                if seemed_large and not is_too_large(
                    Cost("memory", old.most, new.most), unit.costs
                ):
                    self._restart_workers()  # Head may take the memory once, and then hold it.
                    old, new = map(launcher.measure_peak, (base, head))
            leaks = self._leaks(unit, case, launcher, base, head) if with_leaks else []
        except StoppedError:  # Then only the workspaces are certain.
            return _unless_zero(Cost("memory", old.workspace, new.workspace))
        return [*leaks, *_unless_zero(Cost("memory", old.most, new.most))]

    def _leaks(
        self,
        unit: Unit,
        case: str,
        launcher: Launcher,
        base: Implementation,
        head: Implementation,
    ) -> list[Cost]:
        # malloc's own cache can hide a small leak from one call, so a library's first case is
        # searched in any event.
        searches = self._searches[unit.label]
        is_first = not (searches or unit.in_project_build or unit.emulated)
        if searches >= _MOST_LEAK_SEARCHES or not (is_first or launcher.memory[head.library].kept):
            return []
        if best_waiver(unit.costs.waivers, Code.LEAK, case, values.today()):
            self._waived[unit.label] += 1  # Such cases must not use up the others' searches.
            if self._waived[unit.label] > _MOST_LEAK_SEARCHES:
                return []
        else:
            self._searches[unit.label] += 1
        if not (leaked := launcher.measure_growth(head, least=True)):
            return []
        cost = Cost(
            "leaked memory", min(launcher.measure_growth(base, least=False), leaked), leaked
        )
        findings = list(cost_findings([cost], unit.costs, case, values.today()))
        if any(each.status == "failed" for each in findings):
            self._searches[unit.label] = _MOST_LEAK_SEARCHES  # One is enough.
        return [cost]


def _unless_zero(cost: Cost) -> list[Cost]:
    return [cost] if cost.base or cost.head else []
