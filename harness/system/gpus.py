"""The GPUs that this process may use, found without torch."""

import ctypes
import functools
import os
import re
from pathlib import Path
from typing import Literal, NamedTuple

from harness.system import hip

Platform = Literal["cpu", "cuda", "hip"]

# Values of CUdevice_attribute.
_MAJOR, _MINOR, _MULTIPROCESSORS, _KILOHERTZ, _MEMORY_KILOHERTZ, _BUS_BITS = 75, 76, 16, 13, 36, 37
# The first that is set chooses the GPUs.
_VARIABLES: dict[Platform, tuple[str, ...]] = {
    "cuda": ("CUDA_VISIBLE_DEVICES",),
    "hip": ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"),
}
DEVICE_FILES: dict[Platform, Path] = {"cuda": Path("/dev/nvidiactl"), "hip": Path("/dev/kfd")}


class Gpu(NamedTuple):
    selector: str  # The value of its platform's variable that shows this GPU alone.
    name: str
    capability: tuple[int, int]  # This and the rates are zero for AMD's.
    uuid: str
    multiprocessors: int
    hertz: int  # At its highest clock.
    bytes_per_second: int
    gfx: str | None = None  # AMD's name for the architecture.


@functools.cache
def visible_gpus(platform: Platform) -> tuple[Gpu, ...]:
    """Asks the driver library, because NVML ignores CUDA_VISIBLE_DEVICES."""
    count = ctypes.c_int()
    if platform == "hip" and (runtime := hip.runtime()):
        is_recent = hasattr(runtime, "hipGetDevicePropertiesR0600")  # ROCm 6 or later.
        if is_recent and not runtime.hipGetDeviceCount(ctypes.byref(count)):
            return tuple(_query_amd(runtime, ordinal) for ordinal in range(count.value))
    elif platform == "cuda":
        try:
            cuda = ctypes.CDLL("libcuda.so.1")
        except OSError:
            return ()
        if not cuda.cuInit(0) and not cuda.cuDeviceGetCount(ctypes.byref(count)):
            return tuple(_query(cuda, ordinal) for ordinal in range(count.value))
    return ()


def is_lost(platform: Platform) -> bool:
    """Whether this machine is set up for a GPU that its driver does not find, and nobody hid."""
    if platform == "cpu" or any(name in os.environ for name in _VARIABLES[platform]):
        return False
    has_driver = DEVICE_FILES[platform].exists() and (platform == "cuda" or hip.runtime())
    return bool(has_driver) and not visible_gpus(platform)


def keep_only(platform: Platform, selector: str | None) -> Gpu | None:
    """For this process and its children. No driver may have been started yet."""
    os.environ.update(showing_only([selector or ""]))
    return next(iter(visible_gpus(platform)), None)


def showing_only(selectors: list[str]) -> dict[str, str]:
    return dict.fromkeys(_VARIABLES["hip"], ",".join(selectors))


def _selector(platform: Platform, ordinal: int) -> str:
    chosen = next(filter(None, map(os.environ.get, _VARIABLES[platform])), None)
    return chosen.split(",")[ordinal].strip() if chosen else str(ordinal)


def _query_amd(runtime: ctypes.CDLL, ordinal: int) -> Gpu:
    """Only two of its many properties are needed. The name comes first."""
    properties, bus = ctypes.create_string_buffer(8192), ctypes.create_string_buffer(64)
    runtime.hipGetDevicePropertiesR0600(properties, ordinal)
    runtime.hipDeviceGetPCIBusId(bus, len(bus), ordinal)
    found = re.search(rb"gfx[0-9a-f]+", properties.raw)
    gfx = found[0].decode() if found else "unknown"
    name = properties.value.decode(errors="replace") or gfx
    return Gpu(_selector("hip", ordinal), name, (0, 0), bus.value.decode(), 0, 0, 0, gfx)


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
    return Gpu(
        selector=_selector("cuda", ordinal),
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
    return machine | {"gpu": gpu.name, "driver": _driver_version(gpu)} if gpu else machine


def with_driver(gpu: Gpu) -> str:
    return f"{gpu.name}, driver {_driver_version(gpu)}"


@functools.cache
def _driver_version(gpu: Gpu) -> str:
    if gpu.gfx and (runtime := hip.runtime()):
        version = ctypes.c_int()
        runtime.hipRuntimeGetVersion(ctypes.byref(version))
        return f"HIP {version.value // 10**7}.{version.value // 10**5 % 100}"
    import pynvml

    try:
        pynvml.nvmlInit()
        return str(pynvml.nvmlSystemGetDriverVersion())
    except pynvml.NVMLError:
        return "unknown"
