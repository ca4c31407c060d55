"""Turns both sides' code into a result. Pure."""

import datetime
from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import asdict, replace

from harness.codes import Code
from harness.config.waivers import best_waiver
from harness.inspect import launch_rules, rules
from harness.inspect.dry_run import DryRun
from harness.inspect.matching import Match, match, repeated_names
from harness.inspect.reader import Unresolved
from harness.platforms.code import DeviceCode, DeviceKernel, ResourceWords
from harness.platforms.names import short_names
from harness.results.checks import Result, under_waiver, with_findings
from harness.results.costs import cost_findings, worst_of_each_kind
from harness.results.figures import ComparedKernel, Cost, Finding, KernelCode
from harness.results.units import Unit
from harness.system.text import count


class LibraryCode(NamedTuple):
    code: DeviceCode
    unresolved: Unresolved
    still_named: Collection[str] = ()  # Base's kernels that have lost only their machine code.
    calls: DryRun = {}


def classify_code(
    unit: Unit,
    base: LibraryCode | str,
    head: LibraryCode,
    symbols: Mapping[str, str],
    today: datetime.date,
) -> Result:
    """`base` is its code, or the reason for having none. `symbols` demangles head's imports."""
    old, words = None if isinstance(base, str) else base, unit.hardware.platform.resource_words
    matches = match(old.code.kernels if old else [], head.code.kernels)
    old_calls = old.calls if old else {}
    matches = [launch_rules.as_launched(each, old_calls, head.calls) for each in matches]
    kernels = [kernel for each in matches if (kernel := each.head or each.base)]
    repeated, names = repeated_names(kernels), short_names(kernel.name for kernel in kernels)
    names = [
        f"{n} of {k.file}" if k.name in repeated else n for n, k in zip(names, kernels, strict=True)
    ]
    named = dict(zip(names, matches, strict=True))
    base_count = len(old.code.kernels) if old else 0

    findings = rules.new_unresolved(old and old.unresolved, head.unresolved, symbols)
    findings += rules.examine(named, unit.inspection, words)
    if not head.code.kernels:
        message = f"no device kernel for {unit.target} was found in the library"
        if base_count:
            message += f", but base has {base_count:,}"
        findings.append(Finding(Code.NO_KERNELS, message, True))
    elif old:
        findings += rules.without_code(old.code.kernels, head.still_named, unit.target)
    by_symbol = {each.head.symbol: name for name, each in named.items() if each.head}
    findings += launch_rules.launch_findings(old_calls, head.calls, by_symbol)
    timed = [case.id for case in unit.timed_cases()]
    findings += launch_rules.rerouted(old_calls, head.calls, named, timed)
    findings = [_with_waiver(finding, unit, today) for finding in findings]
    before, after = (sum(k.code_bytes for k in each.code.kernels) for each in (old or head, head))
    costs = [Cost("device code size", before, after)] if base_count else []
    costs += worst_of_each_kind(launch_rules.memory_costs(old_calls, head.calls), unit.costs)
    findings += cost_findings(costs, unit.costs, "", today)
    new_imports = sorted(set(head.code.imports) - set(old.code.imports)) if old else []
    plain = Result.of(unit.inspect_check(), *_summary(matches)).with_figures(
        compiler=unit.libraries["head"].compiler,
        kernels=[_compared(name, each, words) for name, each in named.items()],
        new_symbols=[symbols.get(symbol, symbol) for symbol in new_imports],
        costs=costs,
        dry_cases=sum(call.code == Code.RAN for call in head.calls.values()) or None,
        not_followed=launch_rules.why_not_followed(old_calls, head.calls),
    )
    if not base_count:
        why = base if isinstance(base, str) else "no device kernel was found in base's library"
        plain = replace(plain, status="skipped", code=Code.NO_BASE, message=why)
    result = with_findings(plain, findings)
    if result.code == Code.NO_KERNELS and old and not base_count:  # Not the change's fault.
        return replace(result, status="incomplete")
    return result


def _summary(matches: list[Match]) -> tuple[Code, str]:
    states = [_state(each) for each in matches]
    if set(states) <= {"identical"}:
        return Code.SAME_CODE, f"identical machine code in {count(len(states), 'kernel')}"
    tally = (f"{states.count(state):,} {state}" for state in sorted(set(states)))
    return Code.CODE_CHANGED, f"{count(len(states), 'kernel')}: {', '.join(tally)}"


def _state(each: Match) -> Literal["identical", "changed", "added", "lost"]:
    if each.base and each.head:
        return "identical" if each.base.is_identical_to(each.head) else "changed"
    return "added" if each.head else "lost"


def _with_waiver(finding: Finding, unit: Unit, today: datetime.date) -> Finding:
    waivers = unit.inspection.waivers
    if not finding.blocks or all(waiver.code != finding.code for waiver in waivers):
        return finding
    if waiver := best_waiver(waivers, finding.code, finding.kernel, today):
        return under_waiver(finding, waiver, today)
    why_not = "No waiver's `kernel` pattern matches this kernel"
    return replace(finding, message=f"{finding.message}. {why_not}")


def _compared(name: str, pair: Match, words: ResourceWords) -> ComparedKernel:
    base, head, changes = pair.base, pair.head, []
    if base and head:
        changes = rules.changed_resources(base.resources, head.resources, words)
        if base.code_bytes != head.code_bytes:
            changes.append(f"code {base.code_bytes:,} -> {head.code_bytes:,} bytes")
    return ComparedKernel(name, _state(pair), changes, _stored(base), _stored(head))


def _stored(kernel: DeviceKernel | None) -> KernelCode | None:
    """Leaves out the demangled name, which can be a megabyte long."""
    if not kernel:
        return None
    return msgspec.convert(asdict(kernel) | asdict(kernel.resources), KernelCode)
