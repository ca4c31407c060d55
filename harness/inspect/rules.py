"""What a difference in the code means. Pure; docs/inspection.md states the rules in words."""

from collections.abc import Collection, Iterator, Mapping

from msgspec.structs import replace

from harness.codes import Code
from harness.config.inspection import Inspection
from harness.inspect.matching import Match
from harness.inspect.reader import Unresolved
from harness.inspect.widths import narrowings
from harness.platforms.code import DeviceKernel, Resources, ResourceWords
from harness.platforms.names import function_of, short_names
from harness.results.figures import Finding
from harness.system.text import count, some_of


def examine(
    named: Mapping[str, Match], limits: Inspection, words: ResourceWords
) -> Iterator[Finding]:
    """Yields the findings for a library. `named` has all of its kernels, by their short names."""
    for name, each in named.items():
        if not each.base or not each.head:
            continue
        [earlier] = short_names([each.base.name])
        label = name if name.startswith(earlier) else f"{name} (formerly {earlier})"
        for finding in compare(each.base, each.head, label, limits, words):
            if finding.blocks and (doubt := _doubt(finding.code, each, named.values())):
                finding = replace(finding, message=f"{finding.message}, {doubt}", blocks=False)
            yield replace(finding, kernel=name, symbol=each.head.symbol)
    yield from _of_library(named)


def compare(
    base: DeviceKernel, head: DeviceKernel, name: str, limits: Inspection, words: ResourceWords
) -> Iterator[Finding]:
    for kind, narrowed in narrowings(base, head).items():
        yield Finding(Code.LOST_VECTORISATION, narrowed.describe(kind, name), narrowed.is_strong)

    before, after = base.tensor_instructions, head.tensor_instructions
    if before and not after:
        message = f"{name} no longer uses the tensor cores (it had {_listed(before)})"
        yield Finding(Code.LOST_TENSOR_CORES, message, True)
    elif before.keys() - after.keys():
        change = f"{_listed(before)} -> {_listed(after)}"
        message = f"{name} uses different tensor-core instructions: {change}"
        yield Finding(Code.LOST_TENSOR_CORES, message, False)

    if base.wgmma_groups < base.wgmma and 1 < head.wgmma == head.wgmma_groups:
        now = f"waits for each of its {head.wgmma:,} WGMMA instructions"
        earlier = f"base ran {base.wgmma:,} in {count(base.wgmma_groups, 'group')}"
        message = f"{name} is serialised: it {now}, where {earlier}. `-Xptxas -v` gives the cause"
        yield Finding(Code.SERIALISED_WGMMA, message, True)

    yield from _of_resources(base.resources, head.resources, name, limits, words)


def _doubt(code: Code, pair: Match, library: Collection[Match]) -> str | None:
    """Returns a reason why this pair's finding may not be a real loss, or None."""
    assert pair.head
    if not pair.is_sure:
        return "but these may be two different kernels"
    if code == Code.LOST_TENSOR_CORES:
        before = sum(_tensor_count(each.base) for each in library)
        after = sum(_tensor_count(each.head) for each in library)
        has_moved = 2 * (before - after) < _tensor_count(pair.base)
        return "but another kernel gained tensor-core instructions" if has_moved else None
    # Reordered template arguments can swap two variants' names.
    function = function_of(pair.head.name)
    has_opposite = code == Code.LOST_VECTORISATION and any(
        narrowed.is_strong
        for base, head, _ in library
        if base and head and function_of(head.name) == function
        for narrowed in narrowings(head, base).values()
    )
    return "but another variant gained wide accesses" if has_opposite else None


def _tensor_count(kernel: DeviceKernel | None) -> int:
    return sum(kernel.tensor_instructions.values()) if kernel else 0


def changed_resources(base: Resources, head: Resources, words: ResourceWords) -> list[str]:
    return [
        f"{word} {getattr(base, key):,} -> {getattr(head, key):,}{unit}"
        for key, (word, unit) in words.items()
        if getattr(base, key) != getattr(head, key)
    ]


def _of_library(named: Mapping[str, Match]) -> Iterator[Finding]:
    """Yields the findings that concern the whole library, and no certain pair of kernels."""
    after = [each.head for each in named.values() if each.head]
    unsure = {name: each.base for name, each in named.items() if each.base and not each.is_sure}
    users = [name for name, kernel in unsure.items() if kernel.tensor_instructions]
    if after and users and not any(kernel.tensor_instructions for kernel in after):
        message = f"no kernel uses the tensor cores any more. On base, {some_of(users)} did"
        yield Finding(Code.LOST_TENSOR_CORES, message, True)
    if lost := [name for name, each in named.items() if not each.head]:
        yield Finding(Code.LOST_KERNEL, f"head no longer has {some_of(lost)}", False)


def without_code(
    base: Collection[DeviceKernel], symbols: Collection[str], target: str
) -> Iterator[Finding]:
    """`symbols` are those that head's host code still launches, with no code for the target."""
    for name in short_names(kernel.name for kernel in base if kernel.symbol in symbols):
        message = f"head still has {name}, but no longer has its machine code for {target}"
        yield Finding(Code.LOST_KERNEL, message, True, kernel=name)


def new_unresolved(
    base: Unresolved | None, head: Unresolved, names: Mapping[str, str]
) -> list[Finding]:
    if not (new := sorted(head.symbols - (base.symbols if base else frozenset()))):
        return []
    message = f"nothing defines {some_of(names.get(symbol, symbol) for symbol in new)}"
    if head.absent_libraries:
        message += f", unless {some_of(head.absent_libraries)} does (not found on this machine)"
    return [Finding(Code.UNRESOLVED_SYMBOL, message, not head.absent_libraries)]


def _of_resources(
    old: Resources, new: Resources, name: str, limits: Inspection, words: ResourceWords
) -> Iterator[Finding]:
    message = f"{name}: {', '.join(changed_resources(old, new, words))}"
    growth = max(new.spill_bytes - old.spill_bytes, new.stack_bytes - old.stack_bytes)
    loss = (old.occupancy - new.occupancy) / max(old.occupancy, 1)
    beyond = {}
    if limits.spill_growth is not None and growth > limits.spill_growth:
        beyond[Code.MORE_SPILLS] = f"{message}, where spill_growth is {limits.spill_growth:,} bytes"
    if limits.occupancy_loss is not None and loss > limits.occupancy_loss:
        subject = f"{name}: occupancy fell by {loss:.0%}" if beyond else message
        limit = f"occupancy_loss is {limits.occupancy_loss:.0%}"
        beyond[Code.LOWER_OCCUPANCY] = f"{subject}, where {limit}"
    yield from (Finding(code, text, True) for code, text in beyond.items())
    if not beyond and (growth > 0 or loss > 0):
        yield Finding(Code.MORE_SPILLS if growth > 0 else Code.LOWER_OCCUPANCY, message, False)


def _listed(instructions: Mapping[str, int]) -> str:
    return some_of(f"{number:,} {opcode}" for opcode, number in instructions.items())
