"""What a trace depended on: the files that it read, and those that it listed or looked for."""

import contextlib
import functools
import importlib.util
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from harness.build.compiled.footprint import Disk, Trees, is_in_a_tree
from harness.build.compiled.generate import in_trees
from harness.system.cache import Cache
from harness.system.files import hash_value

# A path with one of these endings was only listed, or only looked for.
_LISTED, _PROBED = "/", "/?"
_EVENTS = {  # Which of the event's arguments is the path, and its ending.
    "open": (0, ""),
    "import": (1, ""),
    "ctypes.dlopen": (0, ""),
    "os.listdir": (0, _LISTED),
    "os.scandir": (0, _LISTED),
}
_INCIDENTAL = {b"__pycache__", b".git"}


def watch() -> set[tuple[str, str]]:
    """Returns a set that will hold each path that this process uses, as written, and its ending."""
    used = set[tuple[str, str]]()

    def note(path: object, ending: str) -> None:
        if isinstance(path, str | bytes | os.PathLike):
            text = str(Path(os.fsdecode(path)).absolute())
            with contextlib.suppress(ValueError):
                text = importlib.util.source_from_cache(text)
            used.add((text.encode(errors="replace").decode(), ending))

    def audit(event: str, arguments: tuple[object, ...]) -> None:
        if event in _EVENTS:
            note(arguments[_EVENTS[event][0]], _EVENTS[event][1])

    def probe(function: Callable[..., Any], path: object, *args: Any, **kwargs: Any) -> Any:
        note(path, _PROBED)
        return function(path, *args, **kwargs)

    sys.addaudithook(audit)
    for name in ("stat", "lstat", "access"):  # Python audits none of these.
        setattr(os, name, functools.partial(probe, getattr(os, name)))
    return used


def in_sandbox_terms(
    used: Iterable[tuple[str, str]], sandbox: Path, roots: Mapping[str, Path], cache: Cache
) -> list[str]:
    """Keeps the paths that a change can edit. A path through a link stays as it was written."""
    found, elsewhere = set[str](), dict[str, set[Path]]()
    for path, ending in used:
        if is_in_a_tree(written := path.removeprefix(f"{sandbox.resolve()}/")):
            found.add(written + ending)
        else:
            folder, name = os.path.split(path)  # The name itself may be a link that is retargeted.
            real = os.path.realpath(path), os.path.normpath(f"{os.path.realpath(folder)}/{name}")
            elsewhere.setdefault(ending, set()).update(map(Path, real))
    for ending, paths in elsewhere.items():
        found |= {path + ending for path in in_trees(paths, roots, cache)}
    return sorted(found)


def is_content(path: str) -> bool:
    return not path.endswith((_LISTED, _PROBED))


def states(paths: Iterable[str], roots: Mapping[str, Path]) -> dict[str, str | None]:
    """Returns what each use would find now. A new name in a listed folder may hide a module."""
    trees = Trees(roots, Disk())

    def state(path: str) -> str | None:
        if is_content(path):
            return trees.sha256(path)
        place = Path(trees.locate(path).removesuffix("?"))
        with contextlib.suppress(OSError):
            if path.endswith(_LISTED):
                return hash_value(sorted(set(os.listdir(bytes(place))) - _INCIDENTAL))  # noqa: PTH208
            link = bytes(place.readlink()) if place.is_symlink() else None
            return hash_value([place.is_file(), place.is_dir(), link])
        return None

    return {path: state(path) for path in paths}
