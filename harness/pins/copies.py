"""Finds a pin's copies: undeclared places in the repository that pin the same upstream."""

import contextlib
import functools
import json
import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from packaging.version import InvalidVersion, Version

from harness.config.document import YAML_SUFFIXES, Document
from harness.config.held_pins import read_text
from harness.config.pin_file import PinFile
from harness.config.pins import CompilerPin, GitPin, Pin, ProjectFiles, ranges_of, upstream_keys
from harness.config.project import MARKERS, Project
from harness.errors import InputError
from harness.pin_formats.entry import Entry
from harness.pin_formats.submodules import submodule_entries
from harness.pin_formats.table import format_of, read_entries, selectors, worth_reading
from harness.pin_formats.textfile import TextFile
from harness.system.snapshot import MissingSubmoduleError
from harness.system.urls import canonical, located

if TYPE_CHECKING:  # Slow to import, and finding copies needs no upstream.
    from harness.pins.upstreams import Upstreams

_HASH = re.compile(r"[0-9a-f]{7,64}")


class Copy(NamedTuple):
    path: str  # From the top of the repository.
    entry: str | None  # The `entry:` value that selects the copy. None for a submodule.
    ref: str | None  # None if the copy floats, or its ref is unknown.
    line: int | None = None

    @property
    def place(self) -> str:
        return f"{self.path}:{self.line}" if self.line else self.path

    def as_pin_file(self, pin: Pin, files: ProjectFiles) -> PinFile:
        """Makes the file in pins/ that would declare this copy."""
        keys = upstream_keys(pin)
        keys["file"] = os.path.relpath(files.snapshot.top / self.path, files.home)
        if self.entry:
            keys["entry"] = self.entry
        text = json.dumps(keys, ensure_ascii=False)
        return PinFile(pin.name, Document(text.encode(), self.place))


def find_copies(
    pin: Pin, project: Project, files: ProjectFiles, paths: Collection[str]
) -> list[Copy]:
    """Searches the working tree. `paths` start from the top of the repository."""
    found = list[Copy]()
    for path in _of_this_project(sorted(paths), project, files):
        with contextlib.suppress(ValueError, OSError):  # An unreadable file pins nothing.
            if content := worth_reading(f"{project.top}/{path}"):
                text = TextFile(content)
                declared = set(_declared_offsets(project, files, path, text))
                found += _in_file(pin, files, path, text, declared)
    declared_paths = {files.from_top(p.submodule) for p in project.pins.values() if p.submodule}
    submodules = (copy for copy in _submodules(pin, files) if copy.path in paths)
    return found + [copy for copy in submodules if copy.path not in declared_paths]


def earlier_ref(copy: Copy, pin: Pin, files: ProjectFiles) -> str | None:
    """Returns the ref that the copy has in `files`, an earlier state of the repository."""
    try:
        if copy.entry:
            text = TextFile(files.snapshot.read(copy.path) or b"")
            earlier = list(_in_file(pin, files, copy.path, text, ()))
        else:
            earlier = [each for each in _submodules(pin, files) if each.path == copy.path]
    except (ValueError, MissingSubmoduleError):
        return None
    return next((each.ref for each in earlier if each.entry == copy.entry), None)


def _of_this_project(paths: Iterable[str], project: Project, files: ProjectFiles) -> Iterator[str]:
    """Leaves out the files in pins/, and the folders of the repository's other projects."""
    home = files.from_top(".")

    @functools.cache
    def lies_in_another(folder: str) -> bool:
        if not folder or f"{home}/".startswith(f"{folder}/"):
            return False
        has_marker = any((project.top / folder / name).exists() for name in MARKERS)
        return has_marker or lies_in_another(posixpath.dirname(folder))

    for path in filter(format_of, paths):
        folder, name = posixpath.split(path)
        is_declaration = posixpath.basename(folder) == "pins" and name.endswith(YAML_SUFFIXES)
        if not is_declaration and not lies_in_another(folder):
            yield path


def _declared_offsets(
    project: Project, files: ProjectFiles, path: str, text: TextFile
) -> Iterator[int]:
    for name, pin in project.pins.items():
        if pin.holder and files.from_top(pin.holder.file) == path:
            with contextlib.suppress(InputError):
                held = read_text(project.pin_files[name], files, text)
                yield from (entry.ref_offset for entry in held.entries)


def _in_file(
    pin: Pin, files: ProjectFiles, path: str, text: TextFile, declared: Collection[int]
) -> Iterator[Copy]:
    entries = read_entries(text.text, path)
    for entry, selector in zip(entries, selectors(entries), strict=True):
        if entry.evident and _is_of(pin, entry, files) and entry.ref_offset not in declared:
            yield Copy(path, selector, _ref_of(entry, pin), text.line_at(entry.ref_offset))


def _submodules(pin: Pin, files: ProjectFiles) -> Iterator[Copy]:
    with contextlib.suppress(ValueError):
        for entry in submodule_entries(files.snapshot, "."):
            if _is_of(pin, entry, files):
                yield Copy(str(entry.variable), None, _ref_of(entry, pin))


def _is_of(pin: Pin, entry: Entry, files: ProjectFiles) -> bool:
    if isinstance(pin, CompilerPin):
        return entry.compiler == pin.compiler
    if not isinstance(pin, GitPin):
        return entry.package == pin.project
    urls = {pin.upstream, *map(canonical, pin.held_urls)}
    return entry.url is not None and canonical(located(entry.url.text, files.home)) in urls


def _ref_of(entry: Entry, pin: Pin) -> str | None:
    """A lower bound is no copy of an exact pin: locking a newer version need not raise it."""
    if entry.is_range and not ranges_of(pin):
        return None
    return entry.value.text if entry.value and entry.value.known else None


def is_in_step(pin: Pin, ref: str | None, upstreams: "Upstreams | None") -> bool:
    """Whether `ref` names the pin's revision. Comparing a tag with a hash needs `upstreams`."""
    if ref is None:
        return False
    if not isinstance(pin, GitPin):
        try:
            return Version(ref) == Version(pin.version)
        except InvalidVersion:
            return ref == pin.version
    shorter, longer = sorted((ref.lower(), pin.revision.lower()), key=len)
    hashes = sum(bool(_HASH.fullmatch(each)) for each in (shorter, longer))
    if hashes != 1 or not upstreams:
        return longer.startswith(shorter) if hashes == 2 else ref == pin.revision
    found = [upstreams.history(pin).resolve(each) for each in (ref, pin.revision)]
    # A branch moves by itself, so it is not in step even if it is at the pin's commit now.
    commits = {each.commit if each and each.kind != "branch" else None for each in found}
    return len(commits) == 1 and None not in commits
