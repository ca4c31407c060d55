"""What a compile depended on: the files that it read, and those that it looked for.

A library can be reused wherever its footprint still holds, whatever else in the trees has changed.
"""

import os.path
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from harness.system.files import hash_file, hash_value


class Footprint(Struct, frozen=True):
    """Paths are the sandbox's, or absolute for the system's own headers."""

    read: dict[str, str]  # The sha256 of each.
    absent: dict[str, list[str]]  # By folder. Had one existed, it would have been read instead.
    present: list[str]  # Found by __has_include.

    def glue_sha256(self) -> str:
        return hash_value(
            {p: sha256 for p, sha256 in self.read.items() if p.startswith("project/")}
        )


class Trees:
    """The files behind one sandbox's paths. `hashes` is shared, so that each is read once a run."""

    def __init__(self, roots: Mapping[str, Path], hashes: dict[str, str | None]) -> None:
        self._roots = {name: str(root) for name, root in roots.items()}
        self._hashes = hashes

    def locate(self, path: str) -> str:
        end = path.find("/", len("pins/") if path.startswith("pins/") else 0)
        root = self._roots.get(path[:end])
        return root + path[end:] if root else path

    def has(self, path: str) -> bool:
        return os.path.isfile(self.locate(path))  # noqa: PTH113 - Path() is slow in a hot loop.

    def sha256(self, path: str) -> str | None:
        real = self.locate(path)
        if real not in self._hashes:
            try:
                self._hashes[real] = hash_file(real)
            except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
                self._hashes[real] = None
        return self._hashes[real]

    def match(self, footprint: Footprint) -> bool:
        return (
            all(self.sha256(path) == sha256 for path, sha256 in footprint.read.items())
            and all(map(self.has, footprint.present))
            and not any(self._has_any(folder, names) for folder, names in footprint.absent.items())
        )

    def _has_any(self, folder: str, names: list[str]) -> bool:
        if not os.path.isdir(self.locate(f"{folder}/")):  # noqa: PTH112
            return False
        return any(self.has(f"{folder}/{name}") for name in names)
