"""NVIDIA's driver: finds the GPUs, reads their state, and makes the calls that a worker needs."""

import ctypes
import functools
import re
from ctypes import byref, c_char_p, c_void_p
from typing import Any

from harness.platforms.base import Gpu, GpuState, Platform
from harness.platforms.cuda.architectures import CUDA_TARGETS
from harness.platforms.gpu_device import Driver

# Values of CUdevice_attribute.
_MAJOR, _MINOR, _MULTIPROCESSORS, _KILOHERTZ, _MEMORY_KILOHERTZ, _BUS_BITS = 75, 76, 16, 13, 36, 37
_SM_CLOCK, _MEMORY_CLOCK, _DIE_SENSOR = 1, 2, 0  # NVML's clock types and temperature sensor.
# NVML's reasons for a lowered clock. Each of the last three at least halves the clock.
_THROTTLES = {
    "power-cap": 0x04,
    "thermal": 0x20,
    "hardware": 0x08,
    "hardware-thermal": 0x40,
    "hardware-power-brake": 0x80,
}


class CudaDriver(Driver):
    """Uses the primary context, which a kernel's CUDA runtime uses too."""

    title = "CUDA"
    functions = {
        "allocate": "cuMemAlloc_v2",
        "free": "cuMemFree_v2",
        "copy": "cuMemcpyDtoDAsync_v2",
        "fill": "cuMemsetD32Async",
        "share": "cuIpcGetMemHandle",
        "attach": "cuIpcOpenMemHandle_v2",
        "detach": "cuIpcCloseMemHandle",
        "new_stream": "cuStreamCreate",
        "on_host": "cuLaunchHostFunc",
        "memory": "cuMemGetInfo_v2",
        "synchronize": "cuCtxSynchronize",
        "new_event": "cuEventCreate",
        "record": "cuEventRecord",
        "elapsed": "cuEventElapsedTime",
        "begin_capture": "cuStreamBeginCapture_v2",
        "end_capture": "cuStreamEndCapture",
        "free_graph": "cuGraphDestroy",
        "nodes": "cuGraphGetNodes",
        "node_type": "cuGraphNodeGetType",
        "kernel_node": "cuGraphKernelNodeGetParams_v2",
        "instantiate": "cuGraphInstantiateWithFlags",
        "replay": "cuGraphLaunch",
        "free_instance": "cuGraphExecDestroy",
    }
    _FUNCTION, _KERNEL = 0, 7  # Two pointers in CUDA_KERNEL_NODE_PARAMS_v2. Only one is set.

    def __init__(self) -> None:
        self._library, self._context = ctypes.CDLL("libcuda.so.1"), c_void_p()
        self._check(self._library.cuInit(0))
        self._check(self._library.cuDevicePrimaryCtxRetain(byref(self._context), 0))
        self._check(self._library.cuCtxSetCurrent(self._context))

    def has_barrier(self) -> bool:
        return hasattr(self._library, "cuCtxRecordEvent")  # From 12.5.

    def barrier(self, event: c_void_p) -> None:
        self._check(self._library.cuCtxRecordEvent(self._context, event))
        self._check(self._library.cuCtxWaitEvent(self._context, event))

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


@functools.cache
def find_nvidia_gpus(platform: Platform) -> list[Gpu]:
    """Asks the driver library, because NVML ignores CUDA_VISIBLE_DEVICES."""
    try:
        cuda, found = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    except OSError:
        return []
    if cuda.cuInit(0) or cuda.cuDeviceGetCount(byref(found)):
        return []
    return [_query(cuda, ordinal, platform.selector(ordinal)) for ordinal in range(found.value)]


def _query(cuda: ctypes.CDLL, ordinal: int, selector: str) -> Gpu:
    def attribute(which: int) -> int:
        value = ctypes.c_int()
        cuda.cuDeviceGetAttribute(byref(value), which, device)
        return value.value

    device, memory = ctypes.c_int(), ctypes.c_size_t()
    name, identity = ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
    cuda.cuDeviceGet(byref(device), ordinal)
    cuda.cuDeviceGetName(name, len(name), device)
    cuda.cuDeviceGetUuid_v2(identity, device)
    cuda.cuDeviceTotalMem_v2(byref(memory), device)
    capability = attribute(_MAJOR), attribute(_MINOR)
    rates = {each.capability: each.tensor_flops for each in CUDA_TARGETS.values()}
    cycles = attribute(_MULTIPROCESSORS) * attribute(_KILOHERTZ) * 1000
    return Gpu(
        selector=selector,
        name=name.value.decode(),
        uuid=re.sub(r"(.{8})(.{4})(.{4})(.{4})", r"\1-\2-\3-\4-", identity.raw.hex(), count=1),
        targets=tuple(name for name, each in CUDA_TARGETS.items() if each.runs_on(capability)),
        flops_per_second=rates.get(capability, 0) * cycles,
        bytes_per_second=2 * attribute(_MEMORY_KILOHERTZ) * 1000 * attribute(_BUS_BITS) // 8,
        multiprocessors=attribute(_MULTIPROCESSORS),
        memory_bytes=memory.value,
    )


@functools.cache
def driver_version() -> str:
    _nvml("nvmlInit")
    return str(_nvml("nvmlSystemGetDriverVersion") or "unknown")


def read_state(gpu: Gpu, own_processes: int) -> GpuState | None:
    if not (handle := _handle(gpu.uuid)):
        return None
    reasons = _nvml("nvmlDeviceGetCurrentClocksThrottleReasons", handle) or 0
    milliwatts = _nvml("nvmlDeviceGetPowerUsage", handle)
    # Processes are only counted, because NVML may give the ids of another PID namespace.
    processes = _nvml("nvmlDeviceGetComputeRunningProcesses", handle)
    return GpuState(
        sm_mhz=_nvml("nvmlDeviceGetClockInfo", handle, _SM_CLOCK),
        memory_mhz=_nvml("nvmlDeviceGetClockInfo", handle, _MEMORY_CLOCK),
        celsius=_nvml("nvmlDeviceGetTemperature", handle, _DIE_SENSOR),
        watts=milliwatts and milliwatts // 1000,
        other_processes=max(0, len(processes) - own_processes) if processes else None,
        throttled=tuple(name for name, bit in _THROTTLES.items() if reasons & bit),
    )


@functools.cache
def _handle(uuid: str) -> Any:
    """Returns None if NVML does not know the GPU, as with a MIG slice."""
    _nvml("nvmlInit")
    return _nvml("nvmlDeviceGetHandleByUUID", f"GPU-{uuid}")


def _nvml(function: str, *arguments: object) -> Any:
    """Calls an NVML function. Returns None if the call fails."""
    import pynvml  # Slow to import, and needed only where there is a GPU.

    try:
        return getattr(pynvml, function)(*arguments)
    except pynvml.NVMLError:
        return None
