"""What a compile depended on: the files that it read, and those that it looked for.

A library can be reused wherever its footprint still holds, whatever else in the trees has changed.
"""

import functools
import os
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from harness.system.files import hash_file


class Footprint(Struct, frozen=True):
    """Paths are the sandbox's, or absolute for the system's own headers."""

    read: dict[str, str]  # The sha256 of each.
    absent: dict[str, list[str]]  # By folder. Had one existed, it would have been read instead.
    present: list[str]  # Found by __has_include.

    def glue(self) -> dict[str, str]:
        """The project's own files among those read, by their paths in the project."""
        own = (path for path in self.read if path.startswith("project/"))
        return {path.removeprefix("project/"): self.read[path] for path in own}


class Disk:
    """Reads each file and folder once, however many footprints name it."""

    def __init__(self) -> None:
        self.sha256 = functools.cache(_sha256)
        self.listing = functools.cache(_listing)


class Trees:
    """The files behind one sandbox's paths."""

    def __init__(self, roots: Mapping[str, Path], disk: Disk) -> None:
        self._roots = {name: str(root) for name, root in roots.items()}
        self._disk = disk

    def locate(self, path: str) -> str:
        end = path.find("/", len("pins/") if path.startswith("pins/") else 0)
        root = self._roots.get(path[:end])
        return root + path[end:] if root else path

    def has(self, path: str) -> bool:
        folder, _, name = self.locate(path).rpartition("/")
        return name in self._disk.listing(f"{folder}/")

    def sha256(self, path: str) -> str | None:
        return self._disk.sha256(self.locate(path))

    def match(self, footprint: Footprint) -> bool:
        return (
            all(self.sha256(path) == sha256 for path, sha256 in footprint.read.items())
            and all(map(self.has, footprint.present))
            and all(
                self._disk.listing(self.locate(f"{folder}/")).isdisjoint(names)
                for folder, names in footprint.absent.items()
            )
        )


def _sha256(file: str) -> str | None:
    try:
        return hash_file(file)
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
        return None


def _listing(folder: str) -> frozenset[str]:
    """The names of its files. A compiler passes over a folder that has a header's name."""
    try:
        with os.scandir(folder) as entries:
            return frozenset(entry.name for entry in entries if entry.is_file())
    except OSError:
        return frozenset()
