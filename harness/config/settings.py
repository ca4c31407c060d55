"""harness.yaml"""

from typing import Annotated

from msgspec import Meta, Struct

from harness.config.values import Duration, Share

Seconds = Annotated[int, Meta(ge=1, le=86_400)]


class Timeouts(Struct, frozen=True):
    case: Seconds = 10
    compile: Seconds = 1800


class Thresholds(Struct, frozen=True):
    """The slowdown that blocks a merge."""

    gpu_threshold: Share = 0.01
    cpu_threshold: Share = 0.25
    floor: Duration = 0.5e-6
    launch_threshold: Share = 0.25
    launch_floor: Duration = 2e-6


class Settings(Struct, frozen=True):
    timeouts: Timeouts = Timeouts()
    timing: Thresholds = Thresholds()
