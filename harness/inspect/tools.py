"""The programs that read device code."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from harness.inspect.code import UnreadableError
from harness.system import process
from harness.system.text import one_line

_SECONDS = 600


class Tools(NamedTuple):
    disassembler: Path
    demangler: Sequence[str]
    extractor: Path | None = None  # Of NVIDIA's device code from a library.
    libraries: Path | None = None  # Where the vendor's runtime is, if the loader would not look.


def output_of(
    *command: str | Path, cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> str:
    finished = process.run(list(map(str, command)), cwd=cwd, env=env, timeout=_SECONDS)
    if finished.returncode:
        cause = one_line(finished.output) or process.describe_exit(finished.returncode)
        raise UnreadableError(f"{Path(command[0]).name} failed: {cause}")
    return finished.stdout
