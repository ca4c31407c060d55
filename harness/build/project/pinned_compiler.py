"""Gives the project's build the compiler that a pin names, and proves that the build used it."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from harness.codes import Code
from harness.config.pins import CompilerPin
from harness.errors import UnavailableError
from harness.platforms import COMPILERS
from harness.system.reads import files_opened


class PinnedCompiler(NamedTuple):
    pin: CompilerPin
    toolkit: Path

    def variables(self, search_path: str) -> dict[str, str]:
        kind = COMPILERS[self.pin.compiler]
        return {
            **dict.fromkeys(kind.home_variables, str(self.toolkit)),
            kind.program_variable: str(self.toolkit / kind.program),
            "PATH": f"{self.toolkit / kind.path_folder}{os.pathsep}{search_path}",
        }

    @contextlib.contextmanager
    def watching(self) -> Iterator[set[Path]]:
        with files_opened(sorted({file.parent for file in self._proof})) as opened:
            yield opened

    def require_use(self, opened: set[Path]) -> None:
        """Running the compiler is not enough: a build may only ask for its version."""
        if not opened.issuperset(self._proof):
            name, kind = self.pin.name, COMPILERS[self.pin.compiler]
            raise UnavailableError(
                Code.UNREAD_PIN,
                f"the build compiled nothing with {name} {self.pin.version}, so the pin was not "
                f"tested. Take the compiler from ${kind.program_variable} or "
                f"${kind.home_variables[0]}. If the build needs no compiler, leave {name} out of "
                "`build.pins`",
            )

    @property
    def _proof(self) -> list[Path]:
        kind = COMPILERS[self.pin.compiler]
        return [(self.toolkit / path).resolve() for path in (kind.program, kind.header)]
