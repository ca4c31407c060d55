"""What is read from a library, in the same terms for every vendor."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

Access = Literal["loads", "stores", "shared loads", "shared stores"]
Widths = dict[int, int]  # Maps an access width in bits to the number of such instructions.
ResourceWords = dict[str, tuple[str, str]]  # The vendor's name and unit for each of the Resources.


class Resources(Struct, frozen=True, omit_defaults=True):
    registers: int
    spill_bytes: int
    stack_bytes: int
    shared_bytes: int
    occupancy: int  # Warps per multiprocessor, or waves per SIMD.
    scalar_registers: int = 0
    scalar_spills: int = 0  # A count of registers. They spill to vector registers, not to memory.


class DeviceKernel(Struct, frozen=True):
    symbol: str
    resources: Resources
    code_bytes: int
    sha256: str
    accesses: dict[Access, Widths]
    bulk_copies: dict[Access, int]  # Copies of a whole tile by the copy engine (TMA).
    tensor_instructions: dict[str, int]
    opcodes: dict[str, int]
    wgmma: int = 0  # Hopper's asynchronous tensor-core instructions.
    wgmma_groups: int = 0  # They overlap only within a group, whose end is waited for.
    most_threads: int | None = None  # Its launch bound.
    parameter_bytes: tuple[int, ...] | None = None  # The size of each. None if unknown.
    data_sha256: str = ""  # Of what else it starts with: constants, variables and attributes.
    name: str = ""  # Demangled.
    file: str = ""  # Set if the library is made of several files.

    def is_identical_to(self, other: "DeviceKernel") -> bool:
        return (self.sha256, self.resources) == (other.sha256, other.resources)


class DeviceCode(Struct, frozen=True):
    kernels: list[DeviceKernel]
    imports: list[str]  # The host code's undefined symbols.


class Instruction(NamedTuple):
    opcode: str
    access: tuple[Access, int] | None = None  # The kind, and the width in bits.
    bulk: Access | None = None
    is_tensor: bool = False


class Function(NamedTuple):
    machine_code: bytes
    instructions: list[Instruction]
    calls: list[str]
    wgmma_ends_group: Sequence[bool] = ()  # One for each WGMMA instruction.


def describe(symbol: str, resources: Resources, functions: Mapping[str, Function]) -> DeviceKernel:
    """Includes the functions that the kernel calls, so that less inlining is not seen as a loss."""
    reached = [symbol]
    for name in reached:
        reached += (c for c in functions[name].calls if c in functions and c not in reached)
    machine_code = b"".join(functions[name].machine_code for name in reached)
    instructions = [each for name in reached for each in functions[name].instructions]
    ends_group = [each for name in reached for each in functions[name].wgmma_ends_group]
    accesses = dict[Access, Widths]()
    for (kind, bits), number in sorted(Counter(i.access for i in instructions if i.access).items()):
        accesses.setdefault(kind, {})[bits] = number
    return DeviceKernel(
        symbol=symbol,
        resources=resources,
        code_bytes=len(machine_code),
        sha256=hashlib.sha256(machine_code).hexdigest(),
        accesses=accesses,
        bulk_copies=dict(Counter(each.bulk for each in instructions if each.bulk)),
        tensor_instructions=_tally(each for each in instructions if each.is_tensor),
        opcodes=_tally(instructions),
        wgmma=len(ends_group),
        wgmma_groups=sum(ends_group),
    )


def _tally(instructions: Iterable[Instruction]) -> dict[str, int]:
    return dict(Counter(each.opcode for each in instructions))
