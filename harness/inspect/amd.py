"""Reads the code objects in a library: resources from their notes, and instructions by objdump."""

import functools
import io
import itertools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
from elftools.elf.elffile import ELFFile

from harness.config.targets import Target
from harness.inspect.bundles import bundled_objects
from harness.inspect.code import (
    Access,
    DeviceKernel,
    Function,
    Instruction,
    Resources,
    describe,
)
from harness.inspect.occupancy import waves_per_simd
from harness.inspect.tools import Tools, output_of

_METADATA_NOTE = 32

_FUNCTION = re.compile(r"^([0-9a-f]{16}) <(.+)>:$", re.MULTILINE)
_INSTRUCTION = re.compile(r"^\t(\w+)(.*?) *// ([0-9A-F]+):((?: [0-9A-F]{8})+)", re.MULTILINE)
_MEMORY = re.compile(
    r"(?:global|buffer|flat)_(load|store)_(?:lds_)?[us]?(byte|short|dword)(?:x(\d))?"
)
_LDS = re.compile(r"ds_(read|write)(2)?(?:st64)?_[biu](\d+)")
_BITS = {"byte": 8, "short": 16, "dword": 32}
_ACCESSES: dict[str, Access] = {
    "load": "loads",
    "store": "stores",
    "read": "shared loads",
    "write": "shared stores",
}
_REPORTING = "__assert", "__ockl_", "__printf"  # Their accesses would drown a kernel's own.
_SCRATCH_BUFFER = "s[0:3]"  # gfx90a reaches scratch by buffer instructions, with this descriptor.


def read_kernels(library: Path, target: Target, tools: Tools, scratch: Path) -> list[DeviceKernel]:
    kernels = list[DeviceKernel]()
    for content in _code_objects(library, target):
        (path := scratch / "code.o").write_bytes(content)
        records = _metadata(content)
        listing = output_of(tools.disassembler, "-d", f"--mcpu={target.name}", path)
        stacks = {record[".name"]: record[".private_segment_fixed_size"] for record in records}
        functions = _functions(listing, stacks, target)
        kernels += (describe(each[".name"], _resources(each), functions) for each in records)
    return kernels


def _code_objects(library: Path, target: Target) -> Iterator[bytes]:
    with library.open("rb") as file:
        section = ELFFile(file).get_section_by_name(".hip_fatbin")
        data = section.data() if section else b""
    for name, content in bundled_objects(data):
        if name.partition(":")[0].endswith(target.name):
            yield content


def _metadata(content: bytes) -> list[dict[str, Any]]:
    sections = ELFFile(io.BytesIO(content)).iter_sections("SHT_NOTE")
    notes = (note for section in sections for note in section.iter_notes())  # type: ignore[attr-defined]
    found = (note["n_descdata"] for note in notes if note["n_type"] == _METADATA_NOTE)
    return [kernel for data in found for kernel in msgspec.msgpack.decode(data)["amdhsa.kernels"]]


def _resources(record: Mapping[str, Any]) -> Resources:
    vector, scalar = record[".vgpr_count"], record[".sgpr_count"]  # The first includes AGPRs.
    lds = record[".group_segment_fixed_size"]
    return Resources(
        registers=vector,
        spill_bytes=4 * record.get(".vgpr_spill_count", 0),
        stack_bytes=record[".private_segment_fixed_size"],
        shared_bytes=lds,
        occupancy=waves_per_simd(vector, scalar, lds, record[".max_flat_workgroup_size"]),
        scalar_registers=scalar,
        scalar_spills=record.get(".sgpr_spill_count", 0),
    )


def _functions(listing: str, stacks: Mapping[str, int], target: Target) -> dict[str, Function]:
    """`stacks` has the kernels. Any other function is handed its caller's scratch."""
    _, *parts = _FUNCTION.split(listing)
    names = {int(address, 16): name for address, name in zip(parts[::3], parts[1::3], strict=True)}
    functions = {}
    for name, body in zip(parts[1::3], parts[2::3], strict=True):
        lines = _INSTRUCTION.findall(body)
        while lines and lines[-1][0] in ("s_nop", "s_code_end"):  # Padding, up to the next one.
            lines.pop()
        calls = [names[address] for address in _addresses_taken(lines) if address in names]
        if not calls and "s_swappc_b64" in body:  # Through a pointer, so it could be any.
            calls = [other for other in names.values() if other not in stacks]
        buffers_scratch = target.name == "gfx90a" and stacks.get(name) != 0
        calls = [other for other in calls if not other.startswith(_REPORTING)]
        instructions = [
            Instruction(opcode)
            if buffers_scratch and _SCRATCH_BUFFER in rest
            else _classify(opcode)
            for opcode, rest, _, _ in lines
        ]
        machine_code = bytes.fromhex("".join(words for *_, words in lines))
        functions[name] = Function(machine_code, instructions, calls)
    return functions


def _addresses_taken(lines: list[tuple[str, str, str, str]]) -> Iterator[int]:
    """A call adds a 32-bit literal to the program counter."""
    for before, (opcode, _, address, words) in itertools.pairwise(lines):
        if (before[0], opcode) == ("s_getpc_b64", "s_add_u32"):
            yield int(address, 16) + int.from_bytes(bytes.fromhex(words[-8:]), signed=True)


@functools.cache
def _classify(opcode: str) -> Instruction:
    if match := _MEMORY.match(opcode):
        return Instruction(opcode, (_ACCESSES[match[1]], _BITS[match[2]] * int(match[3] or 1)))
    if match := _LDS.match(opcode):
        return Instruction(opcode, (_ACCESSES[match[1]], int(match[2] or 1) * int(match[3])))
    return Instruction(opcode, is_tensor=opcode.startswith(("v_mfma", "v_smfmac", "v_wmma")))
