"""Builds every unit for both sides, and puts the libraries in the output folder."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from harness.build.blame import judge_base, judge_head
from harness.build.builder import Attempt, Broken, Builder, Built
from harness.build.recipe import Recipe, write_recipe
from harness.build.toolchains import Toolchains
from harness.config.kernels import Instance
from harness.config.targets import TARGETS
from harness.errors import HarnessError, InputError, UnavailableError
from harness.flow.fetching import Fetched
from harness.flow.sides import Sides
from harness.results.checks import SIDES, Result, Side
from harness.results.folder import OutputFolder
from harness.results.manifest import Library, Unit


class _Order(NamedTuple):
    instance: Instance
    recipe: Recipe


class _NoBaseError(Exception):
    """Base has nothing to compare this unit with."""


def build_units(
    units: Sequence[Unit],
    sides: Sides,
    fetched: Fetched,
    toolchains: Toolchains,
    builder: Builder,
    folder: OutputFolder,
) -> tuple[list[Unit], list[Result]]:
    orders: dict[tuple[int, Side], _Order] = {}
    attempts: dict[tuple[int, Side], Attempt] = {}
    no_base: dict[int, str] = {}
    for number, unit in enumerate(units):
        for side in SIDES:
            try:
                orders[number, side] = _order(unit, side, sides, fetched, toolchains)
            except _NoBaseError as why:
                no_base[number] = f"not compared with base: {why}"
            except UnavailableError as error:
                attempts[number, side] = error
    built = builder.build_all([order.recipe for order in orders.values()])
    attempts |= zip(orders, built, strict=True)

    finished: list[Unit] = []
    results: list[Result] = []
    for number, unit in enumerate(units):
        base, base_check = attempts.get((number, "base")), unit.check("build", "base")
        judged = {
            "base": judge_base(base_check, base)
            if base
            else Result(base_check, "skipped", "no-base", no_base[number]),
            "head": judge_head(unit.check("build", "head"), attempts[number, "head"], base),
        }
        libraries: dict[Side, Library] = {}
        for side in SIDES:
            match attempts.get((number, side)):
                case Built() as made:
                    folder.add_library(unit, side, made.library)
                    libraries[side] = _describe(made, orders[number, side])
                case Broken(_, log):
                    folder.write_log(
                        f"build.{unit.kernel}.{unit.target}.{unit.instance}.{side}", log
                    )
        missing = {side: judged[side].message for side in SIDES if side not in libraries}
        finished.append(replace(unit, libraries=libraries, missing=missing))
        results += judged.values()
    return finished, results


def _order(
    unit: Unit, side: Side, sides: Sides, fetched: Fetched, toolchains: Toolchains
) -> _Order:
    if not (project := sides.projects().get(side)):
        raise _NoBaseError(sides.why_no_base)
    kernel = project.kernels.get(unit.kernel)
    instance = kernel.instances.get(unit.instance) if kernel else None
    if not kernel or not instance or kernel.op != unit.op or unit.target not in instance.targets:
        raise _NoBaseError("it is new in this change")

    trees = {}
    for name in instance.pins:
        source = fetched.sources[side, name]
        if isinstance(source, InputError):
            raise _NoBaseError(f"its pin {name} is bad")
        if isinstance(source, HarnessError):
            raise UnavailableError("no-source", f"{name} was not fetched")
        trees[name] = source.tree

    toolchain = toolchains.for_target(TARGETS[unit.target], instance.cuda_headers)
    label = f"{unit.kernel} {unit.target} {unit.instance} ({side})"
    timeout = sides.head.settings.timeouts.compile
    recipe = write_recipe(label, kernel, instance, toolchain, project.root, trees, timeout)
    return _Order(instance, recipe)


def _describe(built: Built, order: _Order) -> Library:
    return Library(
        sha256=built.sha256,
        takes=order.instance.takes,
        compiler=order.recipe.toolchain.description,
        flags=(*order.recipe.flags, *order.recipe.link_flags),
        glue_sha256=built.footprint.glue_sha256(),
    )
