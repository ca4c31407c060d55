"""The cache: folders that appear whole or not at all, and hold no path of their own.

An entry is made in a scratch folder and renamed into place, so a kill or a full disk leaves only
scratch behind, which the next run sweeps away. Workspaces alone are built in place.
"""

import contextlib
import os
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from harness.system.files import hash_value, write_json

# Each section, and the pattern of its entries.
SECTIONS = {
    "sources": "*",
    "toolchains": "*",
    "checkouts": "*",
    "builds": "*/*",
    "workspaces": "*",
    "runs": "*",
    "histories": "*",
    "notes": "*",
}
WORKSPACES_VARIABLE = "KERNEL_HARNESS_WORKSPACES"


def disk_bytes(entry: Path) -> int:
    total = entry.stat().st_size if entry.is_file() else 0
    for folder, _, names in os.walk(entry):
        with contextlib.suppress(FileNotFoundError):
            total += sum(Path(folder, name).lstat().st_size for name in names)
    return total


class Cache:
    def __init__(self, root: Path) -> None:
        self.root = root.absolute()
        self._store = self.root / "v1"

    @classmethod
    def from_environment(cls) -> "Cache":
        if chosen := os.environ.get("KERNEL_HARNESS_CACHE"):
            return cls(Path(os.path.expanduser(chosen)))  # noqa: PTH111 - Path's would raise.
        import platformdirs

        return cls(platformdirs.user_cache_path("kernel-harness"))

    def path(self, section: str, name: str = "") -> Path:
        if section == "workspaces" and (chosen := os.environ.get(WORKSPACES_VARIABLE)):
            return Path(chosen).absolute() / "v1" / name
        return self._store / section / name

    def entries(self, section: str) -> list[Path]:
        return sorted(self.path(section).glob(SECTIONS[section]))

    def ensure(self, section: str, name: str, fill: Callable[[Path], object]) -> Path:
        """The entry, made first if need be. `fill` gets an empty folder, and may work beside it."""
        entry = self.path(section, name)
        if not entry.is_dir():
            with self.lock(f"{section}-{name}"):
                if not entry.is_dir():
                    with self.scratch() as scratch:
                        (scratch / "entry").mkdir()
                        fill(scratch / "entry")
                        self.publish(scratch / "entry", entry)
        self.mark_used(entry)
        return entry

    def publish(self, folder: Path, entry: Path) -> None:
        entry.parent.mkdir(parents=True, exist_ok=True)
        try:
            folder.rename(entry)
        except OSError:
            if not entry.is_dir():  # Otherwise another run got there first, with the same content.
                raise

    def recall(self, *subject: str) -> list[str] | None:
        """What `note` last wrote down on this subject."""
        file = self.path("notes", hash_value(subject)[:32])
        try:
            lines = msgspec.json.decode(file.read_bytes(), type=list[str])
        except (OSError, msgspec.DecodeError):
            return None
        self.mark_used(file)
        return lines

    def note(self, lines: list[str], *subject: str) -> None:
        if self.recall(*subject) != lines:
            with contextlib.suppress(OSError):  # A read-only cache still serves hits.
                write_json(self.path("notes", hash_value(subject)[:32]), lines)

    def mark_used(self, entry: Path) -> None:
        with contextlib.suppress(OSError):  # A read-only cache still serves hits.
            os.utime(entry)

    def remove(self, entry: Path) -> None:
        with self.scratch() as scratch, contextlib.suppress(FileNotFoundError):
            if entry.is_relative_to(self._store):
                entry.rename(scratch / "removed")
            else:  # It may be on another file system.
                shutil.rmtree(entry.rename(entry.with_name(f"removed-{scratch.name}")))

    def unused(self, section: str, days: float) -> list[Path]:
        cutoff = time.time() - days * 86_400
        found = []
        for entry in self.entries(section):
            with contextlib.suppress(FileNotFoundError):
                if entry.stat().st_mtime < cutoff:
                    found.append(entry)
        return found

    @contextlib.contextmanager
    def lock(self, name: str, timeout: float = -1) -> Iterator[None]:
        import filelock  # Slow to import, and a cache hit takes no lock.

        self.path("locks").mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(self.path("locks", name), timeout=timeout):
            yield

    @contextlib.contextmanager
    def scratch(self) -> Iterator[Path]:
        """An empty folder on the cache's file system. Its lock tells a sweep that it is in use."""
        self._sweep()
        folder = self.path("scratch", os.urandom(8).hex())
        with self.lock(folder.name):
            try:
                folder.mkdir(parents=True)
                yield folder
            finally:
                self._discard(folder)

    def _sweep(self) -> None:
        for folder in self.path("scratch").glob("*"):
            with contextlib.suppress(TimeoutError), self.lock(folder.name, timeout=0):
                self._discard(folder)

    def _discard(self, scratch: Path) -> None:
        shutil.rmtree(scratch, ignore_errors=True)
        self.path("locks", scratch.name).unlink(missing_ok=True)
