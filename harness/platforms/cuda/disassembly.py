"""Reads the cubins in a library: resources from their attributes, and instructions by nvdisasm."""

import functools
import re
import struct
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from elftools.elf.elffile import ELFFile
from elftools.elf.sections import Section
from msgspec.structs import replace

from harness.platforms.code import Access, DeviceKernel, Function, Instruction, Resources, describe
from harness.platforms.cuda.architectures import CUDA_TARGETS
from harness.platforms.toolchain import Disassembler, UnreadableError, output_of
from harness.system.files import hash_value
from harness.system.temporary import temporary_folder

# Attributes in .nv.info sections, as `cuobjdump -elf` shows them.
_MAX_THREADS, _STACK, _REGISTERS, _CUDA_VERSION, _ANNOTATIONS = 0x05, 0x12, 0x2F, 0x37, 0x55
_PARAMETER, _LARGE_PARAMETER, _CLUSTER = 0x17, 0x45, 0x3D
_HAS_PAYLOAD, _SPILL, _FIRST_TO_MARK_SPILLS = 4, 1, 130
_EMBEDDED = ".kh_cubin."
_DATA = ".nv.constant3", ".nv.global.init"  # `__constant__` and `__device__` variables.
_UNBOUNDED = 0xFFFFFFFF  # The stack of a kernel that recurses.

_SECTION = re.compile(r"^\s*\.section\s+\.text\.([^,\s]+)", re.MULTILINE)
_INSTRUCTION = re.compile(r"^\s+/\*([0-9a-f]+)\*/\s+(?:@\S+ +)?([A-Z][\w.]*)", re.MULTILINE)
_CALL = re.compile(r"\bCALL\S* .*`\(([^)]+)\)")
# The last instruction of a group names the scoreboard that its wait watches, such as gsb0.
_WGMMA = re.compile(r"\*/\s+(?:@\S+ +)?[A-Z]GMMA\.\S+ ([^;]*);")
_ACCESSES: dict[str, Access] = {
    **dict.fromkeys(("LDG", "LDGSTS", "LD"), "loads"),
    **dict.fromkeys(("STG", "ST"), "stores"),
    **dict.fromkeys(("LDS", "LDSM"), "shared loads"),
    **dict.fromkeys(("STS", "STSM"), "shared stores"),
}
_BITS = {"U8": 8, "S8": 8, "U16": 16, "S16": 16, "64": 64, "128": 128, "256": 256}
_MATRIX_BITS = {"2": 64, "4": 128}
_BULK: dict[str, Access] = {
    **dict.fromkeys(("UTMALDG", "UBLKCP.S.G"), "loads"),
    **dict.fromkeys(("UTMASTG", "UTMAREDG", "UBLKCP.G.S", "UBLKRED.G.S"), "stores"),
}


def read_kernels(library: Path, target: str, tools: Disassembler) -> list[DeviceKernel]:
    wanted = re.compile(rf"\.sm_{target.removeprefix('sm')}[a-z]?\.cubin$")
    cuobjdump = tools.program.with_name("cuobjdump")
    with temporary_folder() as scratch:
        try:
            output_of(cuobjdump, "-xelf", "all", library, cwd=scratch)
        except UnreadableError as error:  # The pattern matches cuobjdump's own messages.
            if not re.search("does not contain device code|No ELF file found", str(error)):
                raise
        cubins = sorted(path for path in scratch.iterdir() if wanted.search(path.name))
        kernels = [kernel for cubin in cubins for kernel in _read_cubin(cubin, target, tools)]
        for name, content in _embedded(library):
            (cubin := scratch / "embedded").write_bytes(content)
            kernels += (replace(each, file=name) for each in _read_cubin(cubin, target, tools))
    return kernels


def _embedded(library: Path) -> Iterator[tuple[str, bytes]]:
    """Yields the name and the content of each cubin that was compiled from Python."""
    with library.open("rb") as file:
        for section in ELFFile(file).iter_sections():
            if section.name.startswith(_EMBEDDED):
                yield section.name.removeprefix(_EMBEDDED), section.data()


def _read_cubin(path: Path, target: str, tools: Disassembler) -> Iterator[DeviceKernel]:
    with path.open("rb") as file:
        sections = {section.name: section for section in ELFFile(file).iter_sections()}
        # Only a kernel has a bank of parameters.
        symbols = [n.removeprefix(".nv.constant0.") for n in sections if ".nv.constant0." in n]
        if not symbols:
            return
        _, *parts = _SECTION.split(output_of(tools.program, "-c", "--no-dataflow", path))
        listings = dict(zip(parts[::2], parts[1::2], strict=True))
        functions = {
            name: Function(
                sections[f".text.{name}"].data(),
                [_classify(opcode) for _, opcode in _INSTRUCTION.findall(listing)],
                _CALL.findall(listing),
                ["gsb" in operands for operands in _WGMMA.findall(listing)],
            )
            for name, listing in listings.items()
        }
        names = [symbol.name for symbol in sections[".symtab"].iter_symbols()]  # type: ignore[attr-defined]
        common = _attributes(sections[".nv.info"])
        registers, stacks = (
            {names[index]: value for index, value in common[key]} for key in (_REGISTERS, _STACK)
        )
        for symbol in symbols:
            own = _attributes(sections[f".nv.info.{symbol}"])
            shared = sections.get(f".nv.shared.{symbol}")
            shared_bytes, stack = shared["sh_size"] if shared else 0, stacks.get(symbol, 0)
            threads = next((x * y * z for x, y, z in own[_MAX_THREADS]), None)
            resources = Resources(
                registers=registers[symbol],
                spill_bytes=_spill_bytes(listings[symbol], own),
                stack_bytes=0 if stack == _UNBOUNDED else stack,
                shared_bytes=shared_bytes,
                occupancy=CUDA_TARGETS[target].occupancy(registers[symbol], shared_bytes, threads),
            )
            names_of_data = *_DATA, f".nv.constant2.{symbol}"
            data = [sections[name].data() for name in names_of_data if name in sections]
            yield replace(
                describe(symbol, resources, functions),
                most_threads=threads,
                parameter_bytes=_parameter_bytes(own),
                data_sha256=hash_value([data, own[_CLUSTER], threads]),
            )


def _parameter_bytes(attributes: defaultdict[int, list[tuple[int, ...]]]) -> tuple[int, ...]:
    sizes = [(place, flags >> 18) for _, place, flags in attributes[_PARAMETER]]
    sizes += ((place, flags & 0xFFFF) for _, place, flags in attributes[_LARGE_PARAMETER])
    return tuple(size for _, size in sorted(sizes))


def _attributes(section: Section) -> defaultdict[int, list[tuple[int, ...]]]:
    """Returns the 32-bit words of each attribute that has a payload."""
    data, position, found = section.data(), 0, defaultdict(list)
    while position < len(data):
        form, key, size = struct.unpack_from("<BBH", data, position)
        position += 4
        if form == _HAS_PAYLOAD:
            found[key].append(struct.unpack_from(f"<{size // 4}I", data, position))
            position += size
    return found


def _spill_bytes(listing: str, attributes: defaultdict[int, list[tuple[int, ...]]]) -> int:
    """Counts ptxas's "spill stores". CUDA 12 does not mark them, so every stack store counts."""
    is_marked = any(version >= _FIRST_TO_MARK_SPILLS for version, *_ in attributes[_CUDA_VERSION])
    words = [word for entry in attributes[_ANNOTATIONS] for word in entry]
    spills = {at for kind, at in zip(words[::2], words[1::2], strict=False) if kind == _SPILL}
    return sum(
        _bits(opcode) // 8
        for offset, opcode in _INSTRUCTION.findall(listing)
        if opcode.partition(".")[0] == "STL" and (int(offset, 16) in spills or not is_marked)
    )


@functools.cache
def _classify(opcode: str) -> Instruction:
    stem = opcode.partition(".")[0]
    access = (_ACCESSES[stem], _bits(opcode)) if stem in _ACCESSES else None
    bulk = next((kind for start, kind in _BULK.items() if opcode.startswith(start)), None)
    return Instruction(stem, access, bulk, stem.endswith("MMA"))


def _bits(opcode: str) -> int:
    stem, *modifiers = opcode.split(".")
    table = _MATRIX_BITS if stem in ("LDSM", "STSM") else _BITS
    return next((table[word] for word in modifiers if word in table), 32)
