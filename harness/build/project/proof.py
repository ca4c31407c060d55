"""Proves that the project's build compiled the pinned tree, and that its modules get imported.

A build can succeed without either: it may download a wheel, or find the system's headers first.
"""

import filecmp
import functools
import importlib.metadata
import os
import sys
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from harness.codes import Code
from harness.errors import UnavailableError
from harness.results.workspace import Workspace
from harness.system.contents import walk
from harness.system.sources import has_source
from harness.system.text import some_of

_LANDMARKS = 24  # How many files to sample, to recognise a copy of a tree in any version.
# Many packages install these modules by accident, so they do not identify a copy of the project.
_GENERIC_MODULES = {
    *("test", "tests", "testing", "benchmark", "benchmarks", "example", "examples"),
    *("doc", "docs", "scripts", "tools", "utils", "src", "csrc", "third_party"),
}


class Use(NamedTuple):
    read: list[str]  # The files that the build read, relative to the top of the pin's tree.
    altered: list[str]  # The read files that differ from the pin's, by their paths in the build.
    has_source: bool


def use_of(tree: Path, workspace: Path, opened: Collection[Path] | None) -> Use:
    """Returns what the build read from any copy of the tree, even one that the build fetched.

    With no `opened`, every file counts as read.
    """
    paths = sorted(path for path, file in walk(tree) if file.is_file())
    read, altered = set[str](), list[str]()
    for copy in list(_copies(paths, workspace)):
        used = [p for p in paths if (copy / p).is_file() and (opened is None or copy / p in opened)]
        read.update(used)
        differing = (copy / p for p in used if not filecmp.cmp(copy / p, tree / p, shallow=False))
        altered += (str(file.relative_to(workspace)).removeprefix("tree/") for file in differing)
    return Use(sorted(read), altered, has_source(read, paths))


def local_packages(workspace: Workspace) -> set[str]:
    markers = (path for folder in workspace.python.sources for path in folder.glob("*/__init__.py"))
    return {marker.parent.name for marker in markers if marker.parent.name.isidentifier()}


def project_modules(workspace: Workspace, local: set[str]) -> set[str]:
    """Returns the `local` packages, and all modules of any other installed copy of them."""
    providers = _providers(*sys.path) if local or workspace.packages else {}
    copies = {name for module in local - _GENERIC_MODULES for name in providers.get(module, ())}
    copies -= {"kernel-harness"}
    modules = {*local, *workspace.modules}
    for module, distributions in providers.items():
        if any(canonicalize_name(name) in workspace.packages for name in distributions):
            modules.discard(module)  # It belongs to a pinned package.
        elif copies.intersection(distributions):
            modules.add(module)
    return set(filter(str.isidentifier, modules))


@functools.cache
def _providers(*_import_path: str) -> Mapping[str, list[str]]:
    """Returns the packages that provide each module. It reads every one, which can take seconds."""
    return importlib.metadata.packages_distributions()


def require_imports_from(workspace: Workspace) -> None:
    """Raises UnavailableError if a module comes from elsewhere, or a pin has the wrong version."""
    with workspace.environment() as variables:
        found = workspace.python.probe(workspace.modules, workspace.packages, variables)
    for module, file in found.modules.items():
        if file and not Path(file).resolve().is_relative_to(workspace.root):
            message = f"`import {module}` finds {file}, which this side's build did not make"
            raise UnavailableError(Code.FOREIGN_MODULE, message)
    for package, wanted in workspace.packages.items():
        if not any(_is_same(each, wanted) for each in found.packages[package]):
            has = some_of(found.packages[package]) or "none"
            message = f"{package} is pinned at {wanted}, but the build's Python has {has}"
            raise UnavailableError(
                Code.WRONG_PIN, f"{message}. `build.command` must install the pin"
            )


def _copies(paths: list[str], workspace: Path) -> Iterable[Path]:
    landmarks = paths[:: max(1, len(paths) // _LANDMARKS)]
    tops = {path.partition("/")[0] for path in landmarks}
    for place, folders, names in os.walk(workspace):
        folders[:] = [name for name in folders if name not in (".git", "__pycache__")]
        # The project itself may have a README, a LICENSE and a CMakeLists.txt too.
        if place == str(workspace / "tree") or tops.isdisjoint(folders + names):
            continue
        if 3 * sum(Path(place, path).is_file() for path in landmarks) > 2 * len(landmarks):
            yield Path(place)


def _is_same(installed: str, wanted: str) -> bool:
    try:
        return Version(wanted) in (Version(installed), Version(Version(installed).public))
    except InvalidVersion:
        return installed == wanted
