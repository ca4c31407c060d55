"""AMD's HIP runtime: finds the GPUs, and makes the calls that a worker needs."""

import contextlib
import ctypes
import functools
import importlib.util
import os
import re
from ctypes import byref, c_char_p, c_void_p
from pathlib import Path

from harness.platforms.base import Gpu, Platform
from harness.platforms.gpu_device import Driver

# Only an installation with the development files has the name without a version.
_NAMES = "libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6"
_IPC_MODE = "HSA_ENABLE_IPC_MODE_LEGACY"


@functools.cache
def hip_runtime() -> ctypes.CDLL | None:
    """Prefers torch's copy, because processes that share memory must use the same runtime."""
    # ROCm's own wheels have the runtime beside torch, in a package of its own.
    packages = filter(None, map(importlib.util.find_spec, ("torch", "_rocm_sdk_core")))
    bundled = [Path(f, "lib") for each in packages for f in each.submodule_search_locations or ()]
    installed = Path(os.environ.get("ROCM_PATH") or "/opt/rocm", "lib")
    places = [folder / name for folder in bundled for name in _NAMES]
    for place in (*places, *_NAMES, *(installed / name for name in _NAMES)):
        with contextlib.suppress(OSError):
            return ctypes.CDLL(str(place))
    return None


def hip_version(runtime: ctypes.CDLL | None) -> str:
    version = ctypes.c_int()
    if runtime:
        runtime.hipRuntimeGetVersion(byref(version))
    return f"HIP {version.value // 10**7}.{version.value // 10**5 % 100}"


class HipDriver(Driver):
    title = "HIP"
    functions = {
        "allocate": "hipMalloc",
        "free": "hipFree",
        "copy": "hipMemcpyDtoDAsync",
        "fill": "hipMemsetD32Async",
        "share": "hipIpcGetMemHandle",
        "attach": "hipIpcOpenMemHandle",
        "detach": "hipIpcCloseMemHandle",
        "new_stream": "hipStreamCreateWithFlags",
        "on_host": "hipLaunchHostFunc",
        "memory": "hipMemGetInfo",
        "synchronize": "hipDeviceSynchronize",
        "new_event": "hipEventCreateWithFlags",
        "record": "hipEventRecord",
        "elapsed": "hipEventElapsedTime",
        "begin_capture": "hipStreamBeginCapture",
        "end_capture": "hipStreamEndCapture",
        "free_graph": "hipGraphDestroy",
        "nodes": "hipGraphGetNodes",
        "node_type": "hipGraphNodeGetType",
        "kernel_node": "hipGraphKernelNodeGetParams",
        "instantiate": "hipGraphInstantiateWithFlags",
        "replay": "hipGraphLaunch",
        "free_instance": "hipGraphExecDestroy",
    }
    _FUNCTION = 3  # The pointer in hipKernelNodeParams.

    def __init__(self) -> None:
        if not (library := hip_runtime()):
            raise OSError("the HIP runtime was not found")
        self._library = library
        library.hipGetErrorString.restype = library.hipKernelNameRefByPtr.restype = c_char_p
        self._check(library.hipInit(0))

    def kernel_symbol(self, parameters: "ctypes.Array[c_void_p]") -> bytes | None:
        function = c_void_p(parameters[self._FUNCTION])
        name: bytes | None = self._library.hipKernelNameRefByPtr(function, None)
        return name

    def loadable(self, library: str) -> str:
        from harness.platforms.rocm import versions  # Its ELF reader is slow to import.

        return versions.fit_to_runtime(library, self._library, hip_version(self._library))

    def sharing_advice(self) -> str:
        """Which of ROCm's two ways to share memory works depends on the machine's kernel driver."""
        other = "1" if os.environ.get(_IPC_MODE) == "0" else "0"
        return f"Try again with {_IPC_MODE}={other}"

    def _check(self, status: int) -> None:
        if status:  # HIP 7 keeps the error, and torch would take it for that of its next launch.
            self._library.hipGetLastError()
        super()._check(status)

    def _explain(self, status: int) -> bytes | None:
        text: bytes | None = self._library.hipGetErrorString(status)
        return text


@functools.cache
def find_amd_gpus(platform: Platform) -> list[Gpu]:
    runtime, found = hip_runtime(), ctypes.c_int()
    if not runtime or not hasattr(runtime, "hipGetDevicePropertiesR0600"):  # ROCm 6 or later.
        return []
    if runtime.hipGetDeviceCount(byref(found)):
        return []
    return [_query(runtime, ordinal, platform.selector(ordinal)) for ordinal in range(found.value)]


def _query(runtime: ctypes.CDLL, ordinal: int, selector: str) -> Gpu:
    """Reads only the name, which is the first property, and the architecture."""
    properties, bus = ctypes.create_string_buffer(8192), ctypes.create_string_buffer(64)
    runtime.hipGetDevicePropertiesR0600(properties, ordinal)
    runtime.hipDeviceGetPCIBusId(bus, len(bus), ordinal)
    found = re.search(rb"gfx[0-9a-f]+", properties.raw)
    gfx = found[0].decode() if found else "unknown"
    name = properties.value.decode(errors="replace") or gfx
    return Gpu(selector, name, bus.value.decode(), (gfx,))
