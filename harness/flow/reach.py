"""Which kernels a change can have affected."""

import os
import posixpath
from collections.abc import Iterable, Iterator, Sequence

from harness.config.paths import reaches
from harness.config.project import MARKERS, Project
from harness.flow.sides import Sides
from harness.results.manifest import Unit


def touched(sides: Sides, units: Sequence[Unit], changed: Sequence[str]) -> list[Unit]:
    """`changed` are paths from the top of the repository. A kernel's target is taken whole."""
    if not sides.base or not sides.repository or sides.borrowed:
        return list(units)
    top, moved = sides.repository.top.resolve(), set(sides.moved_pins())
    paths = [os.path.relpath(top / path, sides.head.root) for path in changed]
    if {path.lower() for path in paths} & MARKERS:
        return list(units)

    def is_edited(kernel: str) -> bool:
        patterns = {*_patterns(sides.head, kernel), *_patterns(sides.base or sides.head, kernel)}
        return any(reaches(pattern, path) for pattern in patterns for path in paths)

    edited = set(filter(is_edited, sides.head.kernels))
    cells = {
        (unit.kernel, unit.target)
        for unit in units
        if unit.kernel in edited or moved & set(sides.head.pins_of(unit.kernel, unit.instance))
    }
    return [unit for unit in units if (unit.kernel, unit.target) in cells]


def undeclared(project: Project, kernel: str, read: Iterable[str]) -> list[str]:
    """The files that a compile read, and whose next edit would not have the kernel checked."""
    patterns = set(_patterns(project, kernel))
    real = (os.path.relpath((project.root / path).resolve(), project.root) for path in read)
    return sorted({path for path in real if not any(reaches(each, path) for each in patterns)})


def _patterns(project: Project, name: str) -> Iterator[str]:
    yield from project.settings.paths
    if not (kernel := project.kernels.get(name)):
        return
    yield from (kernel.folder, *kernel.paths, *kernel.saved.values())
    for path in {path for instance in kernel.instances.values() for path in instance.own_paths}:
        # A source finds the headers beside it.
        yield (posixpath.dirname(path) or ".") if (project.root / path).is_file() else path
