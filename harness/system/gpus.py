"""The NVIDIA GPUs that this process may use, found without torch."""

import ctypes
import functools
import os
from typing import NamedTuple

# Values of CUdevice_attribute.
_MAJOR, _MINOR, _MULTIPROCESSORS, _KILOHERTZ, _MEMORY_KILOHERTZ, _BUS_BITS = 75, 76, 16, 13, 36, 37


class Gpu(NamedTuple):
    selector: str  # The CUDA_VISIBLE_DEVICES that shows this GPU alone.
    name: str
    capability: tuple[int, int]
    uuid: str
    multiprocessors: int
    hertz: int  # At its highest clock.
    bytes_per_second: int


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
    import uuid

    def attribute(which: int) -> int:
        value = ctypes.c_int()
        cuda.cuDeviceGetAttribute(ctypes.byref(value), which, device)
        return value.value

    device = ctypes.c_int()
    name, identity = ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
    cuda.cuDeviceGet(ctypes.byref(device), ordinal)
    cuda.cuDeviceGetName(name, len(name), device)
    cuda.cuDeviceGetUuid_v2(identity, device)
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    return Gpu(
        selector=chosen.split(",")[ordinal].strip() if chosen else str(ordinal),
        name=name.value.decode(),
        capability=(attribute(_MAJOR), attribute(_MINOR)),
        uuid=str(uuid.UUID(bytes=identity.raw)),
        multiprocessors=attribute(_MULTIPROCESSORS),
        hertz=attribute(_KILOHERTZ) * 1000,
        bytes_per_second=2 * attribute(_MEMORY_KILOHERTZ) * 1000 * attribute(_BUS_BITS) // 8,
    )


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
