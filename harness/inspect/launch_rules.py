"""What a difference between two dry runs means. Pure."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from harness.codes import Code
from harness.inspect.dry_run import DryCall, DryRun
from harness.inspect.matching import Match
from harness.platforms.code import DeviceKernel
from harness.results.figures import Cost, Finding
from harness.system.text import count, some_of

_ENDINGS = {
    Code.REFUSED: "head refuses the case ({})",
    Code.ERROR: "head fails ({})",
    Code.CRASH: "head's host code crashes ({})",
}


def why_not_followed(base: DryRun, head: DryRun) -> str | None:
    for side, run in (("head", head), ("base", base)):
        for call in (call for call in run.values() if call.code == Code.NOT_FOLLOWED):
            return f"on {side} {call.message}"
    return None


def launch_findings(base: DryRun, head: DryRun, names: Mapping[str, str]) -> Iterator[Finding]:
    """Yields one finding for each kind of fault. `names` has head's kernels, by symbol."""
    found = defaultdict[tuple[Code, bool], list[tuple[str, str, str]]](list)
    on_base = _faults({}, base)
    for case, faults in _faults(base, head).items():
        for code, (text, symbol) in faults.items():
            old = on_base.get(case, {}).get(code)
            is_shared = old and bool(old[1]) == bool(symbol)  # A fill does not excuse a launch.
            is_unknown = base and not (case in base and _is_followed(base[case]))
            if not is_shared or code == Code.WRONG_STREAM:
                blocks = not (is_shared or is_unknown)
                found[code, blocks].append((case, text, names.get(symbol, "")))
    for (code, blocks), [(case, text, name), *others] in found.items():
        where = f"in {case}" + (f" and {count(len(others), 'more case')}" if others else "")
        message = f"{text.replace('{}', name) if name else text}, {where} of the dry run"
        yield Finding(code, message, blocks, kernel=name)


def _faults(base: DryRun, run: DryRun) -> dict[str, Mapping[Code, tuple[str, str]]]:
    """A bad ending counts only beside a call that ran, since the stand-in may be at fault."""
    faults = dict[str, Mapping[Code, tuple[str, str]]]()
    never_ran = all(call.code != Code.RAN for call in run.values())
    for case, call in run.items():
        old = base.get(case)
        is_new = old and old.code == Code.RAN and Code.BAD_LAUNCH not in old.requests.faults
        if call.requests.faults or call.code not in _ENDINGS:
            faults[case] = call.requests.faults
        elif call.requests.denied and (is_new or (never_ran and call.code != Code.REFUSED)):
            faults[case] = {Code.TOO_MUCH_SHARED: call.requests.denied}
        elif is_new:
            faults[case] = {call.code: (_ENDINGS[call.code].format(call.message), "")}
    return faults


def _is_followed(call: DryCall) -> bool:
    return call.code not in (Code.NOT_FOLLOWED, Code.UNTRACED)


def _in_both(base: DryRun, head: DryRun) -> Iterator[tuple[str, DryCall, DryCall]]:
    for case, call in head.items():
        if case in base and call.code == base[case].code == Code.RAN:
            yield case, base[case], call


def memory_costs(base: DryRun, head: DryRun) -> Iterator[Cost]:
    """What is allocated once counts for the whole run, since either side may do that earlier."""
    calls = [*base.values(), *head.values()]
    if base and all(_is_followed(call) and not call.requests.kept_bytes for call in calls):
        held = [
            max(call.requests.held_bytes for call in run.values()) for run in (base, head or base)
        ]
        if any(held):
            yield Cost("memory", held[0], held[1])
    for case, old, new in _in_both(base, head):
        before, after = (call.workspace + call.requests.peak_bytes for call in (old, new))
        if before or after:
            yield Cost("memory", before, after, case)
        if new.requests.kept_bytes:
            yield Cost("leaked memory", old.requests.kept_bytes, new.requests.kept_bytes, case)


def may_have_same_work(
    base: DryRun,
    head: DryRun,
    old: Sequence[DeviceKernel],
    new: Sequence[DeviceKernel],
    timed: Sequence[str],
) -> bool:
    """Whether some timed case launches only machine code that base has too."""
    known = {kernel.sha256 for kernel in old}
    unchanged = {kernel.symbol for kernel in new if kernel.sha256 in known}
    calls = (call for case, _, call in _in_both(base, head) if case in timed)
    return any({launch.symbol for launch in call.requests.launches} <= unchanged for call in calls)


def same_work(base: DryRun, head: DryRun) -> dict[str, int | None]:
    """Returns the timed cases in which the GPU does the same for both sides.

    Each has the number of multiprocessors that this holds for, or None if it holds for any.
    """
    return {
        case: old.requests.multiprocessors or new.requests.multiprocessors
        for case, old, new in _in_both(base, head)
        if new.requests.launches and new.work and old.work == new.work
    }


def rerouted(
    base: DryRun, head: DryRun, named: Mapping[str, Match], timed: Sequence[str]
) -> Iterator[Finding]:
    """Warns of the timed cases that now launch other kernels."""
    before = {pair.base.symbol: name for name, pair in named.items() if pair.base}
    after = {pair.head.symbol: name for name, pair in named.items() if pair.head}
    moved = defaultdict[tuple[str, str], list[str]](list)
    for case, old, new in (each for each in _in_both(base, head) if each[0] in timed):
        earlier = {before[launch.symbol] for launch in old.requests.launches}
        if earlier != (now := {after[launch.symbol] for launch in new.requests.launches}):
            moved[some_of(sorted(earlier - now)), some_of(sorted(now - earlier))].append(case)
    for (lost, gained), cases in moved.items():
        change = f"launches {gained}" + (f" in place of {lost}" if lost else " too")
        message = f"for {some_of(cases)}, head {change if gained else f'no longer launches {lost}'}"
        yield Finding(Code.OTHER_KERNEL, message, False)


def as_launched(pair: Match, base: DryRun, head: DryRun) -> Match:
    """Replaces the upper bound of a kernel's occupancy by the lowest that a launch has."""
    old, new = _as_launched(pair.base, base), _as_launched(pair.head, head)
    is_comparable = bool(old) == bool(pair.base) and bool(new) == bool(pair.head)
    return pair._replace(base=old, head=new) if is_comparable else pair


def _as_launched(kernel: DeviceKernel | None, run: DryRun) -> DeviceKernel | None:
    launches = (launch for call in run.values() for launch in call.requests.launches)
    found = [launch.occupancy for launch in launches if kernel and launch.symbol == kernel.symbol]
    if not kernel or not found:
        return None
    return replace(kernel, resources=replace(kernel.resources, occupancy=min(found)))
