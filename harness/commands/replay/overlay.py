"""The files that a past commit gets from today: harness.yaml, the kernels and the pins' policy."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import yaml

from harness.change.location import RepositoryLocation
from harness.change.pin_history import PastBump, pin_in_the_past
from harness.config.document import YAML_SUFFIXES
from harness.config.pin_file import PinFile, PinKeys
from harness.config.pins import Pin, Policy, upstream_keys
from harness.config.project import MARKERS, Project, find_yaml
from harness.system.contents import Contents
from harness.system.files import files_under
from harness.system.repository import Repository
from harness.system.yaml_nesting import LOADER

_VALUE_KEYS = [key for key in PinKeys.__struct_fields__ if key not in Policy.__struct_fields__]
_POLICY_OF_GIT = "track", "follow", "tags"
_STAND_INS = ".harness/replay"


class PastPins(NamedTuple):
    """One side's pin files: today's policy, with the value of that time."""

    texts: dict[str, bytes]  # By path from the project's folder.
    absent: list[str]  # The pins that the commit did not have. They get a stand-in value.


class Overlay:
    def __init__(self, today: Project, location: RepositoryLocation, folder: Path) -> None:
        """Copies today's files to `folder`, so that an edit during a long replay is not used."""
        self.today, self.location, self.folder = today, location, folder
        files, names = location.now(), _config_files(today, location)
        Contents({files.from_top(name): today.root / name for name in names}).write(folder)
        self.digest = Contents(
            {path: folder / path for path in map(files.from_top, names)}
        ).digest()
        self._pin_texts = {
            name: (today.root / file.document.label).read_bytes()
            for name, file in today.pin_files.items()
        }

    def pins_of(self, bump: PastBump) -> tuple[PastPins, PastPins]:
        """Returns base's and head's pin files."""
        sides = PastPins({}, []), PastPins({}, [])
        states = self.location.at(bump.parent), self.location.at(bump.commit)
        for name, file in self.today.pin_files.items():
            found = [pin_in_the_past(file, state) for state in states]
            # The stand-in is the other side's value if it has one, so that the pin does not move.
            known = ((then, pin) for then, pin in found if pin)
            stand_in = next(known, (file, self.today.pins[name]))
            for side, (then, pin) in zip(sides, found, strict=True):
                if not pin:
                    side.absent.append(name)
                keys = self._keys_in(then) if pin else self._keys_without_holder(*stand_in, side)
                side.texts[file.document.label] = _with_value(self._pin_texts[name], keys)
        return sides

    def _keys_in(self, file: PinFile) -> dict[str, str | None]:
        keys = {key: getattr(file.keys, key) for key in _VALUE_KEYS}
        return keys | {"git": file.url(self.location.now())}  # A relative path would move.

    def _keys_without_holder(
        self, file: PinFile, pin: Pin, side: PastPins
    ) -> dict[str, str | None]:
        if not pin.holder:
            return self._keys_in(file)
        # A pin's own file cannot hold a tag, or a version without its hash. A text file can.
        side.texts[path := f"{_STAND_INS}/{pin.name}.txt"] = f"{pin.revision}\n".encode()
        return {**upstream_keys(pin), "file": path, "subdir": pin.subdir}


def is_config(path: str) -> bool:
    """Whether the harness would read this path of a project. A past commit must not keep it."""
    name, suffix = Path(path).stem.lower(), Path(path).suffix.lower()
    match Path(path).parts:
        case ["pins", _]:
            return suffix in YAML_SUFFIXES
        case ["kernels", _, _]:
            return name == "kernel" and suffix in YAML_SUFFIXES
    return path.lower() in MARKERS


def _with_value(pin_file: bytes, keys: dict[str, str | None]) -> bytes:
    """Returns the pin file with these keys in place of its value. The policy stays as typed."""
    dropped = [*_VALUE_KEYS, *(_POLICY_OF_GIT if keys.get("pypi") else ())]
    policy = [(key, value) for key, value in _entries(pin_file) if key.value.lower() not in dropped]
    given = json.dumps({key: value for key, value in keys.items() if value}, ensure_ascii=False)
    root = yaml.MappingNode("tag:yaml.org,2002:map", _entries(given.encode()) + policy)
    return str(yaml.serialize(root)).encode()


def _entries(mapping: bytes) -> list[tuple[yaml.Node, yaml.Node]]:
    root = yaml.compose(mapping, LOADER)
    assert root
    return list(root.value)


def _config_files(today: Project, location: RepositoryLocation) -> list[str]:
    marker = find_yaml(today.root, "harness")
    assert marker
    names = {marker.name, *Repository(location.folder).files("kernels")}
    if any(kernel.description not in names for kernel in today.kernels.values()):
        names.update(map(str, files_under(today.root, ["kernels"])))  # git ignores the kernels.
    names -= set(_sources_in_kernels(location))
    for kernel in today.kernels.values():
        names.update(filter(None, (kernel.description, kernel.op_file, *kernel.saved.values())))
    paths = ((name, today.root / name) for name in sorted(names))
    return [name for name, path in paths if path.is_file() or path.is_symlink()]


def _sources_in_kernels(location: RepositoryLocation) -> Iterator[str]:
    """A project may have had a kernels/ before it had a harness.yaml. Those files are sources."""
    repository = Repository(location.folder)  # git reads and prints paths from this folder.
    edits = repository.git.must("rev-list", "--first-parent", "HEAD", "--", *MARKERS).stdout.split()
    if before := repository.commit(f"{edits[-1]}^" if edits else "HEAD"):
        paths = repository.git.ls_tree("-r", before, "--", "kernels")
        if not any(map(is_config, paths)):
            yield from paths
