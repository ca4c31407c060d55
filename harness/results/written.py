"""The list of the files that runs have written into an output folder, with their hashes.

It is what proves a file to be ours, and not the user's, before it is removed or replaced.
"""

import os
from pathlib import Path

from harness.system.files import hash_file, write_atomically


class WrittenFiles:
    def __init__(self, root: Path) -> None:
        self._root, self._file = root, root / ".kernel-harness"

    def exists(self) -> bool:
        return self._file.exists()

    def __contains__(self, path: Path) -> bool:
        return bool(self._hashes_of(path))

    def is_unchanged(self, path: Path) -> bool:
        hashes = self._hashes_of(path)
        return bool(hashes) and hash_file(path) in hashes

    def add(self, path: Path, sha256: str) -> None:
        """Before the file takes its name, so that a run which is killed leaves none unlisted."""
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW
        with os.fdopen(os.open(self._file, flags, 0o666), "w") as file:
            file.write(f"{sha256}  {path.relative_to(self._root)}\n")

    def clear(self) -> None:
        write_atomically(self._file, b"")

    def _hashes_of(self, path: Path) -> set[str]:
        """Read anew each time, since the runs of several shards may share the folder."""
        text = self._file.read_text(errors="replace") if self._file.is_file() else ""
        ending = f"  {path.relative_to(self._root)}"
        return {line.removesuffix(ending) for line in text.splitlines() if line.endswith(ending)}
