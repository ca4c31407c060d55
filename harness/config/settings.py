"""harness.yaml"""

from typing import TYPE_CHECKING, Annotated

from msgspec import Meta, Struct

from harness.config import values

if TYPE_CHECKING:
    Share = float
else:
    Share = values.Percentage  # Written "2.5%", held as 0.025.

Seconds = Annotated[int, Meta(ge=1, le=86_400)]


class Timeouts(Struct, frozen=True):
    case: Seconds = 10
    compile: Seconds = 1800


class Timing(Struct, frozen=True):
    """The slowdown that blocks a merge."""

    gpu_threshold: Share = 0.03
    cpu_threshold: Share = 0.25


class Settings(Struct, frozen=True):
    timeouts: Timeouts = Timeouts()
    timing: Timing = Timing()
