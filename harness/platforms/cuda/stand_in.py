"""Stands in for the CUDA runtime in a dry run. It launches nothing, and records each request.

Each method with a name of CUDA's replaces that function, and its annotations give the C types.
"""
# ruff: noqa: N802, N815

import ctypes
import math
import os
import struct
from collections import defaultdict
from collections.abc import Callable, Mapping
from ctypes import c_int, c_size_t, c_void_p
from pathlib import Path
from typing import Any, NoReturn, get_args

from harness.codes import Code
from harness.platforms.c_types import Address, ByteCount, CString, Dim3, Int
from harness.platforms.code import DeviceKernel
from harness.platforms.cuda.architectures import CudaArchitecture
from harness.platforms.cuda.arguments import (
    TENSOR_MAP_BYTES,
    LaunchConfig,
    read_parameters,
    tensor_map,
)
from harness.platforms.cuda.redirect import redirected
from harness.platforms.launches import ARENA, STREAM, KernelLaunch, Requests
from harness.system.capacity import round_up
from harness.system.files import hash_value
from harness.system.text import size

_INVALID_VALUE, _INVALID_CONFIGURATION, _INVALID_FUNCTION = 1, 9, 98
_STATIC_SHARED, _MAX_DYNAMIC_SHARED = 1, 8
_DEFAULT_STREAMS = {0: "the default stream", 1: "the default stream", 2: "its thread's stream"}
_WITHOUT_OPT_IN, _MOST_THREADS, _LARGEST_GRID = 48 << 10, 1024, (2**31 - 1, 65535, 65535)
_DEEPEST_BLOCK = 64
_MULTIPROCESSORS = 16  # In cudaDeviceAttr.
_HAVE_NO_EFFECT = {
    *("__cudaRegisterFatBinaryEnd", "__cudaRegisterVar", "__cudaUnregisterFatBinary"),
    *("cudaSetDevice", "cudaLibraryUnload"),
}
_ERROR_TEXT = ctypes.create_string_buffer(b"the request is invalid on this GPU")


class CudaStandIn:
    def __init__(
        self,
        gpu: CudaArchitecture,
        library: Path,
        kernels: Mapping[str, DeviceKernel],
        give_up: Callable[[str], NoReturn],
    ) -> None:
        """`kernels` are the library's, by symbol. Raises CannotFollowError."""
        self._gpu, self._kernels, self._give_up = gpu, kernels, give_up
        self._requests, self._last_error = Requests(), 0
        self._symbols, self._allowed = dict[int, str](), dict[int, int]()  # By kernel's handle.
        self._allocated, self._free_address = dict[int, int](), 2 * ARENA
        self._at_start, self._work = 0, list[object]()
        self._settings = defaultdict[int, dict[str, int]](dict)  # By kernel's handle.
        self._told_multiprocessors: int | None = None
        self._configs, self._callbacks = list[LaunchConfig](), list[Any]()
        self.library = str(Path(library.name).absolute())
        Path(self.library).write_bytes(redirected(library, self._address_of))

    def record(self, call: Callable[[], object]) -> Requests:
        self._requests, self._last_error = Requests(), 0
        self._at_start = sum(self._allocated.values())
        call()
        self._requests.work, self._work = hash_value(self._work), []
        self._requests.multiprocessors = self._told_multiprocessors
        self._requests.held_bytes = held = sum(self._allocated.values())
        self._requests.kept_bytes = max(held - self._at_start, 0)
        return self._requests

    def _address_of(self, name: str) -> int:
        """A _ptsz function differs only in what stream 0 means, which is wrong either way."""
        plain = name.removesuffix("_ptsz").removesuffix("_ptds")
        method = getattr(self, plain.lstrip("_"), None)
        hints = getattr(method, "__annotations__", {})
        types = [get_args(hint)[-1] for key, hint in hints.items() if key != "return"]

        def call(*arguments: Any) -> int:
            if not method and plain not in _HAVE_NO_EFFECT:
                self._give_up(f"it calls {name}")
            try:
                return (method and method(*arguments)) or 0
            except Exception as error:  # ctypes would print it, and go on.
                self._give_up(f"its call of {name} gave {error!r}")

        self._callbacks.append(ctypes.CFUNCTYPE(c_size_t, *types)(call))
        return ctypes.cast(self._callbacks[-1], c_void_p).value or 0

    # Kernels. A kernel's handle is its host function, or any other address that is its own.

    def cudaRegisterFatBinary(self) -> int:
        return ctypes.addressof(_ERROR_TEXT)  # Nothing reads it.

    def cudaRegisterFunction(self, _: Address, host: Address, __: Address, name: CString) -> None:
        self._symbols[host] = name.decode()

    def cudaGetKernel(self, kernel: Address, host: Address) -> None:
        _store(kernel, c_size_t, host)

    def cudaLibraryLoadData(self, library: Address, code: Address) -> None:
        _store(library, c_size_t, code)

    def cudaLibraryGetKernel(self, kernel: Address, _: Address, name: CString) -> None:
        self._symbols[handle := 1 + len(self._symbols)] = name.decode()
        _store(kernel, c_size_t, handle)

    def cudaFuncSetAttribute(self, kernel: Address, attribute: Int, value: Int) -> int:
        self._settings[kernel][f"attribute {attribute}"] = value
        if attribute != _MAX_DYNAMIC_SHARED:
            return 0
        if problem := self._why_too_much(kernel, value):
            self._requests.denied = problem, self._symbols[kernel]
            return self._fail(_INVALID_VALUE)
        self._allowed[kernel] = value
        return 0

    cudaKernelSetAttributeForDevice = cudaFuncSetAttribute

    def cudaFuncSetCacheConfig(self, kernel: Address, config: Int) -> None:
        self._settings[kernel]["cache"] = config

    def cudaFuncGetAttributes(self, attributes: Address, kernel: Address) -> None:
        """Fills the members that every release of CUDA has."""
        code, shared = self._code(kernel), self._static_shared(kernel)
        version = 10 * self._gpu.capability[0] + self._gpu.capability[1]
        sizes = shared, 0, code.resources.stack_bytes
        numbers = code.most_threads or _MOST_THREADS, code.resources.registers, version, version, 0
        dynamic = self._allowed.get(kernel, _WITHOUT_OPT_IN - shared)
        members = struct.pack("3Q7i", *sizes, *numbers, dynamic, -1)
        ctypes.memmove(attributes, members, len(members))

    def cuKernelGetAttribute(self, value: Address, attribute: Int, kernel: Address) -> None:
        if attribute != _STATIC_SHARED:
            self._give_up(f"it asks for a kernel's attribute {attribute}")
        _store(value, c_int, self._static_shared(kernel))

    def cudaOccupancyMaxActiveBlocksPerMultiprocessor(
        self, blocks: Address, kernel: Address, threads: Int, shared: ByteCount
    ) -> None:
        _store(blocks, c_int, self._occupancy(kernel, threads, shared) // math.ceil(threads / 32))

    cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags = (
        cudaOccupancyMaxActiveBlocksPerMultiprocessor
    )

    # Launches.

    def cudaPushCallConfiguration(
        self, grid: Dim3, block: Dim3, shared: ByteCount, stream: Address
    ) -> None:
        self._configs.append(LaunchConfig(grid, block, shared, stream))

    def cudaPopCallConfiguration(
        self, grid: Address, block: Address, shared: Address, stream: Address
    ) -> None:
        config = self._configs.pop()
        for address, dim3 in ((grid, config.grid), (block, config.block)):
            ctypes.memmove(address, ctypes.byref(dim3), ctypes.sizeof(dim3))
        _store(shared, c_size_t, config.shared)
        _store(stream, c_size_t, config.stream)

    def cudaLaunchKernel(
        self,
        kernel: Address,
        grid: Dim3,
        block: Dim3,
        arguments: Address,
        shared: ByteCount,
        stream: Address,
    ) -> int:
        return self._launch(kernel, LaunchConfig(grid, block, shared, stream), arguments)

    def cudaLaunchCooperativeKernel(
        self,
        kernel: Address,
        grid: Dim3,
        block: Dim3,
        arguments: Address,
        shared: ByteCount,
        stream: Address,
    ) -> int:
        self._work.append("cooperative")
        return self.cudaLaunchKernel(kernel, grid, block, arguments, shared, stream)

    def cudaLaunchKernelExC(self, config: Address, kernel: Address, arguments: Address) -> int:
        return self._launch(kernel, LaunchConfig.from_address(config), arguments)

    def cudaDeviceSynchronize(self) -> None:
        self._work.append("wait")

    cudaStreamSynchronize = cudaDeviceSynchronize

    def _launch(self, kernel: int, config: LaunchConfig, arguments: int) -> int:
        faults, shared = self._requests.faults, config.shared
        if not (symbol := self._symbols.get(kernel)):
            faults[Code.BAD_LAUNCH] = "a kernel is launched that the device compiler never saw", ""
            return self._fail(_INVALID_FUNCTION)
        grid, block = config.grid.triple, config.block.triple
        usual = _WITHOUT_OPT_IN - self._static_shared(kernel)
        if shared > self._allowed.get(kernel, usual):
            unasked = f"{{}} is launched with {size(shared)} of shared memory, without opting in"
            faults[Code.TOO_MUCH_SHARED] = self._why_too_much(kernel, shared) or unasked, symbol
            return self._fail(_INVALID_VALUE)
        fits = all(1 <= length <= most for length, most in zip(grid, _LARGEST_GRID, strict=True))
        most_threads = self._code(kernel).most_threads or _MOST_THREADS
        if not (fits and 1 <= math.prod(block) <= most_threads and block[2] <= _DEEPEST_BLOCK):
            text = f"{{}} is launched with the grid {grid} and block {block}, which CUDA rejects"
            faults[Code.BAD_LAUNCH] = text, symbol
            return self._fail(_INVALID_CONFIGURATION)
        self._on(config.stream, "{} is launched", symbol)
        occupancy = self._occupancy(kernel, math.prod(block), shared)
        self._requests.launches.append(KernelLaunch(symbol, grid, block, shared, occupancy))
        code = self._code(kernel)
        self._work += code.sha256, code.resources, code.data_sha256, self._settings[kernel].copy()
        self._work += grid, block, shared, config.stream, config.read_attributes()
        sizes = code.parameter_bytes
        self._work.append(_unknown() if sizes is None else read_parameters(arguments, sizes))
        return 0

    def _why_too_much(self, kernel: int, dynamic: int) -> str | None:
        needed = dynamic + self._static_shared(kernel)
        if needed <= (most := self._gpu.most_shared):
            return None
        return f"{{}} needs {size(needed)} of shared memory, where a block can have {size(most)}"

    def _code(self, kernel: int) -> DeviceKernel:
        if not (code := self._kernels.get(self._symbols.get(kernel, ""))):
            self._give_up("it uses a kernel that has no machine code for the target")
        return code

    def _static_shared(self, kernel: int) -> int:
        return self._gpu.own_shared(self._code(kernel).resources.shared_bytes)

    def _occupancy(self, kernel: int, threads: int, dynamic: int) -> int:
        resources = self._code(kernel).resources
        return self._gpu.occupancy(resources.registers, resources.shared_bytes, threads, dynamic)

    def _on(self, stream: int, what: str, symbol: str = "") -> None:
        if stream != STREAM and (symbol or Code.WRONG_STREAM not in self._requests.faults):
            which = _DEFAULT_STREAMS.get(stream, "an unknown stream")
            text = f"{what} on {which}, and not on the stream that it was given"
            self._requests.faults[Code.WRONG_STREAM] = text, symbol

    # Memory.

    def cudaMalloc(self, pointer: Address, count: ByteCount) -> None:
        _store(pointer, c_size_t, self._free_address)
        self._allocated[self._free_address] = count
        self._work += "allocate", count
        self._free_address += round_up(count + 1, 512)
        taken = sum(self._allocated.values()) - self._at_start
        self._requests.peak_bytes = max(self._requests.peak_bytes, taken)

    def cudaFree(self, pointer: Address) -> None:
        self._allocated.pop(pointer, None)
        self._work += "free", pointer

    def cudaMallocAsync(self, pointer: Address, count: ByteCount) -> None:
        self._work.append("from a pool")
        self.cudaMalloc(pointer, count)

    def cudaFreeAsync(self, pointer: Address) -> None:
        self._work.append("to a pool")
        self.cudaFree(pointer)

    def cudaMemsetAsync(self, to: Address, value: Int, count: ByteCount, stream: Address) -> None:
        self._work += "fill", to, value, count, stream
        self._on(stream, f"{size(count)} of memory is filled")

    def cudaMemset(self, pointer: Address, value: Int, count: ByteCount) -> None:
        self.cudaMemsetAsync(pointer, value, count, 0)

    def cudaMemcpyAsync(
        self, to: Address, source: Address, count: ByteCount, kind: Int, stream: Address
    ) -> None:
        if not ARENA <= to < self._free_address:
            self._give_up("it copies device memory to the host")
        is_upload = not ARENA <= source < self._free_address
        content = ctypes.string_at(source, count) if is_upload else source
        self._work += "copy", to, content, count, stream
        self._on(stream, f"{size(count)} of memory is copied")

    def cudaMemcpy(self, to: Address, source: Address, count: ByteCount, kind: Int) -> None:
        is_upload = not ARENA <= source < self._free_address  # The call waits for it.
        self._work.append("wait")
        self.cudaMemcpyAsync(to, source, count, kind, STREAM if is_upload else 0)

    def cuTensorMapEncodeTiled(
        self,
        result: Address,
        dtype: Int,
        rank: Int,
        address: Address,
        sizes: Address,
        strides: Address,
        box: Address,
        element_strides: Address,
        interleave: Int,
        swizzle: Int,
        promotion: Int,
        fill: Int,
    ) -> None:
        settings = dtype, address, interleave, swizzle, promotion, fill
        content = tensor_map(settings, rank, (sizes, strides, box, element_strides))
        ctypes.memmove(result, content, TENSOR_MAP_BYTES)

    def cuTensorMapEncodeIm2col(self) -> None:
        self._work.append(_unknown())

    # The device, the driver and errors.

    def cudaGetDevice(self, device: Address) -> None:
        _store(device, c_int, 0)

    cuDeviceGet = cudaGetDevice

    def cudaGetDeviceCount(self, count: Address) -> None:
        _store(count, c_int, 1)

    def cudaDeviceGetAttribute(self, value: Address, attribute: Int) -> None:
        gpu = self._gpu
        known = {  # By their numbers in cudaDeviceAttr.
            1: _MOST_THREADS,
            **dict(zip((5, 6, 7), _LARGEST_GRID, strict=True)),
            8: _WITHOUT_OPT_IN,
            10: 32,
            _MULTIPROCESSORS: gpu.multiprocessors,
            39: 32 * gpu.warps,
            **dict(zip((75, 76), gpu.capability, strict=True)),
            81: gpu.shared_kib << 10,
            97: gpu.most_shared,
        }
        if attribute not in known:
            self._give_up(f"it asks for the device's attribute {attribute}")
        if attribute == _MULTIPROCESSORS:
            self._told_multiprocessors = gpu.multiprocessors
        _store(value, c_int, known[attribute])

    def cudaStreamIsCapturing(self, _: Address, status: Address) -> None:
        _store(status, c_int, 0)

    def cudaGetDriverEntryPoint(
        self, name: CString, function: Address, _: ByteCount, status: Address
    ) -> None:
        _store(function, c_size_t, self._address_of(name.decode()))
        if status:
            _store(status, c_int, 0)

    def cudaGetDriverEntryPointByVersion(
        self, name: CString, function: Address, _: Int, flags: ByteCount, status: Address
    ) -> None:
        self.cudaGetDriverEntryPoint(name, function, flags, status)

    def cudaPeekAtLastError(self) -> int:
        return self._last_error

    def cudaGetLastError(self) -> int:
        error, self._last_error = self._last_error, 0
        return error

    def cudaGetErrorString(self) -> int:
        return ctypes.addressof(_ERROR_TEXT)

    cudaGetErrorName = cudaGetErrorString

    def _fail(self, error: int) -> int:
        self._last_error = error
        return error


def _unknown() -> bytes:
    """Stands for work that is not read, and so must equal no other."""
    return os.urandom(16)


def _store(address: int, kind: Any, value: int) -> None:
    kind.from_address(address).value = value
