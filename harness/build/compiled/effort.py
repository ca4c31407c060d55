"""The CPU time and the memory that compilers take."""

import sys
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

_SCRIPT, _FIGURES = Path(__file__).with_name("measured.py"), "effort"


class Effort(Struct, frozen=True):
    cpu_seconds: float
    peak_bytes: int


def measured(command: Sequence[str]) -> list[str]:
    """Returns a command that also notes its effort, in the folder that it runs in."""
    return [sys.executable, "-IS", str(_SCRIPT), _FIGURES, *command]


def effort_in(folder: Path) -> Effort:
    """Of all the measured commands that have succeeded there."""
    figures = list(map(float, (folder / _FIGURES).read_text().split()))
    return Effort(sum(figures[::2]), int(max(figures[1::2])) << 10)
