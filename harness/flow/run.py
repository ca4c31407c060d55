"""One run, from two sides or a built folder to a verdict."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from harness.build.builder import Builder
from harness.build.toolchains import Toolchains
from harness.config.targets import TARGETS
from harness.errors import InputError
from harness.fetch.fetcher import Fetcher
from harness.flow import left_out
from harness.flow.building import build_units
from harness.flow.fetching import Fetched, fetch_pins
from harness.flow.inspecting import run_inspection, tools_for
from harness.flow.ledger import Ledger, Run, fresh_folder
from harness.flow.running import Pace, RunStage, obstacle_to_running, run_tests, run_timings
from harness.flow.scope import Scope, beyond_the_tier, choose, narrow, not_named, units_of
from harness.flow.sides import Sides
from harness.flow.strictness import held_to, loosened_settings
from harness.flow.verifying import unfetched_manifest, verify_moved
from harness.gate.judge import Rerun
from harness.pins.verify import Terms
from harness.results.checks import Check, Omission, Result, Side, Stage
from harness.results.folder import OutputFolder
from harness.results.manifest import Manifest, SideRecord, Unit
from harness.results.verdict import Note
from harness.system import progress
from harness.system.cache import Cache

_NOT_RUN = Omission("not-run", "correctness and speed: no kernel was run")


class Options(NamedTuple):
    rerun: Rerun  # Repeats this run, without its scope.
    compile_command: Sequence[str] | None  # The same, stopping after the build.
    last_stage: Stage
    verifies: bool
    terms: Terms
    offline: bool
    jobs: int | None
    out: Path | None
    pace: Pace = Pace()


def check(sides: Sides, scope: Scope, options: Options, cache: Cache) -> Run:
    described, notes = units_of(sides.head), list[Note]()
    accept = options.terms.accept_policy
    limits = sides.limits(accept)
    if sides.base:
        described, notes = held_to(units_of(sides.base), described, limits, accept)
        notes += loosened_settings(sides.base.settings, sides.head.settings, accept)
    units, omissions = choose(described, scope, options.compile_command)
    omissions += [*left_out.unused_bumps(sides, units), *left_out.removed(sides, described)]
    omissions += left_out.beside_the_pins(sides.head, sides.head.pins)
    ledger = Ledger(fresh_folder(options.out, cache, scope.selection), omissions, notes)

    if (options.verifies or not units) and (end := _verify(sides, units, options, ledger, cache)):
        return end
    if options.last_stage == "bench":
        _warn_early(units, scope)

    fetcher = Fetcher(cache, options.offline)
    fetched = fetch_pins(sides, units, fetcher)
    manifest = Manifest(sides=_records(sides, fetched), limits=limits, units=units)
    ledger.enter(list(fetched.results()), manifest)

    toolchains = Toolchains(fetcher)
    if options.last_stage == "fetch":
        for unit in units:
            instance = sides.head.kernels[unit.kernel].instances[unit.instance]
            toolchains.for_target(TARGETS[unit.target], instance.cuda_headers)
            if unit.on_gpu:
                tools_for(TARGETS[unit.target].platform, toolchains)
        omissions.append(Omission("not-run", "everything else: `fetch` only downloads"))
        return ledger.close(manifest, options.rerun)

    builder = Builder(cache, options.jobs)
    units, results = build_units(units, sides, fetched, toolchains, builder, ledger.folder)
    manifest = replace(manifest, units=units, deeper=beyond_the_tier(described, scope))
    ledger.folder.write_manifest(manifest)
    ledger.enter(results, manifest, [u.build_check(side) for u in units for side in sides.names()])
    omissions[:0] = left_out.no_change(sides, units)

    if options.last_stage != "build":
        run_inspection(units, toolchains, manifest, ledger, cache)
    if options.last_stage != "bench":
        omissions.append(_NOT_RUN)
    else:
        compiled_only = [unit for unit in units if _is_excused(unit, scope)]
        omissions[:0] = left_out.compiled_only(compiled_only)
        runnable = [unit for unit in units if unit not in compiled_only]
        omissions[:0] = left_out.known_bugs(runnable, scope)
        omissions[:0] = left_out.untimed(runnable, scope)
        run_tests(runnable, scope, options.pace, manifest, ledger)
        run_timings(runnable, scope, options.pace, manifest, ledger)
    return ledger.close(manifest, options.rerun)


def run_built(stage: RunStage, root: Path, scope: Scope, pace: Pace, command: Sequence[str]) -> Run:
    """Needs nothing but the folder that `build` wrote."""
    folder = OutputFolder(root, scope.selection)
    manifest = folder.read_manifest()
    units, omissions = choose(manifest.units, scope, None)
    other, what = ("bench", "speed") if stage == "test" else ("test", "the untimed cases")
    omissions.append(Omission("not-run", what, shlex.join([command[0], other, str(root)])))
    omissions[:0] = left_out.known_bugs(units if stage == "test" else [], scope)
    omissions += left_out.unbuilt_tiers(manifest, scope)
    folder.forget({unit.check(stage, "").report for unit in units})
    ledger = Ledger(folder, omissions)
    if stage == "test":
        run_tests(units, scope, pace, manifest, ledger)
    else:
        run_timings(units, scope, pace, manifest, ledger, any_named=True)
    return ledger.close(manifest, Rerun(command))


def inspect_built(
    root: Path, scope: Scope, offline: bool, command: Sequence[str], cache: Cache
) -> Run:
    """Takes every GPU target of the folder, since none has to run."""
    folder = OutputFolder(root, scope.selection)
    manifest = folder.read_manifest()
    units = narrow(manifest.units, scope)
    if not any(unit.on_gpu for unit in units):
        raise InputError("there is nothing to inspect: the `cpu` target has no device code")
    omissions = [*not_named(manifest.units, units), _NOT_RUN]
    folder.forget({unit.inspect_check().report for unit in units})
    ledger = Ledger(folder, omissions)
    run_inspection(units, Toolchains(Fetcher(cache, offline)), manifest, ledger, cache)
    return ledger.close(manifest, Rerun(command))


def _verify(
    sides: Sides, units: Sequence[Unit], options: Options, ledger: Ledger, cache: Cache
) -> Run | None:
    """Returns the run, if it has to end here."""
    pins = sides.pins()
    manifest = unfetched_manifest(pins, sides.head.pins)
    if options.verifies:
        ledger.enter(verify_moved(pins, options.terms, cache, options.offline), manifest)
    if any(result.code == "url-changed" for result in ledger.results):
        message = "everything else: nothing is fetched or run from a changed URL"
        ledger.plan.omissions.append(Omission("not-run", message))
    elif not units:  # Sound pins alone say nothing about kernels.
        message = "nothing was checked: no kernel runs here. Give --no-run and a --target"
        ledger.enter([Result(Check("build"), "incomplete", "nothing-checked", message)], manifest)
    else:
        return None
    return ledger.close(manifest, options.rerun)


def _records(sides: Sides, fetched: Fetched) -> dict[Side, SideRecord]:
    records: dict[Side, SideRecord] = {"head": fetched.record("head", sides.head_commit, True)}
    if sides.base:
        records["base"] = fetched.record("base", sides.base_commit, not sides.base_commit)
    if anchor := sides.anchor:
        records["anchor"] = fetched.record("anchor", anchor.commit, not anchor.commit)
    return records


def _is_excused(unit: Unit, scope: Scope) -> bool:
    return unit.target in scope.optional_targets and not TARGETS[unit.target].runs_here()


def _warn_early(units: Sequence[Unit], scope: Scope) -> None:
    """Before the compiles, which can take minutes."""
    obstacles = (obstacle_to_running(unit) for unit in units if not _is_excused(unit, scope))
    for _, _, message in dict.fromkeys(filter(None, obstacles)):
        progress.say(f"warning: {message}. Building anyway.")
