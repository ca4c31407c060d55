"""How much of a kernel fits on a GPU at once, as far as its code tells. Pure.

Shared memory that is asked for at the launch is not in the code, so these are upper bounds.
"""

import math
from typing import NamedTuple

from harness.config.targets import Target
from harness.system.sizes import round_up


class _Multiprocessor(NamedTuple):
    warps: int
    blocks: int
    shared_kib: int


_MULTIPROCESSORS = {
    "sm80": _Multiprocessor(64, 32, 164),
    "sm86": _Multiprocessor(48, 16, 100),
    "sm89": _Multiprocessor(48, 24, 100),
    "sm90": _Multiprocessor(64, 32, 228),
    "sm100": _Multiprocessor(64, 32, 228),
    "sm120": _Multiprocessor(48, 24, 100),
}
_RESERVED_SHARED = 1024  # For each block. From sm90 on, a kernel that has any counts this in.


def warps_per_multiprocessor(
    target: Target, registers: int, shared_bytes: int, threads: int | None
) -> int:
    """Without the kernel's launch bound, registers alone decide."""
    limits = _MULTIPROCESSORS[target.name]
    per_quarter = 16384 // round_up(32 * max(registers, 1), 256)
    warps = min(limits.warps, 4 * per_quarter)
    if not threads:
        return warps
    shared = (
        max(shared_bytes, _RESERVED_SHARED) if target.exact else shared_bytes + _RESERVED_SHARED
    )
    per_block = math.ceil(threads / 32)
    by_shared = 1024 * limits.shared_kib // round_up(shared, 128)
    return per_block * min(warps // per_block, limits.blocks, by_shared)


def waves_per_simd(vector: int, scalar: int, lds_bytes: int, threads: int) -> int:
    """On gfx90a and gfx942, whose compute units have four SIMDs and 64 KiB of LDS."""
    waves = min(8 if scalar <= 100 else 7, 512 // round_up(max(vector, 1), 8))
    if not lds_bytes:
        return waves
    per_group = math.ceil(threads / 64)
    groups = min(65536 // lds_bytes, 32 // per_group)
    return min(waves, math.ceil(groups * per_group / 4))
