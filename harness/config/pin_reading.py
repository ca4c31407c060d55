"""Reads the value of a pin, in the working tree or at an earlier commit."""

import contextlib
from collections.abc import Collection
from pathlib import PurePosixPath

from harness.config.document import YAML_SUFFIXES, Document
from harness.config.pin_file import PinFile
from harness.config.pins import CompilerPin, GitPin, Pin, ProjectFiles, ReleasePin
from harness.errors import InputError


def read_pin(pin_file: PinFile, files: ProjectFiles) -> Pin:
    if pin_file.keys.file:
        from harness.config.held_pins import read_held  # The pin parsers are slow to import.

        return read_held(pin_file, files).pin
    keys, document = pin_file.keys, pin_file.document
    if (url := pin_file.url(files)) and keys.commit:
        fields = pin_file.pin_fields(document.where("commit"))
        return GitPin(**fields, url=url, revision=keys.commit)
    if keys.pypi and keys.version and keys.sha256:
        fields = pin_file.pin_fields(document.where("sha256"))
        return ReleasePin(**fields, project=keys.pypi, version=keys.version, sha256=keys.sha256)
    if keys.compiler and keys.version:
        fields = pin_file.pin_fields(document.where("version"))
        return CompilerPin.of(keys.compiler, keys.version, fields)
    if keys.version:
        advice = "To learn the hash, write 64 zeros in quotes and run `kernel-harness fetch`."
        raise document.error(f"the key 'sha256' is missing. {advice}", "pypi")
    kind, missing = (
        ("git", "commit") if keys.git else ("pypi" if keys.pypi else "compiler", "version")
    )
    advice = "If another file holds the pin, name that file with `file:`."
    raise document.error(f"the key '{missing}' is missing. {advice}", kind)


def pin_files_at(files: ProjectFiles, names: Collection[str] | None = None) -> dict[str, PinFile]:
    """Returns the pin files of a commit by name, leaving out any file that cannot be read."""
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
        return read_pin(pin_file, files)
    except InputError:
        return None
