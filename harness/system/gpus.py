"""The NVIDIA GPUs that this process may use, found without torch."""

import ctypes
import functools
import os
from typing import NamedTuple

_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # Values of CUdevice_attribute.


class Gpu(NamedTuple):
    selector: str  # The CUDA_VISIBLE_DEVICES that shows this GPU alone.
    name: str
    capability: tuple[int, int]


@functools.cache
def visible_gpus() -> tuple[Gpu, ...]:
    """Asks the driver library, because NVML ignores CUDA_VISIBLE_DEVICES."""
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return ()
    count = ctypes.c_int()
    if cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count)):
        return ()
    return tuple(_query(cuda, ordinal) for ordinal in range(count.value))


def _query(cuda: ctypes.CDLL, ordinal: int) -> Gpu:
    device, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    name = ctypes.create_string_buffer(256)
    cuda.cuDeviceGet(ctypes.byref(device), ordinal)
    cuda.cuDeviceGetName(name, len(name), device)
    cuda.cuDeviceGetAttribute(ctypes.byref(major), _CAPABILITY_MAJOR, device)
    cuda.cuDeviceGetAttribute(ctypes.byref(minor), _CAPABILITY_MINOR, device)
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    selector = chosen.split(",")[ordinal].strip() if chosen else str(ordinal)
    return Gpu(selector, name.value.decode(), (major.value, minor.value))


def describe(gpu: Gpu | None) -> dict[str, str]:
    """What a result was obtained on."""
    machine = {"cpu": os.uname().machine}
    return machine | {"gpu": gpu.name, "driver": _driver_version()} if gpu else machine


def with_driver(gpu: Gpu) -> str:
    return f"{gpu.name}, driver {_driver_version()}"


@functools.cache
def _driver_version() -> str:
    import pynvml

    try:
        pynvml.nvmlInit()
        return str(pynvml.nvmlSystemGetDriverVersion())
    except pynvml.NVMLError:
        return "unknown"
