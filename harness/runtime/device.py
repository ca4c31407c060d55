"""What a worker needs of the processor that its kernel runs on. It has no use for torch."""

import time
from collections.abc import Callable
from typing import Protocol

from harness.runtime.protocol import Shared, Turn
from harness.system.gpus import Platform

Action = Callable[[], None]


class Device(Protocol):
    stream: int

    def attach(self, arena: Shared) -> int:
        """Maps the arena, and returns its address."""

    def detach(self) -> None: ...

    def allocate(self, size: int) -> int:
        """Memory past whose end an access is noticed, where the device can notice it."""

    def free_all(self) -> None: ...

    def copy(self, to: int, source: int, size: int) -> None: ...

    def synchronize(self) -> None: ...

    def capture(self, launch: Action) -> Action:
        """Returns what replays the launch."""

    def kernels(self, launch: Action) -> list[str]:
        """The symbols of the device kernels that it would start."""

    def time(self, launch: Action, count: int, flush: range) -> Turn:
        """`flush` holds the addresses to write before each launch."""


def on_the_clock(action: Action) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def open_device(platform: Platform) -> Device:
    from harness.runtime.drivers import open_driver
    from harness.runtime.gpu import GpuDevice
    from harness.runtime.host import Host

    return Host() if platform == "cpu" else GpuDevice(open_driver(platform))
