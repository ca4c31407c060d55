"""Builds every unit for each side, and puts the libraries in the output folder."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from harness.build.blame import judge_base, judge_head
from harness.build.builder import Attempt, Broken, Builder, Built
from harness.build.generate import Generator
from harness.build.recipe import Recipe, roots_of, write_recipe
from harness.build.toolchains import Toolchains
from harness.config.kernels import Instance
from harness.config.targets import TARGETS
from harness.errors import HarnessError, InputError, UnavailableError
from harness.flow import compiled
from harness.flow.fetching import Fetched
from harness.flow.reach import undeclared
from harness.flow.sides import Sides, untracked_need
from harness.flow.submodules import why_stale
from harness.results.checks import Check, Result, Side
from harness.results.folder import OutputFolder
from harness.results.manifest import Library, Unit
from harness.system.files import hash_value
from harness.system.text import some_of


class _Order(NamedTuple):
    instance: Instance
    recipe: Recipe


class _NoRivalError(Exception):
    """Base, or the anchor, has nothing to compare this unit with."""


def build_units(
    units: Sequence[Unit],
    sides: Sides,
    fetched: Fetched,
    toolchains: Toolchains,
    builder: Builder,
    folder: OutputFolder,
    within_paths: bool,
) -> tuple[list[Unit], list[Result]]:
    """With `within_paths`, head may not start to read a file of the project outside its paths."""
    orders: dict[Check, _Order] = {}
    attempts: dict[Check, Attempt | _NoRivalError] = {}
    generator = Generator(builder.cache, sides.head.settings.timeouts.compile)
    for unit, side in itertools.product(units, sides.names()):
        try:
            order = _order(unit, side, sides, fetched, toolchains, generator)
        except (_NoRivalError, UnavailableError) as error:
            attempts[unit.build_check(side)] = error
            continue
        if isinstance(order, Broken):
            attempts[unit.build_check(side)] = order
        else:
            orders[unit.build_check(side)] = order
    built = builder.build_all([order.recipe for order in orders.values()])
    attempts |= zip(orders, built, strict=True)

    finished, results = list[Unit](), list[Result]()
    for unit in units:
        head = attempts[unit.build_check("head")]
        assert not isinstance(head, _NoRivalError)
        if isinstance(head, Built):
            head = why_stale(sides.head, head.footprint.glue()) or head
        by_side = {
            side: head
            if side == "head"
            else _fair_rival(side, attempts[unit.build_check(side)], head, sides, unit)
            for side in sides.names()
        }
        compiled.remember(
            builder.cache,
            sides.head,
            unit,
            [a for a in (by_side["base"], head) if isinstance(a, Built)],
        )
        libraries, missing = dict[Side, Library](), dict[Side, str]()
        for side, attempt in by_side.items():
            result = _judge(unit.build_check(side), attempt, by_side["base"])
            if isinstance(attempt, Built):
                folder.add_library(unit, side, attempt.library)
                libraries[side] = _describe(attempt, orders[result.check])
            else:
                missing[side] = result.message
            if side == "head" and isinstance(attempt, Built):
                result = _held_to_paths(result, sides, attempt, by_side["base"], within_paths)
            if isinstance(attempt, Broken):
                log = folder.write_log(f"{result.check.report}.{unit.instance}.{side}", attempt.log)
                result = replace(result, figures={"log": str(log.relative_to(folder.root))})
            results.append(result)
        finished.append(replace(unit, libraries=libraries, missing=missing))
    saved = {(unit.kernel, name): unit for unit in units for name in unit.saved_names()}
    for (kernel, name), unit in saved.items():
        folder.add_saved(unit, name, sides.head.root / sides.head.kernels[kernel].saved[name])
    return finished, results


def _held_to_paths(
    result: Result, sides: Sides, head: Built, base: Attempt | _NoRivalError, blocks: bool
) -> Result:
    kernel = str(result.check.kernel)
    if not (stray := undeclared(sides.head, kernel, head.footprint.glue())):
        return result
    if sides.base and isinstance(base, Built):
        blocks &= not set(stray) <= set(undeclared(sides.base, kernel, base.footprint.glue()))
    message = (
        f"it reads {some_of(stray)}, where an edit would go unchecked. Add that to its `paths`"
    )
    status = "failed" if blocks else result.status
    return replace(result, status=status, code="undeclared-path", message=message)


def _fair_rival(
    side: Side, base: Attempt | _NoRivalError, head: Attempt, sides: Sides, unit: Unit
) -> Attempt | _NoRivalError:
    """A broken base excuses head from comparison, and a wrong one excuses it from being right.

    So neither may be the result of how we made base's tree.
    """
    own_paths = sides.head.kernels[unit.kernel].instances[unit.instance].own_paths
    match base, head:
        case Broken(), Built() as made if path := untracked_need(
            sides, side, [*made.footprint.glue(), *own_paths]
        ):
            return UnavailableError(
                "base-lacks-file",
                f"{side} cannot be built without {path}, which is git-ignored, or in a submodule "
                f"whose commit at {side} this clone lacks",
            )
        case Built() as old, Built() as new if sides.is_borrowed(side) and old.sha256 == new.sha256:
            return _NoRivalError("it has no harness files, and with head's it is a copy of head")
    return base


def _judge(check: Check, attempt: Attempt | _NoRivalError, base: Attempt | _NoRivalError) -> Result:
    if isinstance(attempt, _NoRivalError):
        message = f"not compared with {check.side}: {attempt}"
        return Result(check, "skipped", f"no-{check.side}", message)
    if check.side != "head":
        return judge_base(check, attempt)
    return judge_head(check, attempt, None if isinstance(base, _NoRivalError) else base)


def _order(
    unit: Unit,
    side: Side,
    sides: Sides,
    fetched: Fetched,
    toolchains: Toolchains,
    generator: Generator,
) -> _Order | Broken:
    if not (project := sides.projects().get(side)):
        raise _NoRivalError(sides.why_no_base)
    kernel = project.kernels.get(unit.kernel)
    instance = kernel.instances.get(unit.instance) if kernel else None
    if not kernel or not instance or kernel.op != unit.op or unit.target not in instance.targets:
        raise _NoRivalError(
            f"the instance is {'new in this change' if side == 'base' else 'newer'}"
        )

    if stale := why_stale(project, instance.own_paths):
        raise stale
    trees = {}
    for name in instance.pins:
        source = fetched.sources[side, name]
        if isinstance(source, InputError):
            raise _NoRivalError(f"its pin {name} is bad")
        if isinstance(source, HarnessError):
            raise UnavailableError("no-source", f"{name} was not fetched")
        trees[name] = source.tree

    toolchain = toolchains.for_target(TARGETS[unit.target], instance.cuda_headers)
    roots = roots_of(instance, project.root, trees)
    if instance.generate:
        if isinstance(generated := generator.output(instance, roots), Broken):
            return generated
        roots["generated"] = generated
    label = f"{unit.label} ({side})"
    timeout = sides.head.settings.timeouts.compile
    recipe = write_recipe(label, kernel, instance, toolchain, roots, timeout)
    return _Order(instance, recipe)


def _describe(built: Built, order: _Order) -> Library:
    generated = {k: v for k, v in built.footprint.read.items() if k.startswith("generated/")}
    return Library(
        sha256=built.sha256,
        takes=order.instance.takes,
        compiler=order.recipe.toolchain.description,
        flags=(*order.recipe.flags, *order.recipe.link_flags),
        glue_sha256=hash_value(built.footprint.glue() | generated),
    )
