"""Pins as they were at a commit. Whatever cannot be read there is left out."""

import contextlib
from collections.abc import Collection
from pathlib import PurePosixPath

from harness.config.document import Document
from harness.config.pin_file import PinFile
from harness.config.pins import Pin, ProjectFiles
from harness.config.project import YAML_SUFFIXES
from harness.errors import InputError


def pin_files_at(files: ProjectFiles, names: Collection[str] | None = None) -> dict[str, PinFile]:
    found = {}
    with contextlib.suppress(ValueError):
        for path in map(PurePosixPath, files.snapshot.names(files.from_top("pins"))):
            name, label = path.stem.lower(), f"pins/{path}"
            if path.suffix.lower() in YAML_SUFFIXES and (names is None or name in names):
                with contextlib.suppress(InputError, ValueError):
                    content = files.snapshot.read(files.from_top(label)) or b""
                    found[name] = PinFile(name, Document(content, label))
    return found


def pin_at(pin_file: PinFile, files: ProjectFiles) -> Pin | None:
    try:
        return pin_file.pin(files)
    except InputError:
        return None
