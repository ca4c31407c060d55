"""Makes a copy of a library whose calls of the CUDA runtime go to other functions.

nvcc links the runtime into the library, so the loader cannot replace it. Instead, the copy has a
jump at the start of each of the runtime's functions.
"""

import itertools
import re
import struct
from collections.abc import Callable
from pathlib import Path

from elftools.elf.elffile import ELFFile

from harness.platforms.launches import CannotFollowError

_OF_THE_RUNTIME = re.compile(r"(__)?cuda[A-Z]\w*")
_OF_ANOTHER_LIBRARY = re.compile(r"_*(cu(da)?[A-Z]|cu(blas|dnn|sparse|fft|rand|solver)|nccl|nvrtc)")
_JUMPS = {
    "EM_X86_64": lambda to: b"\x49\xbb" + struct.pack("<Q", to) + b"\x41\xff\xe3",  # Through r11.
    "EM_AARCH64": lambda to: struct.pack("<IIQ", 0x58000050, 0xD61F0200, to),  # Through x16.
}


def redirected(library: Path, address_of: Callable[[str], int]) -> bytes:
    """`address_of` gives the function that replaces a name. Raises CannotFollowError."""
    content = bytearray(library.read_bytes())
    with library.open("rb") as file:
        elf = ELFFile(file)
        symbols = [s for table in elf.iter_sections("SHT_SYMTAB") for s in table.iter_symbols()]  # type: ignore[attr-defined]
        if not symbols:
            raise CannotFollowError("it has no symbol table")
        for symbol in symbols:
            if symbol["st_shndx"] == "SHN_UNDEF" and _OF_ANOTHER_LIBRARY.match(symbol.name):
                raise CannotFollowError(f"it needs {symbol.name.partition('@')[0]}")
        functions = [each for each in symbols if each["st_info"]["type"] == "STT_FUNC"]
        starts = sorted({each["st_value"] for each in functions})
        room = {start: end - start for start, end in itertools.pairwise(starts)}
        for each in (each for each in functions if _OF_THE_RUNTIME.fullmatch(each.name)):
            jump = _JUMPS[elf["e_machine"]](address_of(each.name))
            if room.get(each["st_value"], len(jump)) < len(jump):
                raise CannotFollowError(f"its {each.name} is too short to replace")
            offset = next(elf.address_offsets(each["st_value"]))
            content[offset : offset + len(jump)] = jump
    return bytes(content)
