"""What a platform has to provide, and what a target is."""

import os
import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, Protocol

from msgspec import Struct

from harness.codes import Code
from harness.errors import HarnessError
from harness.platforms.code import DeviceKernel, ResourceWords
from harness.platforms.emulation import Abandon, Emulator, EmulatorTools
from harness.platforms.launches import CannotFollowError, StandInRuntime
from harness.platforms.toolchain import (
    Disassembler,
    PinnableCompiler,
    Toolchain,
    Toolchains,
    UnreadableError,
)

Action = Callable[[], None]


class Shared(Struct, frozen=True):
    """Lets another process map the arena."""

    handle: bytes
    size: int


class Turn(Struct, frozen=True):
    """Launches that were timed in a row. All figures are seconds."""

    seconds: list[float]
    span: float  # The device's time for all the launches, including the cache flushes.
    host: list[float] = []  # How long each call took to return. Empty on the CPU.
    waited: float = 0.0  # How much longer than `span` the host had to wait.


class KernelError(HarnessError):
    """A launch, or a call to the driver, failed in a worker."""


class SharedBlock(Protocol):
    """Device memory that the coordinator allocates, and that workers can map."""

    shared: Shared
    memory: Any  # An object that torch can view as a tensor.

    def free(self) -> None: ...


class Device(Protocol):
    stream: int

    def attach(self, arena: Shared) -> int:
        """Maps the arena, and returns its address."""

    def detach(self) -> None: ...

    def allocate(self, size: int) -> int:
        """Returns the address of new memory. If the device can, it detects an overrun."""

    def free_all(self) -> None: ...

    def copy(self, to: int, source: int, size: int) -> None: ...

    def synchronize(self) -> None: ...

    def write_word(self, address: int, value: int) -> None:
        """Writes 32 bits, in order with the copies."""

    def barrier(self) -> None:
        """Later work on any stream starts after all earlier work. The host does not wait."""

    def launch_when_busy(
        self, launch: Callable[[int], None], memory: range, seconds: float
    ) -> None:
        """Gives `launch` a stream that is busy, and only then puts the operands into `memory`.

        So the result is right only if all the work is in order with that stream.
        """

    def capture(self, launch: Action) -> Action:
        """Returns a function that replays the launch."""

    def kernels(self, launch: Action) -> list[str]:
        """Returns the symbols of the device kernels that the launch would start."""

    def time(self, launch: Action, count: int, flush: range) -> Turn:
        """Times `count` launches. The addresses in `flush` are written before each launch."""


def time_on_host(action: Action) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


class Gpu(NamedTuple):
    selector: str  # The value of a visibility variable that shows this GPU alone.
    name: str
    uuid: str
    targets: tuple[str, ...]  # The targets whose code it can run.
    flops_per_second: int = 0  # Of dense 16-bit tensor-core work. Zero if unknown.
    bytes_per_second: int = 0
    multiprocessors: int = 0
    memory_bytes: int = 0


class GpuState(Struct, frozen=True, omit_defaults=True):
    """A field is None if the driver does not report it."""

    sm_mhz: int | None
    memory_mhz: int | None
    celsius: int | None
    watts: int | None
    other_processes: int | None  # Processes in another container may be missed.
    throttled: tuple[str, ...] = ()

    @property
    def is_braked(self) -> bool:
        """Ignores the power cap: a busy GPU always reaches it, and it slows both sides equally."""
        return any(reason.startswith("hardware") for reason in self.throttled)


class Sanitizer(NamedTuple):
    """A tool that reports a kernel's accesses outside its buffers."""

    command: list[str]  # Put in front of the worker's command.
    report: re.Pattern[str]  # Group 1 is a bad access that the tool printed.


class Platform(Protocol):
    """One vendor's way to build, read and run kernels. The defaults suit a platform with no GPU."""

    torch_backend: str = ""  # The attribute of torch.version that a suitable build of torch sets.
    visibility_variables: tuple[str, ...] = ()  # The first variable that is set chooses the GPUs.
    one_stream_variables: Mapping[str, str] = {}  # For a process that uses only one stream.
    flush_bytes: int = 0  # Written before a timed launch. Several times the largest cache.
    resource_words: ResourceWords = {}
    downloaded_toolchain: str = ""  # What is downloaded if the machine has no toolchain.
    compilers: Mapping[str, PinnableCompiler] = {}  # By the value of a pin's `compiler`.
    torch_compiler: str = ""  # The program that compiles the device code of a torch extension.
    container_options: str | None = None  # The options of `docker create` that show the GPUs.
    has_dry_run: bool = False  # Whether it has a `stand_in`.
    caveat: str = ""  # For `doctor` to print.

    def targets(self) -> "Iterable[Target]": ...

    def toolchain(
        self, target: str, toolchains: Toolchains, cuda_headers: bool, pinned: Path | None
    ) -> Toolchain:
        """`pinned` is the toolkit of a compiler's pin, which replaces the machine's."""

    def build_variables(self, target: str) -> dict[str, str]:
        """Variables that make a project's torch or CMake build compile for this target alone."""
        return {}

    def triton_target(self, target: str) -> tuple[str, int | str, int]:
        """The fields of Triton's GPUTarget: the backend, the architecture and the warp's size."""
        raise KernelError(Code.NO_COMPILER, "Triton does not compile for the platform")

    def cute_variables(self, target: str) -> dict[str, str]:
        """Variables that make the CuTe DSL compile for this target, if it can."""
        return {}

    def disassembler(self, toolchains: Toolchains, is_pinned: bool = False) -> Disassembler:
        """The code of a pinned compiler may be too new for the machine's own tools."""
        raise UnreadableError("the platform has no device code")

    def read_kernels(self, library: Path, target: str, tools: Disassembler) -> list[DeviceKernel]:
        return []

    def stand_in(
        self,
        target: str,
        library: Path,
        kernels: Mapping[str, DeviceKernel],
        give_up: Callable[[str], NoReturn],
    ) -> StandInRuntime:
        """For a dry run. It writes to the current folder. `give_up` ends the process."""
        raise CannotFollowError("the platform has no stand-in for its runtime")

    def gpus(self) -> Sequence[Gpu]:
        """The GPUs that this process may use. They are found without torch."""
        return ()

    def has_driver(self) -> bool:
        return False

    def driver_version(self) -> str:
        return "unknown"

    def gpu_state(self, gpu: Gpu, own_processes: int) -> GpuState | None:
        return None

    def why_torch_is_unfit(self, version: str) -> str | None:
        """A guess from torch's version, for `doctor`, which does not import torch."""
        return None

    def sanitizer(self) -> Sanitizer | None:
        return None

    def emulator_tools(self, toolchains: Toolchains) -> EmulatorTools:
        """This and `open_emulator` are needed only if a target of the platform has an emulator."""
        raise KernelError(Code.NO_WORKER, "the platform has no emulator")

    def open_emulator(self, target: str, tools: EmulatorTools, abandon: Abandon) -> Emulator:
        raise KernelError(Code.NO_WORKER, "the platform has no emulator")

    def warm_up(self) -> None:
        """Does the slow part of `open_device`, if another thread can do that in advance."""
        return

    def open_device(self) -> Device: ...

    def has_barrier(self) -> bool:
        """Whether its devices have a `barrier`."""
        return True

    def loadable(self, library: str) -> str:
        """Returns the file that a worker loads for this library, given the machine's runtime."""
        return library

    def free_gpu_bytes(self) -> int:
        return 0

    def allocate_shared(self, size: int) -> SharedBlock: ...

    def selector(self, ordinal: int) -> str:
        """Returns the `Gpu.selector` of the GPU that the driver lists at this position."""
        chosen = next(filter(None, map(os.environ.get, self.visibility_variables)), None)
        return chosen.split(",")[ordinal].strip() if chosen else str(ordinal)

    def has_lost_gpu(self) -> bool:
        """Whether the machine has a driver that finds no GPU, although nobody hid the GPUs."""
        is_hidden = any(name in os.environ for name in self.visibility_variables)
        return not is_hidden and self.has_driver() and not self.gpus()


class Target(NamedTuple):
    name: str
    platform: Platform
    has_device_code: bool = True  # Its libraries can be inspected.
    needs_gpu: bool = True  # Its kernels run on a GPU, and are timed against the GPU threshold.
    gpu_sized: bool = True  # Its cases are large enough to fill a GPU, and include CUDA graphs.
    has_emulator: bool = False
    is_emulated: bool = False  # Its kernels run on the emulator, and so cannot be timed.

    def emulated(self) -> "Target":
        return self._replace(needs_gpu=False, gpu_sized=False, is_emulated=True)

    def toolchain(
        self, toolchains: Toolchains, cuda_headers: bool = False, pinned: Path | None = None
    ) -> Toolchain:
        return self.platform.toolchain(self.name, toolchains, cuda_headers, pinned)

    def gpus(self) -> list[Gpu]:
        """The GPUs of this machine that can run the target."""
        present = () if self.is_emulated else self.platform.gpus()
        return [gpu for gpu in present if self.name in gpu.targets]

    def gpu(self) -> Gpu | None:
        return next(iter(self.gpus()), None)

    def runs_here(self) -> bool:
        return not self.needs_gpu or bool(self.gpus())

    def machine(self) -> dict[str, str]:
        """Describes the hardware that this target's results are measured on."""
        machine = {"cpu": os.uname().machine}
        if gpu := self.gpu():
            machine |= {"gpu": gpu.name, "driver": self.platform.driver_version()}
        return machine | {"emulated": self.name} if self.is_emulated else machine
