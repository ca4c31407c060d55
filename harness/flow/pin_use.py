"""Which of the moved pins a run has to use, and the evidence that it did."""

import contextlib
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from harness.build.builder import Built
from harness.build.sources import has_source
from harness.config.project import Project
from harness.flow.scope import Scope, beyond_the_tier
from harness.flow.sides import Sides
from harness.flow.submodules import inside
from harness.results.checks import Result
from harness.results.manifest import Selection, Unit
from harness.results.workspace import Workspace


def required_users(
    sides: Sides, everything: Sequence[Unit], chosen: Sequence[Unit], scope: Scope
) -> dict[str, list[str]]:
    """For each pin that has to be used, the labels of the chosen units that may use it."""
    if scope.is_narrowed:
        return {}
    head, usual = sides.head, Scope(selection=Selection())
    set_aside = beyond_the_tier(everything, scope).keys() - beyond_the_tier(everything, usual)
    users = {}
    for name in sides.moved_pins():
        named = {unit.label for unit in everything if name in head.pins_of(*unit.cell)}
        if head.pins[name].policy.verify_only or named & set_aside:  # `--tier smoke` left it out.
            continue
        by_path = bool(head.pins[name].submodule)  # Any kernel may include its files.
        users[name] = [u.label for u in chosen if u.label in named or (by_path and not u.is_own)]
    return users


def pins_compiled(project: Project, unit: Unit, built: Built) -> set[str]:
    """Those of which a library was made, also if it came from the cache."""
    instance = project.kernels[unit.kernel].instances[unit.instance]
    used = set(instance.pins if instance.generate else ())  # What a generator reads is not seen.
    for name, pin in project.pins.items():
        paths = *built.footprint.read, *(f"{folder}/" for folder in built.footprint.folders)
        read = [path for path in paths if path.startswith(f"pins/{name}/")]
        if has_source([*read, *inside(pin, built.footprint.glue())]):
            used.add(name)
    return used


@contextlib.contextmanager
def pins_opened(workspace: Workspace | None) -> Iterator[set[str]]:
    """Those that the block reads, of a build that has no command. The set is filled at its end."""
    names = set[str]()
    if not (workspace and workspace.unread):
        yield names
        return
    from harness.system.reads import files_opened  # A cache hit has no use for it.

    folders = {name: Path(workspace.root, folder) for name, folder in workspace.unread.items()}
    with files_opened(list(folders.values())) as files:
        yield names
    for name, folder in folders.items():
        if has_source(str(f.relative_to(folder)) for f in files if f.is_relative_to(folder)):
            names.add(name)


def with_pins_used(result: Result, names: Collection[str]) -> Result:
    return replace(result, figures=result.figures | {"pins": sorted(names)}) if names else result
