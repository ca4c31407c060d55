"""NVIDIA's architectures. Each line of the table is a target."""

import math
from typing import NamedTuple

from harness.system.capacity import round_up


class CudaArchitecture(NamedTuple):
    capability: tuple[int, int]
    # The most warps, blocks and shared memory that one multiprocessor can hold.
    warps: int
    blocks: int
    shared_kib: int
    tensor_flops: int  # Dense 16-bit operations of one multiprocessor in one cycle.
    multiprocessors: int  # Of the target's most common GPU, which the dry run stands in for.
    # nvcc's "a" suffix unlocks instructions such as WGMMA, and ties the code to one capability.
    suffix: str = ""

    @property
    def number(self) -> str:
        """As nvcc and CMake write it, such as 90a."""
        return "{}{}".format(*self.capability) + self.suffix

    def runs_on(self, capability: tuple[int, int]) -> bool:
        if self.suffix:
            return capability == self.capability
        return capability[0] == self.capability[0] and capability >= self.capability

    def occupancy(
        self, registers: int, shared_bytes: int, threads: int | None, dynamic: int = 0
    ) -> int:
        """Returns warps. It is an upper bound, unless `dynamic` is the launch's shared memory.

        If the kernel has no launch bound, `threads` is None and its registers alone decide.
        """
        per_quarter = 16384 // round_up(32 * max(registers, 1), 256)
        warps = min(self.warps, 4 * per_quarter)
        if not threads:
            return warps
        per_block = math.ceil(threads / 32)
        by_shared = (
            1024
            * self.shared_kib
            // max(self._shared_per_block(self.own_shared(shared_bytes) + dynamic), 1)
        )
        return per_block * min(warps // per_block, self.blocks, by_shared)

    @property
    def most_shared(self) -> int:
        """The shared memory that one block can ask for."""
        return 1024 * self.shared_kib - self._reserved

    def own_shared(self, shared_bytes: int) -> int:
        """From sm90 on, a kernel's static shared memory, if it has any, includes the reserve."""
        return max(shared_bytes - self._reserved, 0) if self.capability >= (9, 0) else shared_bytes

    @property
    def _reserved(self) -> int:
        return 1024 if self.capability >= (8, 0) else 0

    def _shared_per_block(self, own: int) -> int:
        return round_up(own + self._reserved, 128 if self.capability >= (8, 0) else 256)


CUDA_TARGETS = {
    "sm75": CudaArchitecture((7, 5), 32, 16, 64, 1024, 40),
    "sm80": CudaArchitecture((8, 0), 64, 32, 164, 2048, 108),
    "sm86": CudaArchitecture((8, 6), 48, 16, 100, 1024, 72),
    "sm89": CudaArchitecture((8, 9), 48, 24, 100, 1024, 142),
    "sm90": CudaArchitecture((9, 0), 64, 32, 228, 4096, 132, suffix="a"),
    "sm100": CudaArchitecture((10, 0), 64, 32, 228, 8192, 148, suffix="a"),
    "sm103": CudaArchitecture((10, 3), 64, 32, 228, 8192, 148, suffix="a"),
    "sm110": CudaArchitecture((11, 0), 48, 24, 228, 8192, 20, suffix="a"),
    "sm120": CudaArchitecture((12, 0), 48, 24, 100, 1024, 188, suffix="a"),
    "sm121": CudaArchitecture((12, 1), 48, 24, 100, 1024, 48, suffix="a"),
}
