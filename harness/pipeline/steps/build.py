"""Builds every unit for each side, and writes the libraries and the manifest to the folder."""

import contextlib
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from harness.build import compiled_files
from harness.build.builder import Attempt, Product, builders_for, classify_build, is_copy_of_head
from harness.build.diagnostics import Broken
from harness.change.project_units import units_of
from harness.change.sides import NoBaselineError, Sides
from harness.config import values
from harness.errors import HarnessError
from harness.pins.change import same_upstream
from harness.pipeline.run import Run
from harness.pipeline.selection import beyond_the_tier, left_to_the_tests, required_users
from harness.results.checks import Result, Side
from harness.results.costs import with_costs
from harness.results.units import Unit
from harness.results.upstream_log import Excerpt


def run_step(run: Run) -> None:
    _add_inputs(run)
    built, results = list[Unit](), list[Result]()
    for builder, units in builders_for(run.units, run.build_context()):
        for unit, attempts in zip(units, builder.build(units), strict=True):
            attempts = _without_copies_of_head(unit, attempts, run.sides)
            by_side = {side: _result(run, unit, side, attempts) for side in attempts}
            built.append(_with_libraries(run, unit, attempts, by_side))
            results += by_side.values()
    run.units = built

    sides, manifest = run.sides, run.manifest
    run.pin_users = required_users(sides, run.policy.units, built, run.scope)
    manifest.set_units(built)
    manifest.pin_users = left_to_the_tests(run.pin_users, built)
    manifest.deeper = beyond_the_tier(run.policy.units, run.scope)
    has_same_pins = run.fetched.is_same_on_both_sides(sides.moved_pins())
    manifest.base_is_head = has_same_pins and sides.has_same_files()
    if any(unit.role == "suite" for unit in built):
        manifest.set_edits(sides.edits())
    if "inspect" in run.options.stages and sides.moved_pins():
        manifest.upstream = list(upstream_logs(run))
    run.folder.write_manifest(manifest)
    planned = (c for unit in built for c in run.scope.checks_of("build", unit, sides.names()))
    run.recorder.enter(results, planned)


def _add_inputs(run: Run) -> None:
    """Copies the files that cases are made from. Every side uses head's files."""
    head, files = run.sides.head, dict[str, str]()
    for unit in (unit for unit in run.units if unit.is_kernel):
        kernel = head.kernels[unit.kernel]
        files |= {unit.saved_path(name): kernel.saved[name] for name in unit.saved_names()}
        files |= {unit.op_path: kernel.op_file} if kernel.op_file else {}
    for path, file in files.items():
        run.folder.add(path, (head.root / file).read_bytes())


def _without_copies_of_head(
    unit: Unit, attempts: dict[Side, Attempt], sides: Sides
) -> dict[Side, Attempt]:
    """Drops a side that was built from head's glue, or a bug in that glue would seem known."""
    for side in attempts:
        if unit.is_kernel and is_copy_of_head(side, attempts, sides):
            why = "has no harness.yaml yet, and with head's files it builds the same library"
            attempts[side] = NoBaselineError(f"{side} {why}")
    return attempts


def _result(run: Run, unit: Unit, side: Side, attempts: Mapping[Side, Attempt]) -> Result:
    check, attempt = unit.build_check(side), attempts[side]
    result = classify_build(check, attempt, attempts["base"])
    if isinstance(attempt, Product):
        return with_costs(result, attempt.costs, unit.costs, values.today())
    if not isinstance(attempt, Broken):
        return result
    log = run.folder.write_log(f"{check.report}.{unit.instance}.{side}", attempt.log)
    return result.with_figures(log=str(log.relative_to(run.folder.root)))


def _with_libraries(
    run: Run, unit: Unit, attempts: Mapping[Side, Attempt], results: Mapping[Side, Result]
) -> Unit:
    products = {side: each for side, each in attempts.items() if isinstance(each, Product)}
    compared = [product for side, product in products.items() if side != "anchor"]
    compiled_files.remember(run.cache, run.sides.head, unit, compared)
    built = replace(
        unit,
        libraries={side: product.library for side, product in products.items()},
        missing={side: result.message for side, result in results.items() if side not in products},
    )
    for side, product in products.items() if unit.has_file else ():
        run.folder.add(built.library_path(side), product.content)
    return built


def upstream_logs(run: Run) -> Iterator[Excerpt]:
    """Yields the log of each moved pin. Only the report needs logs, so errors are ignored."""
    from harness.pins.log import log_between  # These import GitPython, which is slow to import.
    from harness.pins.upstreams import Upstreams

    sides, upstreams = run.sides, Upstreams(run.cache, run.options.offline)
    for new in (sides.head.pins[name] for name in sides.moved_pins()):
        old = sides.base.pins.get(new.name) if sides.base else None
        if old and same_upstream(old, new):
            with contextlib.suppress(HarnessError):
                files = compiled_files.recall(run.cache, units_of(sides.head), new)
                yield Excerpt.of(log_between(old, new, files, upstreams))
