"""The calls of the HIP API that are modelled. Each is done by the time it returns.

A method's annotations give its C types. It may leave out the last arguments, such as a stream.
"""

import ctypes
import enum
import itertools
import struct
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from harness.platforms.c_types import Address, ByteCount, CString, Dim3, Int
from harness.platforms.emulation import EmulatorTools
from harness.platforms.rocm.architectures import EMULATED_TARGETS
from harness.platforms.rocm.disassembly import bundled_objects
from harness.platforms.rocm.emulator.code_object import CodeObject
from harness.platforms.rocm.emulator.gpu import EmulatedGpu
from harness.platforms.rocm.emulator.linking import bundle_at
from harness.system import capacity

_Method = TypeVar("_Method", bound=Callable[..., int | None])


class HipError(enum.IntEnum):
    INVALID_VALUE = 1
    OUT_OF_MEMORY = 2
    INVALID_CONFIGURATION = 9
    INVALID_DEVICE_FUNCTION = 98
    INVALID_DEVICE = 101
    NO_BINARY_FOR_GPU = 209
    LAUNCH_FAILURE = 719


_TEXTS = {0: "no error"} | {error: error.name.lower().replace("_", " ") for error in HipError}
_C_TEXTS = {code: ctypes.create_string_buffer(text.encode()) for code, text in _TEXTS.items()}
_TO_DEVICE, _TO_HOST, _WITHIN_DEVICE, _EITHER_WAY = 1, 2, 3, 4
_MOST_THREADS, _MOST_WAVES = 1024, 32  # In a workgroup, and on a compute unit.
_MOST_WORKGROUPS = (1 << 31) - 1, 1 << 16, 1 << 16
_PROPERTIES_BYTES, _MEMORY_AT, _ARCHITECTURE_NAME_AT = 1472, 288, 1160  # Of hipDeviceProp_tR0600.

METHODS: dict[str, Callable[..., int | None]] = {}  # By the name of the call.


def serves(*calls: str) -> Callable[[_Method], _Method]:
    def register(method: _Method) -> _Method:
        METHODS.update(dict.fromkeys(calls, method))
        return method

    return register


def _put(address: int, layout: str, *values: Any) -> None:
    data = struct.pack(f"<{layout}", *values)
    ctypes.memmove(address, data, len(data))


class Hip:
    """A method returns None for success, a HipError, or the value of a call that has no status."""

    def __init__(self, gpu: EmulatedGpu, tools: EmulatorTools) -> None:
        self._gpu, self._tools = gpu, tools
        self._symbols = dict[int, tuple[int, str]]()  # A bundle and a name, by the host's address.
        self._code = dict[int, CodeObject | None]()  # By bundle.
        self._configurations = dict[int, list[tuple[Any, ...]]]()  # By thread.
        self._handles = itertools.count(16)
        self.last_error = 0

    # What the compiler's own code calls.

    @serves("__hipRegisterFatBinary")
    def register_bundle(self, wrapper: Address) -> int:
        return ctypes.c_uint64.from_address(wrapper + 8).value

    @serves("__hipRegisterFunction", "__hipRegisterVar")
    def register_symbol(self, bundle: Address, on_host: Address, _: Address, name: CString) -> None:
        self._symbols[on_host] = bundle, name.decode()

    @serves("__hipPushCallConfiguration")
    def push_configuration(self, grid: Dim3, block: Dim3, lds: ByteCount, stream: Address) -> None:
        stack = self._configurations.setdefault(threading.get_ident(), [])
        stack.append((grid.triple, block.triple, [lds], [stream]))

    @serves("__hipPopCallConfiguration")
    def pop_configuration(
        self, grid: Address, block: Address, lds: Address, stream: Address
    ) -> None:
        values = self._configurations[threading.get_ident()].pop()
        places = {grid: "3I", block: "3I", lds: "Q", stream: "Q"}
        for (address, layout), value in zip(places.items(), values, strict=True):
            _put(address, layout, *value)

    @serves("hipLaunchKernel")
    def launch(
        self, function: Address, grid: Dim3, block: Dim3, arguments: Address, lds: ByteCount
    ) -> HipError | None:
        if isinstance(found := self._find(function), HipError):
            return found
        code, symbol = found
        kernel, threads = code.kernels[symbol], block.x * block.y * block.z
        sizes = zip(grid.triple, block.triple, strict=True)
        if threads > _MOST_THREADS or not all(0 < a * b < 1 << 32 for a, b in sizes):
            return HipError.INVALID_CONFIGURATION
        if threads > kernel[".max_flat_workgroup_size"]:
            return HipError.LAUNCH_FAILURE
        if kernel[".group_segment_fixed_size"] + lds > 1024 * self._gpu.architecture.lds_kib:
            return HipError.INVALID_VALUE
        self._gpu.launch(code, symbol, grid.triple, block.triple, arguments, lds)
        return None

    def _find(self, on_host: int) -> tuple[CodeObject, str] | HipError:
        """A code object is loaded when it is first needed."""
        if on_host not in self._symbols:
            return HipError.INVALID_DEVICE_FUNCTION
        (bundle, symbol), target = self._symbols[on_host], self._gpu.target
        if bundle not in self._code:
            objects = bundled_objects(bundle_at(bundle))
            fitting = (each for name, each in objects if name.partition(":")[0].endswith(target))
            self._code[bundle] = None
            if content := next(fitting, None):
                self._code[bundle] = loaded = CodeObject(content, target, self._tools)
                self._gpu.add_code(loaded)
        code = self._code[bundle]
        return (code, symbol) if code and symbol in code.addresses else HipError.NO_BINARY_FOR_GPU

    # Errors.

    @serves("hipGetLastError", "hipExtGetLastError")
    def take_last_error(self) -> int:
        error, self.last_error = self.last_error, 0
        return error

    @serves("hipPeekAtLastError")
    def peek_at_last_error(self) -> int:
        return self.last_error

    @serves("hipGetErrorString", "hipGetErrorName")
    def error_text(self, error: Int) -> int:
        return ctypes.addressof(_C_TEXTS.get(error, _C_TEXTS[HipError.INVALID_VALUE]))

    # Memory.

    @serves("hipMalloc", "hipMallocAsync", "hipMallocManaged", "hipHostMalloc", "hipHostAlloc")
    def allocate(self, result: Address, size: ByteCount) -> HipError | None:
        if size > 1 << 26 and size > capacity.memory_bytes():
            return HipError.OUT_OF_MEMORY
        _put(result, "Q", self._gpu.allocate(size) if size else 0)
        return None

    @serves("hipFree", "hipFreeAsync", "hipHostFree", "hipFreeHost")
    def free(self, start: Address) -> HipError | None:
        return None if not start or self._gpu.free(start) else HipError.INVALID_VALUE

    @serves("hipMemset", "hipMemsetAsync", "hipMemsetD8", "hipMemsetD8Async")
    def fill_bytes(self, start: Address, value: Int, count: ByteCount) -> None:
        if self._gpu.allows("hipMemset", "writes", start, count):
            ctypes.memset(start, value, count)

    @serves("hipMemsetD32", "hipMemsetD32Async")
    def fill_dwords(self, start: Address, value: Int, count: ByteCount) -> None:
        if self._gpu.allows("hipMemset", "writes", start, 4 * count):
            ctypes.memmove(start, struct.pack("<i", value) * count, 4 * count)

    @serves("hipMemset2D", "hipMemset2DAsync")
    def fill_rows(
        self, start: Address, pitch: ByteCount, value: Int, width: ByteCount, rows: ByteCount
    ) -> None:
        for row in range(rows):
            self.fill_bytes(start + row * pitch, value, width)

    @serves("hipMemcpy", "hipMemcpyAsync", "hipMemcpyWithStream")
    def copy(self, to: Address, source: Address, size: ByteCount, direction: Int) -> None:
        def allows(verb: str, address: int, one_way: int) -> bool:
            is_on_device = direction in (one_way, _WITHIN_DEVICE) or self._gpu.owns(address)
            return not is_on_device or self._gpu.allows("hipMemcpy", verb, address, size)

        if allows("reads", source, _TO_HOST) and allows("writes", to, _TO_DEVICE):
            ctypes.memmove(to, source, size)

    @serves("hipMemcpyHtoD", "hipMemcpyHtoDAsync", "hipMemcpyDtoH", "hipMemcpyDtoHAsync")
    @serves("hipMemcpyDtoD", "hipMemcpyDtoDAsync")
    def copy_either_way(self, to: Address, source: Address, size: ByteCount) -> None:
        self.copy(to, source, size, _EITHER_WAY)

    @serves("hipMemcpy2D", "hipMemcpy2DAsync")
    def copy_rows(
        self,
        to: Address,
        pitch: ByteCount,
        source: Address,
        source_pitch: ByteCount,
        width: ByteCount,
        rows: ByteCount,
        direction: Int,
    ) -> None:
        for row in range(rows):
            self.copy(to + row * pitch, source + row * source_pitch, width, direction)

    @serves("hipMemcpyToSymbol", "hipMemcpyToSymbolAsync")
    def copy_to_symbol(
        self, symbol: Address, source: Address, size: ByteCount, offset: ByteCount
    ) -> HipError | None:
        if isinstance(found := self._find(symbol), HipError):
            return found
        self.copy(found[0].addresses[found[1]] + offset, source, size, _EITHER_WAY)
        return None

    @serves("hipMemcpyFromSymbol", "hipMemcpyFromSymbolAsync")
    def copy_from_symbol(
        self, to: Address, symbol: Address, size: ByteCount, offset: ByteCount
    ) -> HipError | None:
        if isinstance(found := self._find(symbol), HipError):
            return found
        self.copy(to, found[0].addresses[found[1]] + offset, size, _EITHER_WAY)
        return None

    @serves("hipGetSymbolAddress")
    def symbol_address(self, result: Address, symbol: Address) -> HipError | None:
        if isinstance(found := self._find(symbol), HipError):
            return found
        _put(result, "Q", found[0].addresses[found[1]])
        return None

    # Streams and events.

    @serves("hipStreamCreate", "hipStreamCreateWithFlags", "hipStreamCreateWithPriority")
    @serves("hipEventCreate", "hipEventCreateWithFlags")
    def new_handle(self, result: Address) -> None:
        _put(result, "Q", next(self._handles))

    @serves("hipDeviceSynchronize", "hipInit", "hipFuncSetAttribute", "hipFuncSetCacheConfig")
    @serves("hipStreamSynchronize", "hipStreamQuery", "hipStreamWaitEvent", "hipStreamDestroy")
    @serves("hipEventRecord", "hipEventSynchronize", "hipEventQuery", "hipEventDestroy")
    def succeed(self) -> None:
        pass

    @serves("hipStreamIsCapturing")
    def is_capturing(self, _stream: Address, result: Address) -> None:
        _put(result, "i", 0)

    @serves("hipLaunchHostFunc")
    def call_host(self, _stream: Address, function: Address, argument: Address) -> None:
        ctypes.CFUNCTYPE(None, ctypes.c_uint64)(function)(argument)

    # The device.

    @serves("hipGetDevice")
    def current_device(self, result: Address) -> None:
        _put(result, "i", 0)

    @serves("hipGetDeviceCount")
    def count_devices(self, result: Address) -> None:
        _put(result, "i", 1)

    @serves("hipSetDevice")
    def choose_device(self, device: Int) -> HipError | None:
        return HipError.INVALID_DEVICE if device else None

    @serves("hipGetDevicePropertiesR0600")
    def properties(self, result: Address) -> None:
        ctypes.memset(result, 0, _PROPERTIES_BYTES)
        _put(result, "32s", f"emulated {self._gpu.target}".encode())
        _put(result + _ARCHITECTURE_NAME_AT, "32s", f"{self._gpu.target}:sramecc+:xnack-".encode())
        _put(result + _MEMORY_AT, "Q", capacity.memory_bytes())
        for _, offset, value in self._facts():
            _put(result + offset, "i", value)

    @serves("hipDeviceGetAttribute")
    def attribute(self, result: Address, attribute: Int) -> None:
        values = {number: value for number, _, value in self._facts()}
        if attribute not in values:
            raise NotImplementedError
        _put(result, "i", values[attribute])

    def _facts(self) -> list[tuple[int, int, int]]:
        """Returns each hipDeviceAttribute_t, its offset among the properties, and its value."""
        target, lds = self._gpu.target, 1024 * self._gpu.architecture.lds_kib
        return [
            (23, 360, int(target[3])),  # The major version,
            (61, 364, int(target[4])),  # and the minor.
            (56, 320, _MOST_THREADS),  # In a workgroup,
            *((26 + axis, 324 + 4 * axis, _MOST_THREADS) for axis in range(3)),  # along each axis,
            (57, 624, 64 * _MOST_WAVES),  # and on a compute unit.
            *((29 + axis, 336 + 4 * axis, most) for axis, most in enumerate(_MOST_WORKGROUPS)),
            (63, 388, EMULATED_TARGETS[target]),  # Compute units.
            *((number, at, lds) for number, at in ((74, 296), (75, 696), (76, 640), (10002, 1416))),
            *((number, at, 1 << 16) for number, at in ((71, 304), (72, 648))),  # Registers.
            (87, 308, 64),  # Lanes.
            # The rest are typical values.
            (19, 616, 4 << 20),  # The L2 cache.
            (83, 352, (1 << 31) - 1),  # Constant memory.
            (5, 348, 2_100_000),  # The clock,
            (60, 608, 1_300_000),  # the memory's clock, both in kHz,
            (59, 612, 8192),  # and the bits of the memory's bus.
            (8, 576, 1),  # Kernels can run at once.
        ]

    @serves("hipFuncGetAttributes")
    def kernel_attributes(self, result: Address, function: Address) -> HipError | None:
        if isinstance(found := self._find(function), HipError):
            return found
        kernel = found[0].kernels[found[1]]
        scratch, lds = kernel[".private_segment_fixed_size"], kernel[".group_segment_fixed_size"]
        dynamic = 1024 * self._gpu.architecture.lds_kib - lds
        threads, registers = kernel[".max_flat_workgroup_size"], kernel[".vgpr_count"]
        _put(result, "16xQ3i12xQ", scratch, dynamic, threads, registers, lds)
        return None

    @serves("hipOccupancyMaxActiveBlocksPerMultiprocessor")
    def occupancy(
        self, result: Address, function: Address, threads: Int, lds: ByteCount
    ) -> HipError | None:
        if isinstance(found := self._find(function), HipError):
            return found
        kernel, architecture = found[0].kernels[found[1]], self._gpu.architecture
        registers = kernel[".vgpr_count"], kernel[".sgpr_count"]
        waves = 4 * architecture.occupancy(*registers, 0, threads, lanes=64, units=1)
        by_lds = 1024 * architecture.lds_kib // max(kernel[".group_segment_fixed_size"] + lds, 1)
        _put(result, "i", min(by_lds, waves // -(-max(threads, 1) // 64)))
        return None
