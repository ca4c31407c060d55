"""The requests that the coordinator sends to a worker, and the worker's reply."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from harness.codes import Code
from harness.ops.dtypes import Storage
from harness.platforms.base import Shared, Turn
from harness.platforms.emulation import EmulatorTools, Hazard, Schedule


class Buffer(Struct, frozen=True, tag=True):
    """Where a tensor lies in the arena."""

    dtype: Storage
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    start: int  # In bytes.
    end: int


Argument = Buffer | bool | int | float | str | None
LaunchMode = Literal["plain", "fenced", "capture", "replay"]
STAMP_BYTES = 4


class Call(Struct, frozen=True):
    arguments: list[Argument]
    workspace: tuple[int, int]  # Start and end in the arena.
    arena: Shared
    names: Sequence[str] = ()  # The name of each argument.
    outputs: Sequence[str] = ()
    unused: Sequence[str] = ()  # A Python function gets these arguments only if it requires them.


class GetReady(Struct, tag=True):
    """For a worker that has to wait before it may start its device. It takes no GPU memory."""

    for_python: bool


class StartDevice(Struct, tag=True):
    """No kernel is loaded yet, so a failure is the machine's fault."""

    for_python: bool = False
    emulator: EmulatorTools | None = None


class Load(Struct, tag=True):
    library: str  # The path of a shared library or a Python file.
    function: str


class SizeWorkspace(Struct, tag=True):
    arguments: list[Argument]


class Launch(Struct, tag=True):
    """A `fenced` launch runs on separately allocated copies, so that an overrun is detected."""

    call: Call
    mode: LaunchMode = "plain"


class LaunchAndCopy(Struct, tag=True):
    """Launch, copy the arena's first `size` bytes aside, and restore them as they were before.

    The device may still be at work when the reply comes, so a `Launch` must end the series.
    """

    call: Call
    size: int
    copy: int  # Where the copy goes.
    spare: int  # Where the first launch of the series saves the bytes that are restored.
    is_first: bool
    stamp: int  # Written to the STAMP_BYTES before the copy, once the copy is complete.


class LaunchOnBusyStream(Struct, tag=True):
    """The operands arrive on the call's stream only after at least `seconds`."""

    call: Call
    seconds: float


class MeasureGrowth(Struct, tag=True):
    """Repeat the call, and say how much memory each one keeps: at the `least`, or else at most."""

    call: Call
    least: bool


class Emulate(Struct, tag=True):
    """A launch on the emulator."""

    call: Call
    schedule: Schedule
    watch: bool  # Look for hazards.


class Detach(Struct, tag=True):
    """Unmap the arena, which is about to be freed."""


class PrepareTiming(Struct, tag=True):
    """Get ready to time this call, and warm up."""

    call: Call
    flush: tuple[int, int]  # Start and end of the memory that is written to empty the caches.
    core: int  # Both sides launch from the same CPU core, because cores differ in speed.


class Time(Struct, tag=True):
    launches: int


class ListKernels(Struct, tag=True):
    """List the device kernels that the timed call launches."""


Request = (
    GetReady
    | StartDevice
    | Load
    | SizeWorkspace
    | Launch
    | LaunchAndCopy
    | LaunchOnBusyStream
    | MeasureGrowth
    | Emulate
    | Detach
    | PrepareTiming
    | Time
    | ListKernels
)


class MemoryUse(Struct, frozen=True):
    """What a call takes, in bytes."""

    peak: int = 0  # Of what it allocates itself.
    kept: int = 0  # Not freed when it returns.
    workspace: int = 0

    @property
    def most(self) -> int:
        return self.workspace + self.peak


class Reply(Struct, frozen=True):
    error: Code | None = None
    message: str = ""
    workspace_bytes: int = 0
    turn: Turn | None = None
    kernels: list[str] = []
    hazards: list[Hazard] = []
    memory: MemoryUse = MemoryUse()
    cpu_seconds: float = 0.0  # Of a load or a launch, with the programs that it ran.
