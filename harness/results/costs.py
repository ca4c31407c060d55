"""When the growth of a cost is worth a note, and when it blocks. Pure."""

import datetime
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from harness.codes import Code
from harness.config import values
from harness.config.costs import CostLimits
from harness.config.waivers import best_waiver
from harness.results.checks import Result, under_waiver
from harness.results.figures import Cost, CostKind, Finding
from harness.system.text import size

_KIB, _MIB, _GIB = 1 << 10, 1 << 20, 1 << 30
_NOTE_FROM = 1 / 4  # A share of the default limit and of the floor.


class _CostRule(NamedTuple):
    code: Code
    key: str  # The limit's, in CostLimits.
    floor: float  # The growth must also be larger than this.


_RULES: dict[CostKind, _CostRule] = {
    "memory": _CostRule(Code.MORE_MEMORY, "memory_growth", 8 * _MIB),
    "leaked memory": _CostRule(Code.LEAK, "", 0),
    "device code size": _CostRule(Code.MORE_CODE, "code_growth", 256 * _KIB),
    "compile time": _CostRule(Code.SLOW_COMPILE, "compile_growth", 10),
    "JIT compile time": _CostRule(Code.SLOW_COMPILE, "compile_growth", 10),
    "compiler memory": _CostRule(Code.SLOW_COMPILE, "compile_growth", 2 * _GIB),
}
_LEAK_GROWTH = 7  # A leak is head's alone if base leaks less than an eighth as much.


def is_too_large(cost: Cost, limits: CostLimits, part: float = 1) -> bool:
    rule = _RULES[cost.kind]
    share = getattr(limits, rule.key) * part if rule.key else _LEAK_GROWTH
    return cost.head - cost.base > max(cost.base * share, rule.floor * part)


def is_worth_a_note(cost: Cost) -> bool:
    return is_too_large(cost, CostLimits(), _NOTE_FROM)


def worst_of_each_kind(costs: Iterable[Cost], limits: CostLimits) -> list[Cost]:
    """A cost that blocks comes before one that is waived, and that before the largest growth."""

    def rank(cost: Cost) -> tuple[bool, bool, float, float]:
        findings = list(cost_findings([cost], limits, "", values.today()))
        blocks = any(each.status == "failed" for each in findings)
        return blocks, bool(findings), cost.head - cost.base, cost.head

    return list({cost.kind: cost for cost in sorted(costs, key=rank)}.values())


def amounts(cost: Cost) -> str:
    """Such as "12 s -> 40 s", or one amount if both read the same."""
    both = (f"{n:,.0f} s" if "time" in cost.kind else size(n) for n in (cost.base, cost.head))
    return " -> ".join(dict.fromkeys(both))


def cost_findings(
    costs: Iterable[Cost], limits: CostLimits, case: str, today: datetime.date
) -> Iterator[Finding]:
    for cost in (cost for cost in costs if is_too_large(cost, limits)):
        code, key, _ = _RULES[cost.kind]
        message = f"head leaks {size(cost.head)} with each call"
        if key:
            limit = f"costs.{key} is {getattr(limits, key):.0%}"
            message = f"{cost.kind} grew, {amounts(cost)}, where {limit}"
        message += f", in {cost.case} of the dry run" if cost.case else ""
        waiver = best_waiver(limits.waivers, code, cost.case or case, today)
        finding = Finding(code, message, True)
        yield under_waiver(finding, waiver, today) if waiver else finding


def with_costs(
    result: Result, costs: Sequence[Cost], limits: CostLimits, today: datetime.date
) -> Result:
    """For a build or a case. A waived cost leaves the result as it is, since it did pass."""
    findings = list(cost_findings(costs, limits, result.check.case or "", today))
    result = result.with_figures(costs=list(costs), findings=findings or None)
    blocking = next((each for each in findings if each.status == "failed"), None)
    if not blocking or result.status != "passed":
        return result
    return replace(result, status="failed", code=blocking.code, message=blocking.message)


def grown(results: Iterable[Result]) -> Iterator[str]:
    """Describes each instance's largest growth of each cost, unless another line reports it."""
    largest = dict[tuple[str, CostKind], tuple[float, str]]()
    for result in (each for each in results if each.status == "passed"):
        check, findings = result.check, result.figures.findings or ()
        for cost in result.figures.costs:
            waivers = [each.waiver for each in findings if each.code == _RULES[cost.kind].code]
            label = f"{check.label} {cost.case}".strip()
            if waivers or is_worth_a_note(cost):
                text = ". ".join([f"{label}: {cost.kind} grew, {amounts(cost)}", *waivers[:1]])
                place, found = (check.where, cost.kind), (cost.head - cost.base, text)
                largest[place] = max(largest.get(place, found), found)
    return (text for _, text in largest.values())


def in_all(results: Iterable[Result]) -> str:
    """Sums the code and the compile time of all instances. Of memory, takes the most."""
    costs = [cost for result in results for cost in result.figures.costs]
    parts = []
    for kind in _RULES:
        if found := [cost for cost in costs if cost.kind == kind]:
            combine = max if "memory" in kind else sum
            base, head = combine(each.base for each in found), combine(each.head for each in found)
            is_trifle = "compile" in kind and max(base, head) < _RULES[kind].floor * _NOTE_FROM
            parts += [] if is_trifle else [f"{kind} {amounts(Cost(kind, base, head))}"]
    return ", ".join(parts)
