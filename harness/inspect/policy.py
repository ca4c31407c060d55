"""What a difference in the code means. Pure; docs/inspection.md states the rules in words."""

from collections.abc import Iterator, Mapping

from harness.config.inspection import Inspection
from harness.inspect.code import Access, DeviceKernel, Resources, Widths
from harness.inspect.symbols import Unresolved
from harness.results.findings import Finding
from harness.system.gpus import Platform
from harness.system.text import some_of

_VECTOR_BITS = 64
_STRONG_NARROWING = 4
_GLOBAL: tuple[Access, ...] = "stores", "loads"

# Each resource's name and unit, as the vendor has them.
_WORDS: dict[Platform, dict[str, tuple[str, str]]] = {
    "cuda": {
        "registers": ("registers", ""),
        "spill_bytes": ("spills", " bytes"),
        "stack_bytes": ("stack", " bytes"),
        "shared_bytes": ("shared memory", " bytes"),
        "occupancy": ("occupancy", " warps"),
    },
    "hip": {
        "registers": ("VGPRs", ""),
        "scalar_registers": ("SGPRs", ""),
        "spill_bytes": ("spills", " bytes"),
        "scalar_spills": ("spilled SGPRs", ""),
        "stack_bytes": ("scratch", " bytes"),
        "shared_bytes": ("LDS", " bytes"),
        "occupancy": ("occupancy", " waves"),
    },
}


def compare(
    base: DeviceKernel, head: DeviceKernel, name: str, limits: Inspection, platform: Platform
) -> Iterator[Finding]:
    for kind in (*_GLOBAL, "shared stores", "shared loads"):
        old, new = base.accesses.get(kind, {}), head.accesses.get(kind, {})
        if head.bulk_copies <= base.bulk_copies and (narrowed := _narrowing(old, new)):
            wide, narrow = narrowed
            counts = (
                f"{old[wide]:,} -> {new.get(wide, 0):,}",
                f"{old.get(narrow, 0):,} -> {new[narrow]:,}",
            )
            message = (
                f"{_width(wide)} {kind} became {_width(narrow)} {kind} in {name} "
                f"(wide {counts[0]}, narrow {counts[1]})"
            )
            is_strong = kind in _GLOBAL and wide >= _STRONG_NARROWING * narrow
            yield Finding("lost-vectorisation", message, is_strong, name, head.symbol)

    before, after = base.tensor_instructions, head.tensor_instructions
    if before and not after:
        message = f"{name} no longer uses the tensor cores (it had {_listed(before)})"
        yield Finding("lost-tensor-cores", message, True, name, head.symbol)
    elif before.keys() - after.keys():
        message = (
            f"{name} has other tensor-core instructions: {_listed(before)} -> {_listed(after)}"
        )
        yield Finding("lost-tensor-cores", message, False, name, head.symbol)

    yield from _resource_findings(base, head, name, limits, platform)


def changed_resources(base: Resources, head: Resources, platform: Platform) -> list[str]:
    return [
        f"{word} {getattr(base, key):,} -> {getattr(head, key):,}{unit}"
        for key, (word, unit) in _WORDS[platform].items()
        if getattr(base, key) != getattr(head, key)
    ]


def lost_tensor_cores(lost: Mapping[str, DeviceKernel], head: list[DeviceKernel]) -> list[Finding]:
    """For kernels that have no match."""
    users = [name for name, kernel in lost.items() if kernel.tensor_instructions]
    if not users or any(kernel.tensor_instructions for kernel in head):
        return []
    message = f"no kernel uses the tensor cores any more, as {some_of(users)} did"
    return [Finding("lost-tensor-cores", message, True)]


def new_unresolved(
    base: Unresolved | None, head: Unresolved, names: Mapping[str, str]
) -> list[Finding]:
    if not (new := sorted(head.symbols - (base.symbols if base else frozenset()))):
        return []
    message = f"nothing defines {some_of(names.get(symbol, symbol) for symbol in new)}"
    if head.absent_libraries:
        message += f", unless {some_of(head.absent_libraries)} does, which this machine lacks"
    return [Finding("unresolved-symbol", message, not head.absent_libraries)]


def _narrowing(old: Widths, new: Widths) -> tuple[int, int] | None:
    """The width that was lost, and the one that took its place.

    A wide access that merely goes, or one among many that is split, is no loss of vectorisation.
    """

    def moved(widths: Widths, among: range) -> int:
        return sum(bits * number for bits, number in widths.items() if bits in among)

    everything = range(1 << 16)
    for wide in sorted((bits for bits in old if bits >= _VECTOR_BITS), reverse=True):
        as_wide, narrower = everything[wide:], everything[:wide]
        lost = moved(old, as_wide) - moved(new, as_wide)
        gained = moved(new, narrower) - moved(old, narrower)
        # Narrow ones may be left in a loop, and then a few stand for many.
        is_replaced = 2 * gained >= lost or (gained > 0 and not moved(new, as_wide))
        if 2 * lost >= moved(old, everything) and is_replaced:
            growth = {bits: bits * (n - old.get(bits, 0)) for bits, n in new.items() if bits < wide}
            return wide, max(growth, key=growth.__getitem__)
    return None


def _resource_findings(
    base: DeviceKernel, head: DeviceKernel, name: str, limits: Inspection, platform: Platform
) -> Iterator[Finding]:
    old, new = base.resources, head.resources
    message = f"{name}: {', '.join(changed_resources(old, new, platform))}"
    growth = max(new.spill_bytes - old.spill_bytes, new.stack_bytes - old.stack_bytes)
    loss = (old.occupancy - new.occupancy) / max(old.occupancy, 1)
    beyond = []
    if limits.spill_growth is not None and growth > limits.spill_growth:
        beyond.append(("more-spills", f"spill_growth is {limits.spill_growth:,} bytes"))
    if limits.occupancy_loss is not None and loss > limits.occupancy_loss:
        beyond.append(("lower-occupancy", f"occupancy_loss is {limits.occupancy_loss:.0%}"))
    for code, limit in beyond:
        yield Finding(code, f"{message}, where {limit}", True, name, head.symbol)
    if not beyond and (growth > 0 or loss > 0):
        code = "more-spills" if growth > 0 else "lower-occupancy"
        yield Finding(code, message, False, name, head.symbol)


def _width(bits: int) -> str:
    return "byte" if bits == 8 else f"{bits}-bit"


def _listed(instructions: Mapping[str, int]) -> str:
    return some_of(f"{number:,} {opcode}" for opcode, number in instructions.items())
