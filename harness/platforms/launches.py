"""What a library asks of the GPU's runtime in a dry run, in the same terms for every vendor."""

from collections.abc import Callable
from typing import Protocol

from msgspec import Struct

from harness.codes import Code

STREAM = 0x57EA0  # The stream that the library is given.
ARENA = 0x2000_0000_0000  # Nothing is mapped here, so host code that reads an operand crashes.


class KernelLaunch(Struct, frozen=True):
    symbol: str
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    shared_bytes: int  # The dynamic part.
    occupancy: int  # With this block and this shared memory.


class Requests(Struct, omit_defaults=True):
    """Those of one call."""

    launches: list[KernelLaunch] = []
    # What a GPU would reject, or what is on another stream, with {} for the kernel's name.
    faults: dict[Code, tuple[str, str]] = {}  # The text, and the kernel's symbol.
    # A request for too much shared memory that was denied. The library may then ask for less.
    denied: tuple[str, str] | None = None
    peak_bytes: int = 0  # Of the device memory that it allocated.
    kept_bytes: int = 0
    held_bytes: int = 0  # What this and all earlier calls have kept.
    work: str = ""  # A hash of all that the GPU was given since the last call returned.
    multiprocessors: int | None = None  # How many the library was told of, if it has ever asked.


class StandInRuntime(Protocol):
    library: str  # A copy that calls the stand-in.

    def record(self, call: Callable[[], object]) -> Requests: ...


class CannotFollowError(Exception):
    """The library uses something that the stand-in lacks. The message names it."""
