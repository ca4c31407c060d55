"""The builder for compiled kernels: from each side's instance to a recipe, and to a library."""

import contextlib
import functools
import posixpath
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from harness.build.builder import (
    Attempt,
    BuildContext,
    Builder,
    Product,
    instance_on,
    is_copy_of_head,
)
from harness.build.compiled.compiler import Built, Compiler
from harness.build.compiled.effort import Effort
from harness.build.compiled.generate import Generator
from harness.build.compiled.recipe import Recipe, in_sandbox, roots_of, write_recipe
from harness.build.diagnostics import Broken
from harness.change.affected import undeclared
from harness.change.sides import NoBaselineError, untracked_dependency
from harness.change.submodules import inside, why_stale
from harness.codes import Code
from harness.config.kernels import Instance, Location
from harness.config.pins import Pin
from harness.config.project import Project
from harness.errors import UnavailableError
from harness.platforms.toolchain import Toolchain
from harness.results.checks import Side
from harness.results.costs import is_too_large
from harness.results.figures import Cost
from harness.results.provenance import Library
from harness.results.units import Unit
from harness.system.files import hash_value
from harness.system.sources import has_source
from harness.system.text import some_of


class Generation(NamedTuple):
    """What happened before the compiler runs."""

    instance: Instance  # As it is compiled.
    folder: Path | None = None
    read: Sequence[str] = ()  # The files that were read, by their paths in the sandbox.
    compiler: str = ""  # Set if the device code has been compiled already.
    seconds: float | None = None  # How long that took, unless it came from the cache.
    imported: Sequence[str] = ()  # The pins that were used as installed packages.
    effort: Effort | None = None  # Of compiling the device code.
    measure: Callable[[], Effort | None] | None = None  # Compiles it again.


class Compilation(NamedTuple):
    instance: Instance
    recipe: Recipe
    generation: Generation

    def project_files(self, built: Built) -> list[str]:
        """Returns the project's files that the library was made from."""
        paths = (path for path in self.generation.read if path.startswith("project/"))
        return [*built.footprint.glue(), *(path.removeprefix("project/") for path in paths)]


class CompiledBuilder(Builder):
    def __init__(self, context: BuildContext) -> None:
        self._context, self._sides = context, context.sides
        self._timeout = context.sides.head.settings.timeouts.compile
        self._generator = Generator(context.cache, self._timeout)
        self._compiler = Compiler(context.cache, context.jobs)

    def download_tools(self, units: Sequence[Unit]) -> None:
        for unit in units:
            for side, project in self._sides.projects().items():
                if not project.compiler_for(unit.target):  # A pin has been fetched already.
                    with contextlib.suppress(NoBaselineError):
                        self._toolchain(unit, side)

    def build(self, units: Sequence[Unit]) -> Iterator[dict[Side, Attempt]]:
        """All units compile at once, as far as the cores and the memory allow."""
        names = self._sides.names()
        ready = iter(self._prepare_all([(unit, side) for unit in units for side in names]))
        prepared = [{side: next(ready) for side in names} for _ in units]
        everything = (each for sides in prepared for each in sides.values())
        recipes = [each.recipe for each in everything if isinstance(each, Compilation)]
        compiled = iter(self._compiler.build_all(recipes))
        for unit, sides in zip(units, prepared, strict=True):
            attempts, read = dict[Side, Attempt](), dict[Side, list[str]]()
            efforts = dict[Side, tuple[Compilation, Effort | None]]()
            for side, each in sides.items():
                if not isinstance(each, Compilation):
                    attempts[side] = each
                elif isinstance(built := next(compiled), Built):
                    attempts[side] = self._product(unit, side, each, built)
                    read[side] = each.project_files(built)
                    efforts[side] = each, each.generation.effort or built.effort
                else:
                    attempts[side] = built
            if isinstance(head := attempts["head"], Product) and "base" in efforts:
                costs = self._costs(unit, efforts["base"], efforts["head"])
                attempts["head"] = head._replace(costs=costs)
            yield self._check_files(unit, attempts, read)

    def _costs(self, unit: Unit, *sides: tuple[Compilation, Effort | None]) -> list[Cost]:
        """The cache's figures may be another machine's, so a large growth is measured again."""
        costs = _as_costs(*(effort for _, effort in sides))
        if any(is_too_large(cost, unit.costs) for cost in costs):
            return _as_costs(*(self._measure(each) for each, _ in sides))
        return costs

    def _measure(self, each: Compilation) -> Effort | None:
        measure = each.generation.measure
        return measure() if measure else self._compiler.measure(each.recipe)

    def _prepare_all(self, wanted: Sequence[tuple[Unit, Side]]) -> list[Compilation | Attempt]:
        return [self._prepare(unit, side) for unit, side in wanted]

    def _prepare(self, unit: Unit, side: Side) -> Compilation | Attempt:
        """Returns what to compile, or the attempt if it has failed already."""
        try:
            project, kernel, instance = instance_on(side, unit, self._sides)
            if stale := why_stale(project, instance.project_paths):
                return stale
            trees = {name: self._context.fetched.source(side, name).tree for name in instance.pins}
            toolchain = self._toolchain(unit, side)
            roots = roots_of(instance, project.root, trees)
            if isinstance(made := self._generate(unit, side, roots), Broken):
                return made
        except (NoBaselineError, UnavailableError) as error:
            return error
        label = f"{unit.label} ({self._sides.label(side)})"
        roots |= {"generated": made.folder} if made.folder else {}
        recipe = write_recipe(label, kernel, made.instance, toolchain, roots, self._timeout)
        return Compilation(instance, recipe._replace(is_head=side == "head"), made)

    def _generate(self, unit: Unit, side: Side, roots: dict[str, Path]) -> Generation | Broken:
        instance = instance_on(side, unit, self._sides)[2]
        if not instance.generate:
            return Generation(instance)
        generated = self._generator.output(instance, unit.target, roots)
        return generated if isinstance(generated, Broken) else Generation(instance, *generated)

    def _toolchain(self, unit: Unit, side: Side) -> Toolchain:
        project, _, instance = instance_on(side, unit, self._sides)
        pin = project.compiler_for(unit.target)
        pinned = self._context.fetched.source(side, pin.name).tree if pin else None
        return unit.hardware.toolchain(self._context.toolchains, instance.cuda_headers, pinned)

    def _product(self, unit: Unit, side: Side, each: Compilation, built: Built) -> Product:
        read, recipe, made = built.footprint.read, each.recipe, each.generation
        generated = {path: sha256 for path, sha256 in read.items() if path.startswith("generated/")}
        compiler = recipe.toolchain.description
        library = Library(
            sha256=built.sha256,
            takes=each.instance.takes,
            compiler=f"{made.compiler} (linked by {compiler})" if made.compiler else compiler,
            flags=(*recipe.flags, *recipe.link_flags),
            glue_sha256=hash_value(built.footprint.glue() | generated),
        )
        pins = list(_pins_used(self._sides.head, each, built)) if side == "head" else []
        if side == "head" and (pin := self._sides.head.compiler_for(unit.target)):
            pins.append(pin.name)
        content, files_of = (
            built.library.read_bytes(),
            functools.partial(_files_of, [*read, *made.read]),
        )
        times = [seconds for seconds in (made.seconds, built.seconds) if seconds is not None]
        return Product(library, content, sum(times) if times else None, len(read), pins, files_of)

    def _check_files(
        self, unit: Unit, attempts: dict[Side, Attempt], read: Mapping[Side, Sequence[str]]
    ) -> dict[Side, Attempt]:
        """Revises the attempts if the project files in `read` are stale, missing or undeclared."""
        sides = self._sides
        if not isinstance(head := attempts["head"], Product):
            return attempts
        if stale := why_stale(sides.head, read["head"]):
            return attempts | {"head": stale}
        # A broken base turns the comparison off, so our checkout of base must not be the cause.
        needed = [*read["head"], *instance_on("head", unit, sides)[2].project_paths]
        for side, attempt in attempts.items():
            if isinstance(attempt, Broken) and (path := untracked_dependency(sides, side, needed)):
                why = "which is git-ignored, or in a submodule commit that this clone lacks"
                message = f"{side} cannot be built without {path}, {why}"
                attempts[side] = UnavailableError(Code.BASE_LACKS_FILE, message)
        if not (stray := undeclared(sides.head, unit.kernel, read["head"])):
            return attempts
        read_by_base = () if is_copy_of_head("base", attempts, sides) else read.get("base", ())
        on_base = undeclared(sides.base, unit.kernel, read_by_base) if sides.base else ()
        attempts["head"] = head._replace(
            code=Code.UNDECLARED_PATH,
            message=f"the kernel reads {some_of(stray)}, where an edit would go unchecked. "
            "Add the path to the kernel's `paths`",
            blocks=self._context.enforces_paths and not set(stray).issubset(on_base),
        )
        return attempts


BUILDER = CompiledBuilder


def _as_costs(base: Effort | None, head: Effort | None) -> list[Cost]:
    if not base or not head or base == head:  # One compile has served both sides.
        return []
    return [
        Cost("compile time", base.cpu_seconds, head.cpu_seconds),
        Cost("compiler memory", base.peak_bytes, head.peak_bytes),
    ]


def _pins_used(project: Project, each: Compilation, built: Built) -> Iterator[str]:
    """Yields the pins that the library was made from, even if it came from the cache."""
    # A generator may hand a file to another program, and the linker lists no file that it finds.
    named = (in_sandbox(word) for word in each.instance.generate if isinstance(word, Location))
    named_files = (path for path in named if PurePath(path).suffix)
    paths = [*built.footprint.read, *each.generation.read, *named_files]
    for name, pin in project.pins.items():
        read = [path for path in paths if path.startswith(f"pins/{name}/")]
        is_linked = any(f"pins/{name}/" in f"{flag}/" for flag in each.instance.link_flags)
        is_imported = name in each.generation.imported
        if is_linked or is_imported or has_source([*read, *inside(pin, each.project_files(built))]):
            yield name


def _files_of(read: Sequence[str], pin: Pin) -> list[str]:
    def under(prefix: str) -> list[str]:
        return [path.removeprefix(prefix) for path in read if path.startswith(prefix)]

    by_name = [posixpath.normpath(f"{pin.subdir}/{path}") for path in under(f"pins/{pin.name}/")]
    return by_name + inside(pin, under("project/"))
