"""Keeps the device code that an entry point compiles at run time, so that it can be inspected.

A JIT's cache also holds what earlier runs compiled, so we keep only the files that Python opens.
"""

import contextlib
import os
import shutil
import sys
import zlib
from pathlib import Path

from harness.runtime.protocol import Buffer, Call
from harness.system.files import hash_file

FOLDER_VARIABLE = "KERNEL_HARNESS_JIT_CODE"
_DEVICE_CODE = ".cubin", ".hsaco"
_PATH_IN_EVENT = {"open": 0, "ctypes.dlopen": 0, "import": 1}  # Which of its arguments it is.


def kept_files(top: Path, library: Path) -> list[tuple[str, Path]]:
    """Returns each copy with its name. `library` is a side's file in an output folder."""
    paths = sorted(_folder_of(top, library).glob("*"))
    return [(path.name.partition(".")[0], path) for path in paths]


def _folder_of(top: Path, library: Path) -> Path:
    return top / library.parent.name / library.name


class JitCode:
    def __init__(self, top: Path) -> None:
        self._top, self._opened = top, dict[str, None]()
        self._caches = f"{Path(os.environ['HOME']).parent}/"  # A side's JIT caches lie here.
        sys.addaudithook(self._note)

    def _note(self, event: str, arguments: tuple[object, ...]) -> None:
        if event in _PATH_IN_EVENT and isinstance(
            path := arguments[_PATH_IN_EVENT[event]], str | Path
        ):
            text = str(path)
            if text.endswith(_DEVICE_CODE) or (
                text.endswith(".so") and text.startswith(self._caches)
            ):
                self._opened[text] = None

    def keep(self, library: Path, call: Call) -> None:
        """Copies what has been opened since the last call.

        A copy is named after the call, which pairs it with the other side's variant for that call.
        """
        if not (opened := list(self._opened)):
            return
        shape = next(each.shape for each in call.arguments if isinstance(each, Buffer))
        label = f"{'x'.join(map(str, shape))}-{zlib.crc32(repr(call.arguments).encode()):08x}"
        (folder := _folder_of(self._top, library)).mkdir(parents=True, exist_ok=True)
        for number, path in enumerate(map(Path, opened)):
            with contextlib.suppress(FileNotFoundError):  # It was a temporary file, or a guess.
                # Other lanes write here too. With its hash in its name, a copy never changes.
                copy = shutil.copyfile(path, self._top / f"partial-{os.getpid()}")
                copy.replace(folder / f"{label}-{number}.{hash_file(copy)[:16]}{path.suffix}")
        self._opened.clear()
