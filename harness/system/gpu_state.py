"""A GPU's clocks, throttling and users, as NVML has them. Nothing here changes any."""

import functools
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from harness.system.gpus import Gpu

# NVML's reasons for a lowered clock. The last three halve it at least.
_THROTTLES = {
    "power-cap": 0x04,
    "thermal": 0x20,
    "hardware": 0x08,
    "hardware-thermal": 0x40,
    "hardware-power-brake": 0x80,
}


class GpuState(Struct, frozen=True, omit_defaults=True):
    """None is what the driver does not tell."""

    sm_mhz: int | None
    memory_mhz: int | None
    celsius: int | None
    watts: int | None
    other_processes: int | None  # Those in another container may not be counted.
    throttled: tuple[str, ...] = ()

    @property
    def is_braked(self) -> bool:
        """A busy GPU meets its power cap as a matter of course, and pairing cancels that."""
        return any(reason.startswith("hardware") for reason in self.throttled)


def read_state(gpu: Gpu, own_processes: int) -> GpuState | None:
    import pynvml

    def ask(query: Callable[..., Any], *arguments: int) -> Any:
        try:
            return query(handle, *arguments)
        except pynvml.NVMLError:
            return None

    if gpu.gfx or not (handle := _handle(gpu.uuid)):
        return None
    reasons = ask(pynvml.nvmlDeviceGetCurrentClocksThrottleReasons) or 0
    milliwatts = ask(pynvml.nvmlDeviceGetPowerUsage)
    # Counted, since the ids that NVML gives may be those of another namespace.
    processes = ask(pynvml.nvmlDeviceGetComputeRunningProcesses)
    return GpuState(
        sm_mhz=ask(pynvml.nvmlDeviceGetClockInfo, pynvml.NVML_CLOCK_SM),
        memory_mhz=ask(pynvml.nvmlDeviceGetClockInfo, pynvml.NVML_CLOCK_MEM),
        celsius=ask(pynvml.nvmlDeviceGetTemperature, pynvml.NVML_TEMPERATURE_GPU),
        watts=milliwatts and milliwatts // 1000,
        other_processes=max(0, len(processes) - own_processes) if processes else None,
        throttled=tuple(name for name, bit in _THROTTLES.items() if reasons & bit),
    )


@functools.cache
def _handle(uuid: str) -> Any:
    import pynvml

    try:
        pynvml.nvmlInit()
        return pynvml.nvmlDeviceGetHandleByUUID(f"GPU-{uuid}")
    except pynvml.NVMLError:  # As for a MIG slice.
        return None
