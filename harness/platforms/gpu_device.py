"""Runs kernels on a GPU, through the driver calls that CUDA and HIP have in common."""

import ctypes
import functools
import time
from collections.abc import Callable
from ctypes import byref, c_size_t, c_uint64, c_void_p
from typing import Any

from harness.codes import Code
from harness.platforms.base import Action, KernelError, Platform, Shared, Target, Turn, time_on_host

_KERNEL_NODE = 0
_LAZY_PEER_ACCESS = 1
_NON_BLOCKING = 1  # Such a stream does not wait for the default stream, nor that for it.
_OUT_OF_MEMORY = 2
_WITHOUT_TIMING = 2  # A flag of an event.


class Driver:
    """A vendor's driver library."""

    title: str
    functions: dict[str, str]  # The vendor's name for each call. The arguments are the same.
    _library: ctypes.CDLL

    def call(self, function: str, *arguments: Any) -> None:
        self._check(getattr(self._library, self.functions[function])(*arguments))

    def create(self, function: str, *arguments: Any) -> c_void_p:
        """Calls a function that returns a handle through its first argument."""
        handle = c_void_p()
        self.call(function, byref(handle), *arguments)
        return handle

    def kernel_symbol(self, parameters: "ctypes.Array[c_void_p]") -> bytes | None:
        """Returns the symbol of a graph's kernel node."""
        raise NotImplementedError

    def has_barrier(self) -> bool:
        return False

    def barrier(self, event: c_void_p) -> None:
        raise NotImplementedError

    def loadable(self, library: str) -> str:
        return library

    def sharing_advice(self) -> str:
        """What the user can try if processes cannot share memory."""
        return ""

    def _explain(self, status: int) -> bytes | None:
        raise NotImplementedError

    def _check(self, status: int) -> None:
        if status == _OUT_OF_MEMORY:
            raise MemoryError
        if status:
            message = (self._explain(status) or b"").decode() or f"status {status}"
            raise KernelError(Code.ERROR, f"{self.title} error: {message}")


class _IpcHandle(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_ubyte * 64),)


def _cannot_share(driver: Driver, error: KernelError) -> KernelError:
    sentences = f"processes cannot share this GPU's memory: {error}", driver.sharing_advice()
    return KernelError(Code.NO_WORKER, ". ".join(filter(None, sentences)))


class GpuDevice:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._stream = self._driver.create("new_stream", 0)
        self.stream = self._stream.value or 0
        self._arena: c_void_p | None = None
        self._allocations: list[c_void_p] = []
        self._graph: c_void_p | None = None
        self._events: list[c_void_p] = []
        self.allocate(1)  # Fail now if the sanitizer does not work on this machine.
        self.free_all()

    def attach(self, arena: Shared) -> int:
        handle = _IpcHandle.from_buffer_copy(arena.handle)
        try:
            self._arena = self._driver.create("attach", handle, _LAZY_PEER_ACCESS)
        except KernelError as error:
            raise _cannot_share(self._driver, error) from None
        return self._arena.value or 0

    def detach(self) -> None:
        if self._arena:
            self._driver.call("detach", self._arena)
        self._arena = None

    def allocate(self, size: int) -> int:
        self._allocations.append(self._driver.create("allocate", c_size_t(max(size, 1))))
        return self._allocations[-1].value or 0

    def free_all(self) -> None:
        while self._allocations:
            self._driver.call("free", self._allocations.pop())

    def copy(self, to: int, source: int, size: int) -> None:
        self._copy(self._stream, to, source, size)

    def synchronize(self) -> None:
        self._driver.call("synchronize")

    def write_word(self, address: int, value: int) -> None:
        self._driver.call("fill", c_uint64(address), value, c_size_t(1), self._stream)

    def barrier(self) -> None:
        self._driver.barrier(self._barrier_event)

    def launch_when_busy(
        self, launch: Callable[[int], None], memory: range, seconds: float
    ) -> None:
        stream, size = self._non_blocking_stream, len(memory)

        def launch_and_wait() -> None:
            launch(stream.value or 0)
            self.synchronize()

        try:
            self._copy(stream, spare := self.allocate(size), memory.start, size)
            # This call also sets up whatever a library keeps for each stream.
            microseconds = int(1e6 * (seconds + 2 * time_on_host(launch_and_wait)))
            self._zero(stream, memory)
            self.synchronize()
            # The driver calls libc, since a Python function could wait for the GIL for ever.
            self._driver.call("on_host", stream, ctypes.CDLL(None).usleep, c_void_p(microseconds))
            self._copy(stream, memory.start, spare, size)
            launch(stream.value or 0)
            self._copy(stream, spare, memory.start, size)  # Work that ends later does not count.
            self.synchronize()
            self._copy(stream, memory.start, spare, size)
        finally:
            self.synchronize()
            self.free_all()

    def capture(self, launch: Action) -> Action:
        if self._graph:
            self._driver.call("free_instance", self._graph)
        self._graph = None
        graph = self._graph_of(launch)
        self._graph = self._driver.create("instantiate", graph, c_uint64(0))
        self._driver.call("free_graph", graph)
        return functools.partial(self._driver.call, "replay", self._graph, self._stream)

    def kernels(self, launch: Action) -> list[str]:
        graph, count, symbols = self._graph_of(launch), c_size_t(), []
        self._driver.call("nodes", graph, None, byref(count))
        nodes = (c_void_p * count.value)()
        if nodes:
            self._driver.call("nodes", graph, nodes, byref(count))
        for node in map(c_void_p, nodes):
            kind, parameters = ctypes.c_int(), (c_void_p * 32)()
            self._driver.call("node_type", node, byref(kind))
            if kind.value == _KERNEL_NODE:
                self._driver.call("kernel_node", node, parameters)
                symbols.append(self._driver.kernel_symbol(parameters))
        self._driver.call("free_graph", graph)
        return sorted({symbol.decode(errors="replace") for symbol in symbols if symbol})

    def time(self, launch: Action, count: int, flush: range) -> Turn:
        """The flush also keeps the GPU busy while the launch is queued, which hides its latency."""
        while len(self._events) <= 2 * count:
            self._events.append(self._driver.create("new_event", 0))
        first, *marks = self._events[: 2 * count + 1]
        brackets = list(zip(marks[::2], marks[1::2], strict=True))
        host, began = [], time.perf_counter()
        self._driver.call("record", first, self._stream)
        for start, end in brackets:
            self._zero(self._stream, flush)
            self._driver.call("record", start, self._stream)
            host.append(time_on_host(launch))
            self._driver.call("record", end, self._stream)
        self.synchronize()
        wall, span = time.perf_counter() - began, self._between(first, marks[-1])
        return Turn([self._between(*events) for events in brackets], span, host, wall - span)

    @functools.cached_property
    def _barrier_event(self) -> c_void_p:
        return self._driver.create("new_event", _WITHOUT_TIMING)

    @functools.cached_property
    def _non_blocking_stream(self) -> c_void_p:
        return self._driver.create("new_stream", _NON_BLOCKING)

    def _copy(self, stream: c_void_p, to: int, source: int, size: int) -> None:
        self._driver.call("copy", c_uint64(to), c_uint64(source), c_size_t(size), stream)

    def _zero(self, stream: c_void_p, memory: range) -> None:
        self._driver.call("fill", c_uint64(memory.start), 0, c_size_t(len(memory) // 4), stream)

    def _graph_of(self, launch: Action) -> c_void_p:
        graph = c_void_p()
        self._driver.call("begin_capture", self._stream, 0)
        try:
            launch()
        finally:
            self._driver.call("end_capture", self._stream, byref(graph))
        return graph

    def _between(self, start: c_void_p, end: c_void_p) -> float:
        milliseconds = ctypes.c_float()
        self._driver.call("elapsed", byref(milliseconds), start, end)
        return milliseconds.value / 1000


class GpuBytes:
    """Memory that torch can view."""

    def __init__(self, address: int, size: int) -> None:
        self.__cuda_array_interface__ = {
            "shape": (size,),
            "typestr": "|u1",
            "data": (address, False),
            "version": 2,
        }


class GpuBlock:
    """Memory that workers can map. Memory from torch's allocator cannot always be shared."""

    def __init__(self, driver: Driver, size: int) -> None:
        self._driver = driver
        self._address, handle = self._driver.create("allocate", c_size_t(size)), _IpcHandle()
        try:
            self._driver.call("share", byref(handle), self._address)
        except KernelError as error:
            self.free()  # Every case tries again.
            raise _cannot_share(driver, error) from None
        self.shared = Shared(bytes(handle), size)
        self.memory = GpuBytes(self._address.value or 0, size)

    def free(self) -> None:
        self._driver.call("free", self._address)


class GpuPlatform(Platform):
    target_names: tuple[str, ...]
    driver_type: type[Driver]

    def targets(self) -> list[Target]:
        return [Target(name, self) for name in self.target_names]

    @functools.cached_property
    def _driver(self) -> Driver:
        return self.driver_type()

    def open_device(self) -> GpuDevice:
        return GpuDevice(self._driver)

    def has_barrier(self) -> bool:
        return self._driver.has_barrier()

    def loadable(self, library: str) -> str:
        return self._driver.loadable(library)

    def free_gpu_bytes(self) -> int:
        free, total = c_size_t(), c_size_t()
        self._driver.call("memory", byref(free), byref(total))
        return free.value

    def allocate_shared(self, size: int) -> GpuBlock:
        return GpuBlock(self._driver, size)
