"""Reads what a CUDA call is given, without the bytes that mean nothing to the GPU."""

import ctypes
import functools
import hashlib
import re
import struct
from collections.abc import Sequence
from ctypes import c_size_t, c_uint
from pathlib import Path

from harness.platforms.c_types import CDim3

TENSOR_MAP_BYTES = 128
_ATTRIBUTE_BYTES, _VALUE_AT = 72, 8  # In cudaLaunchAttribute.
# The bytes that an attribute's value has of their union, by its number in cudaLaunchAttributeID.
_VALUE_BYTES = {0: 0, **dict.fromkeys((2, 3, 5, 6, 8, 10), 4), 4: 12, 11: 12}


class LaunchConfig(ctypes.Structure):
    """cudaLaunchConfig_t."""

    _fields_ = (
        *(("grid", CDim3), ("block", CDim3), ("shared", c_size_t), ("stream", c_size_t)),
        *(("attributes", c_size_t), ("attribute_count", c_uint)),
    )

    def read_attributes(self) -> list[tuple[int, bytes]]:
        found = []
        for number in range(self.attribute_count):
            content = ctypes.string_at(
                self.attributes + number * _ATTRIBUTE_BYTES, _ATTRIBUTE_BYTES
            )
            [kind] = struct.unpack_from("i", content)
            found.append((kind, content[_VALUE_AT:][: _VALUE_BYTES.get(kind)]))
        return found


def read_parameters(arguments: int, sizes: Sequence[int]) -> list[bytes]:
    pointers = (c_size_t * len(sizes)).from_address(arguments) if sizes else ()
    return [
        _without_leftovers(ctypes.string_at(*each)) for each in zip(pointers, sizes, strict=True)
    ]


def tensor_map(settings: Sequence[int], rank: int, arrays: Sequence[int]) -> bytes:
    """Returns bytes that differ whenever the driver's would.

    `arrays` has the addresses of the sizes, the strides, the box and the element strides.
    """
    lengths = 8 * rank, 8 * (rank - 1), 4 * rank, 4 * rank
    contents = [ctypes.string_at(*each) for each in zip(arrays, lengths, strict=True)]
    return hashlib.shake_128(repr((settings, contents)).encode()).digest(TENSOR_MAP_BYTES)


def _without_leftovers(parameter: bytes) -> bytes:
    """A struct's padding keeps what was on the stack: mostly the upper half of a host address.

    That differs in each process, so a mark takes its place. A real number that looks like one
    then still differs from other numbers. Any other leftover only makes equal launches differ.
    """
    cleaned = bytearray(parameter)
    for at in range(4, len(parameter) - 3, 8):
        if int.from_bytes(parameter[at : at + 4], "little") in _upper_halves():
            cleaned[at : at + 4] = b"host"
    return bytes(cleaned)


@functools.cache
def _upper_halves() -> set[int]:
    bounds = re.findall(r"(?m)^(\w+)-(\w+)", Path("/proc/self/maps").read_text())
    halves = {int(address, 16) >> 32 for pair in bounds for address in pair}
    return {half for half in halves if 0xFF < half < 0xFFFFFFFF}  # The others are usual numbers.
