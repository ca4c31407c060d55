"""NVIDIA's driver and AMD's HIP runtime, behind the calls that they have in common."""

import ctypes
import functools
from ctypes import byref, c_char_p, c_void_p
from typing import Any

from harness.runtime.protocol import KernelError, Reply
from harness.system import hip
from harness.system.gpus import Platform

_OUT_OF_MEMORY = 2

# Each takes the same arguments in both.
FUNCTIONS = {
    "allocate": ("cuMemAlloc_v2", "hipMalloc"),
    "free": ("cuMemFree_v2", "hipFree"),
    "copy": ("cuMemcpyDtoDAsync_v2", "hipMemcpyDtoDAsync"),
    "fill": ("cuMemsetD32Async", "hipMemsetD32Async"),
    "share": ("cuIpcGetMemHandle", "hipIpcGetMemHandle"),
    "attach": ("cuIpcOpenMemHandle_v2", "hipIpcOpenMemHandle"),
    "detach": ("cuIpcCloseMemHandle", "hipIpcCloseMemHandle"),
    "new_stream": ("cuStreamCreate", "hipStreamCreateWithFlags"),
    "synchronize": ("cuCtxSynchronize", "hipDeviceSynchronize"),
    "new_event": ("cuEventCreate", "hipEventCreateWithFlags"),
    "record": ("cuEventRecord", "hipEventRecord"),
    "elapsed": ("cuEventElapsedTime", "hipEventElapsedTime"),
    "begin_capture": ("cuStreamBeginCapture_v2", "hipStreamBeginCapture"),
    "end_capture": ("cuStreamEndCapture", "hipStreamEndCapture"),
    "free_graph": ("cuGraphDestroy", "hipGraphDestroy"),
    "nodes": ("cuGraphGetNodes", "hipGraphGetNodes"),
    "node_type": ("cuGraphNodeGetType", "hipGraphNodeGetType"),
    "kernel_node": ("cuGraphKernelNodeGetParams_v2", "hipGraphKernelNodeGetParams"),
    "instantiate": ("cuGraphInstantiateWithFlags", "hipGraphInstantiateWithFlags"),
    "replay": ("cuGraphLaunch", "hipGraphLaunch"),
    "free_instance": ("cuGraphExecDestroy", "hipGraphExecDestroy"),
}


class Driver:
    _title: str
    _column: int
    _library: ctypes.CDLL

    def call(self, function: str, *arguments: Any) -> None:
        self._check(getattr(self._library, FUNCTIONS[function][self._column])(*arguments))

    def made(self, function: str, *arguments: Any) -> c_void_p:
        """For the functions that return a handle through their first argument."""
        handle = c_void_p()
        self.call(function, byref(handle), *arguments)
        return handle

    def kernel_symbol(self, parameters: "ctypes.Array[c_void_p]") -> bytes | None:
        """Of a graph's kernel node."""
        raise NotImplementedError

    def _explain(self, status: int) -> bytes | None:
        raise NotImplementedError

    def _check(self, status: int) -> None:
        if status == _OUT_OF_MEMORY:
            raise MemoryError
        if status:
            message = (self._explain(status) or b"").decode() or f"status {status}"
            raise KernelError(Reply("error", f"{self._title} error: {message}"))


class _Cuda(Driver):
    """A kernel's runtime shares the primary context."""

    _title, _column = "CUDA", 0
    _FUNCTION, _KERNEL = 0, 7  # Pointers in CUDA_KERNEL_NODE_PARAMS_v2, of which one is set.

    def __init__(self) -> None:
        self._library, context = ctypes.CDLL("libcuda.so.1"), c_void_p()
        self._check(self._library.cuInit(0))
        self._check(self._library.cuDevicePrimaryCtxRetain(byref(context), 0))
        self._check(self._library.cuCtxSetCurrent(context))

    def kernel_symbol(self, parameters: "ctypes.Array[c_void_p]") -> bytes | None:
        name = c_char_p()
        for getter, at in (("cuFuncGetName", self._FUNCTION), ("cuKernelGetName", self._KERNEL)):
            if parameters[at] and not name.value and hasattr(self._library, getter):  # From 12.3.
                getattr(self._library, getter)(byref(name), c_void_p(parameters[at]))
        return name.value

    def _explain(self, status: int) -> bytes | None:
        text = c_char_p()
        self._library.cuGetErrorString(status, byref(text))
        return text.value


class _Hip(Driver):
    _title, _column = "HIP", 1
    _FUNCTION = 3  # The pointer in hipKernelNodeParams.

    def __init__(self) -> None:
        if not (library := hip.runtime()):
            raise OSError("the HIP runtime was not found")
        self._library = library
        library.hipGetErrorString.restype = library.hipKernelNameRefByPtr.restype = c_char_p
        self._check(library.hipInit(0))

    def kernel_symbol(self, parameters: "ctypes.Array[c_void_p]") -> bytes | None:
        function = c_void_p(parameters[self._FUNCTION])
        name: bytes | None = self._library.hipKernelNameRefByPtr(function, None)
        return name

    def _explain(self, status: int) -> bytes | None:
        text: bytes | None = self._library.hipGetErrorString(status)
        return text


@functools.cache
def open_driver(platform: Platform) -> Driver:
    return _Hip() if platform == "hip" else _Cuda()
