"""What a builder has to do, and how its attempts become results.

Each role in results/units.py names the package of its builder.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from importlib import import_module
from pathlib import Path
from typing import NamedTuple, Protocol

from harness.build.diagnostics import Broken
from harness.change.sides import NoBaselineError, Sides
from harness.change.sources import FetchedPins
from harness.codes import Code
from harness.config.kernels import Instance, Kernel
from harness.config.pins import Pin
from harness.config.project import Project
from harness.errors import UnavailableError
from harness.ops.case import Case
from harness.platforms.toolchain import Toolchains
from harness.results.checks import Check, Result, Side, absence_of
from harness.results.figures import Cost, Figures
from harness.results.folder import OutputFolder
from harness.results.known import has_same_cause
from harness.results.provenance import Library
from harness.results.units import ROLES, Unit, role_of
from harness.system.cache import Cache


class BuildContext(NamedTuple):
    sides: Sides
    fetched: FetchedPins
    toolchains: Toolchains
    cache: Cache
    folder: OutputFolder
    offline: bool
    jobs: int | None  # Compiles at once.
    withheld: Sequence[str]  # The variables whose secrets head's `build.env` does not get.
    packs: bool  # The output folder must have everything that another machine needs.
    enforces_paths: bool  # Block if head newly reads a project file outside the kernel's `paths`.
    prebuilt: Path | None  # The outputs of the jobs that have built one side each.
    cases_of: Callable[[Unit], Sequence[Case]]  # Those that the run tests, in all its shards.


class Product(NamedTuple):
    """A unit that was built for one side."""

    library: Library
    content: bytes  # The unit's file for the output folder. Empty if the unit's role has no file.
    seconds: float | None  # None if it came from the cache.
    files_read: int = 0
    pins: Collection[str] = ()  # The pins that it was made from.
    # Returns the files of a pin that were compiled, relative to the top of the upstream.
    files_of: Callable[[Pin], Iterable[str]] | None = None
    code: Code | None = None  # Only if the result has more to say than `compiled` or `cached`.
    message: str = ""
    blocks: bool = False
    costs: Sequence[Cost] = ()  # Only for head.


Attempt = Product | Broken | UnavailableError | NoBaselineError


class Builder(Protocol):
    def __init__(self, context: BuildContext) -> None: ...

    def download_tools(self, units: Sequence[Unit]) -> None:
        """Downloads the tools that `build` needs into the cache, for a later --offline."""

    def build(self, units: Sequence[Unit]) -> Iterable[dict[Side, Attempt]]:
        """Returns the attempts of every side in `context.sides`, for each unit in order."""


def is_copy_of_head(side: Side, attempts: dict[Side, Attempt], sides: Sides) -> bool:
    """Whether the side was built from head's files into head's library. It then excuses nothing."""
    head, other = attempts["head"], attempts[side]
    if side == "head" or not (isinstance(head, Product) and isinstance(other, Product)):
        return False
    return sides.uses_head_config(side) and other.library.is_same_as(head.library)


def builders_for(
    units: Sequence[Unit], context: BuildContext
) -> Iterator[tuple[Builder, list[Unit]]]:
    """Yields each builder with its units. Only those builders are imported, for a quick start."""
    for name in dict.fromkeys(role.builder for role in ROLES.values()):
        if members := [unit for unit in units if ROLES[unit.role].builder == name]:
            yield import_module(f"harness.build.{name}.builder").BUILDER(context), members


def instance_on(side: Side, unit: Unit, sides: Sides) -> tuple[Project, Kernel, Instance]:
    """Raises NoBaselineError if the side does not have the unit."""
    project = sides.project_on(side)
    kernel = project.kernels.get(unit.kernel)
    instance = project.instance(unit.kernel, unit.instance)
    if not kernel or not instance or kernel.op != unit.op or unit.target not in instance.targets:
        raise newer_than(side)
    if role_of(instance) != unit.role:
        raise NoBaselineError(f"{side} has the instance as another kind of kernel")
    return project, kernel, instance


def newer_than(side: Side) -> NoBaselineError:
    when = "new in this change" if side == "base" else "newer than the anchor"
    return NoBaselineError(f"the instance is {when}")


def classify_build(check: Check, attempt: Attempt, base: Attempt) -> Result:
    if isinstance(attempt, NoBaselineError):
        message = f"not compared with {check.side}: {attempt}"
        return Result.of(check, absence_of(check.side), message)
    if isinstance(attempt, UnavailableError):
        return Result(check, "incomplete", attempt.code, attempt.message)
    if isinstance(attempt, Broken):
        line, excerpt = attempt.diagnosis
        code, summary = _why_broken(check.side, line, base)
        return Result.of(check, code, f"{summary}: {line}", excerpt).with_figures(error=line)
    return Result(
        check,
        "failed" if attempt.blocks else "passed",
        attempt.code or (Code.CACHED if attempt.seconds is None else Code.COMPILED),
        attempt.message,
        seconds=attempt.seconds or 0.0,
        figures=Figures(files_read=attempt.files_read, pins=sorted(attempt.pins)),
    )


def _why_broken(side: Side | None, line: str, base: Attempt) -> tuple[Code, str]:
    if side == "anchor":  # Nobody is at fault, but drift would go unseen from now on.
        return Code.ANCHOR_BROKEN, "the anchor does not build. Choose a later anchor"
    if side == "base":
        return Code.BASE_BROKEN, "base does not build"
    if isinstance(base, Broken) and has_same_cause(base.diagnosis.line, line):
        return Code.NEVER_BUILT, "builds on neither side"
    if isinstance(base, Product):
        return Code.BUILD_ERROR, "base builds, head does not"
    return Code.BUILD_ERROR, "head does not build"
