"""The platforms that kernels are built for, and their targets. All vendor-specific code is here."""

from importlib import import_module
from typing import TYPE_CHECKING, Literal

from harness.platforms.base import Platform

_PACKAGES = "cpu", "cuda", "rocm"  # Each of these packages sets PLATFORM.
PLATFORMS: list[Platform] = [import_module(f"{__name__}.{name}").PLATFORM for name in _PACKAGES]
TARGETS = {target.name: target for platform in PLATFORMS for target in platform.targets()}
HOST = TARGETS["cpu"].platform  # Also provides an emulator's memory.
COMPILERS = {name: each for platform in PLATFORMS for name, each in platform.compilers.items()}

if TYPE_CHECKING:
    TargetName = str
    CompilerName = str
else:
    TargetName = Literal[tuple(TARGETS)]
    CompilerName = Literal[tuple(COMPILERS)]


def no_emulator_for(name: str) -> str:
    others = ", ".join(target.name for target in TARGETS.values() if target.has_emulator)
    return f"there is no emulator for {name}. There is one for {others}"


def showing_only(selectors: list[str]) -> dict[str, str]:
    """Returns the environment variables that hide every other GPU from a process."""
    names = (name for platform in PLATFORMS for name in platform.visibility_variables)
    return dict.fromkeys(names, ",".join(selectors))
