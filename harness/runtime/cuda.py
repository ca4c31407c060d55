"""An NVIDIA GPU as a device, through its driver. A kernel's runtime shares the primary context."""

import ctypes
import functools
import time
from ctypes import byref, c_size_t, c_uint64, c_void_p
from typing import Any

from harness.runtime.device import Action, on_the_clock
from harness.runtime.protocol import KernelError, Reply, Shared, Turn

_OUT_OF_MEMORY = 2
_LAZY_PEER_ACCESS = 1


class _IpcHandle(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_ubyte * 64),)


class Cuda:
    def __init__(self) -> None:
        self._stream = _made("cuStreamCreate", 0)
        self.stream = self._stream.value or 0
        self._arena: c_void_p | None = None
        self._allocations: list[c_void_p] = []
        self._graph: c_void_p | None = None
        self._events: list[c_void_p] = []
        _call("cuMemFree_v2", _allocate(1))  # Under a sanitizer that cannot work, this fails.

    def attach(self, arena: Shared) -> int:
        handle = _IpcHandle.from_buffer_copy(arena.handle)
        try:
            self._arena = _made("cuIpcOpenMemHandle_v2", handle, _LAZY_PEER_ACCESS)
        except KernelError as error:
            message = f"processes cannot share this GPU's memory: {error}"
            raise KernelError(Reply("unavailable", message)) from None
        return self._arena.value or 0

    def detach(self) -> None:
        if self._arena:
            _call("cuIpcCloseMemHandle", self._arena)
        self._arena = None

    def allocate(self, size: int) -> int:
        self._allocations.append(_allocate(max(size, 1)))
        return self._allocations[-1].value or 0

    def free_all(self) -> None:
        while self._allocations:
            _call("cuMemFree_v2", self._allocations.pop())

    def copy(self, to: int, source: int, size: int) -> None:
        _call("cuMemcpyDtoDAsync_v2", c_uint64(to), c_uint64(source), c_size_t(size), self._stream)

    def synchronize(self) -> None:
        _call("cuCtxSynchronize")

    def capture(self, launch: Action) -> Action:
        if self._graph:
            _call("cuGraphExecDestroy", self._graph)
        self._graph, graph = None, c_void_p()
        _call("cuStreamBeginCapture_v2", self._stream, 0)
        try:
            launch()
        finally:
            _call("cuStreamEndCapture", self._stream, byref(graph))
        self._graph = _made("cuGraphInstantiateWithFlags", graph, c_uint64(0))
        _call("cuGraphDestroy", graph)
        return functools.partial(_call, "cuGraphLaunch", self._graph, self._stream)

    def time(self, launch: Action, count: int, flush: range) -> Turn:
        """The flush also keeps the GPU busy while the launch is queued, which hides its latency."""
        while len(self._events) <= 2 * count:
            self._events.append(_made("cuEventCreate", 0))
        first, *marks = self._events[: 2 * count + 1]
        brackets = list(zip(marks[::2], marks[1::2], strict=True))
        address, words = c_uint64(flush.start), c_size_t(len(flush) // 4)
        host, began = [], time.perf_counter()
        _call("cuEventRecord", first, self._stream)
        for start, end in brackets:
            _call("cuMemsetD32Async", address, 0, words, self._stream)
            _call("cuEventRecord", start, self._stream)
            host.append(on_the_clock(launch))
            _call("cuEventRecord", end, self._stream)
        self.synchronize()
        wall, span = time.perf_counter() - began, _between(first, marks[-1])
        return Turn([_between(*events) for events in brackets], span, host, wall - span)


class CudaBlock:
    """Memory that workers can map. torch's own allocator cannot always share what it hands out."""

    def __init__(self, size: int) -> None:
        self._address, handle = _allocate(size), _IpcHandle()
        _call("cuIpcGetMemHandle", byref(handle), self._address)
        self.shared = Shared(bytes(handle), size)
        self.__cuda_array_interface__ = {
            "shape": (size,),
            "typestr": "|u1",
            "data": (self._address.value, False),
            "version": 2,
        }

    def free(self) -> None:
        _call("cuMemFree_v2", self._address)


def _between(start: c_void_p, end: c_void_p) -> float:
    milliseconds = ctypes.c_float()
    _call("cuEventElapsedTime", byref(milliseconds), start, end)
    return milliseconds.value / 1000


def _allocate(size: int) -> c_void_p:
    return _made("cuMemAlloc_v2", c_size_t(size))


def _made(function: str, *arguments: Any) -> c_void_p:
    """For the functions that return a handle through their first argument."""
    handle = c_void_p()
    _call(function, byref(handle), *arguments)
    return handle


def _call(function: str, *arguments: Any) -> None:
    _check(_driver(), getattr(_driver(), function)(*arguments))


@functools.cache
def _driver() -> ctypes.CDLL:
    driver, context = ctypes.CDLL("libcuda.so.1"), c_void_p()
    _check(driver, driver.cuInit(0))
    _check(driver, driver.cuDevicePrimaryCtxRetain(byref(context), 0))
    _check(driver, driver.cuCtxSetCurrent(context))
    return driver


def _check(driver: ctypes.CDLL, status: int) -> None:
    if status == _OUT_OF_MEMORY:
        raise MemoryError
    if status:
        text = ctypes.c_char_p()
        driver.cuGetErrorString(status, byref(text))
        message = text.value.decode() if text.value else f"status {status}"
        raise KernelError(Reply("error", f"CUDA error: {message}"))
