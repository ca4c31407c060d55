"""The `cpu` target: g++, and kernels that run in the worker's own process."""

import ctypes
import mmap
import os
from collections.abc import Callable
from pathlib import Path

from harness.platforms.base import (
    Action,
    Device,
    Platform,
    Shared,
    SharedBlock,
    Target,
    Turn,
    time_on_host,
)
from harness.platforms.cuda.toolchain import CudaToolkit, find_cuda
from harness.platforms.toolchain import GIB, Kit, Packages, Toolchain, Toolchains
from harness.system.files import open_memory_file

_ALIGNMENT = 64
_NO_ACCESS = 0
_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


class CpuDevice:
    stream = 0

    def __init__(self) -> None:
        self._arena: mmap.mmap | None = None
        self._allocations: list[mmap.mmap] = []

    def attach(self, arena: Shared) -> int:
        with open(arena.handle, "r+b") as file:  # noqa: PTH123
            self._arena = mmap.mmap(file.fileno(), arena.size)
        return _address(self._arena)

    def detach(self) -> None:
        self._arena = None

    def allocate(self, size: int) -> int:
        """The memory ends, apart from alignment, at a page that cannot be read or written."""
        size += -size % _ALIGNMENT
        page = mmap.PAGESIZE
        usable = size + -size % page
        self._allocations.append(mmap.mmap(-1, usable + 2 * page, flags=mmap.MAP_PRIVATE))
        start = _address(self._allocations[-1])
        for fence in (start, start + page + usable):
            _mprotect(fence, page, _NO_ACCESS)
        return start + page + usable - size

    def free_all(self) -> None:
        self._allocations.clear()

    def copy(self, to: int, source: int, size: int) -> None:
        ctypes.memmove(to, source, size)

    def synchronize(self) -> None:
        pass

    def write_word(self, address: int, value: int) -> None:
        ctypes.c_int32.from_address(address).value = value

    def barrier(self) -> None:
        pass

    def launch_when_busy(
        self, launch: Callable[[int], None], memory: range, seconds: float
    ) -> None:
        launch(self.stream)

    def capture(self, launch: Action) -> Action:
        return launch

    def kernels(self, launch: Action) -> list[str]:
        return []

    def time(self, launch: Action, count: int, flush: range) -> Turn:
        seconds = [time_on_host(launch) for _ in range(count)]
        return Turn(seconds, sum(seconds))


class CpuBlock:
    """Memory that workers can map."""

    def __init__(self, size: int) -> None:
        self._descriptor = open_memory_file("arena")
        os.ftruncate(self._descriptor, size)
        self.memory = mmap.mmap(self._descriptor, size)
        self.shared = Shared(f"/proc/{os.getpid()}/fd/{self._descriptor}".encode(), size)

    def free(self) -> None:
        os.close(self._descriptor)  # The mapping is freed with the last tensor that views it.


def _address(memory: mmap.mmap) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(memory))


def _no_toolkit(_packages: Packages) -> CudaToolkit | None:
    return None


class _CpuPlatform(Platform):
    def targets(self) -> list[Target]:
        return [Target("cpu", self, has_device_code=False, needs_gpu=False, gpu_sized=False)]

    def toolchain(
        self, target: str, toolchains: Toolchains, cuda_headers: bool, pinned: Path | None
    ) -> Toolchain:
        host, cuda = toolchains.host_and("CXX", find_cuda if cuda_headers else _no_toolkit)
        headers = (f"-isystemcuda/{folder}" for folder in cuda.include) if cuda else ()
        return Toolchain(
            command=host.command,
            description=host.description,
            identity=host.identity,
            compile_flags=("-std=c++17", "-O2", "-fPIC", "-fvisibility=hidden", *headers),
            link_flags=("-shared", *host.for_older_runners("-fPIC")),
            peak_memory=GIB,
            kit=cuda and Kit("cuda", cuda.root, cuda.include),
        )

    def open_device(self) -> Device:
        return CpuDevice()

    def allocate_shared(self, size: int) -> SharedBlock:
        return CpuBlock(size)


PLATFORM = _CpuPlatform()
