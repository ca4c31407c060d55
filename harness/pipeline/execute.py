"""The executor. Every command that builds or runs kernels runs a slice of STAGES."""

from importlib import import_module
from pathlib import Path

from harness.change.sides import Sides
from harness.errors import InputError
from harness.gate.conclude import unused_pins
from harness.gate.waivers import planned_waivers
from harness.pipeline import not_checked
from harness.pipeline.cases import open_workspaces
from harness.pipeline.recorder import Recorder, fresh_folder
from harness.pipeline.run import Run, RunOptions
from harness.pipeline.selection import Scope, choose, refuse_drafts
from harness.policy.in_force import policy_in_force
from harness.results.checks import Stage
from harness.results.folder import OutputFolder
from harness.results.manifest import Limits, Manifest
from harness.results.verdict import Record
from harness.runtime.torch_import import sharing_bytecode
from harness.system.cache import Cache

STAGES: tuple[Stage, ...] = "verify", "fetch", "build", "inspect", "suite", "test", "bench"


def stages_between(first: Stage, last: Stage) -> tuple[Stage, ...]:
    return STAGES[STAGES.index(first) : STAGES.index(last) + 1]


def run_on_sides(sides: Sides, scope: Scope, options: RunOptions, cache: Cache) -> Record:
    """Runs a slice of the stages that starts with `verify` or `fetch`."""
    return _execute(_begin(sides, scope, options, cache))


def fetch_for(sides: Sides, scope: Scope, options: RunOptions, cache: Cache) -> Run:
    """Runs only the fetch step, and gives no verdict."""
    run = _begin(sides, scope, options, cache)
    _run_step("fetch", run)
    return run


def _begin(sides: Sides, scope: Scope, options: RunOptions, cache: Cache) -> Run:
    refuse_drafts(sides.head, scope)
    policy = policy_in_force(sides, options.accept_policy)
    units, omissions = choose(policy.units, scope, options.compile_command)
    omissions += [*policy.omissions, *not_checked.of_the_change(sides, units)]
    omissions += not_checked.untracked(sides, units)
    limits = Limits.of(policy.settings)
    manifest = Manifest(sides={}, limits=limits, units=[], advisory=policy.advisory)
    folder = fresh_folder(options.out, cache, scope.selection)
    waivers = planned_waivers(sides.head.pins.values(), scope.emulating(policy.units))
    recorder = Recorder(folder, manifest, omissions, waivers, policy.notes)
    run = Run(units, scope, options, recorder, cache)
    run.sides, run.policy = sides, policy
    return run


def run_on_folder(root: Path, scope: Scope, options: RunOptions, cache: Cache) -> Record:
    """Runs a slice that starts after `build`. It needs only the folder that `build` wrote."""
    folder = OutputFolder(root, scope.selection)
    manifest = folder.read_manifest()
    built, only_inspects = manifest.get_units(), tuple(options.stages) == ("inspect",)
    units, omissions = choose(built, scope, None, any_target=only_inspects)
    if only_inspects and not any(unit.is_inspected for unit in units):
        why = "the `cpu` target has no device code"
        if any(unit.in_project_build for unit in units):
            why += ", and harness.yaml names no `build.libraries`"
        raise InputError(f"there is nothing to inspect: {why}")
    if scope.emulate:  # Only in memory: the folder can still be tested on a GPU.
        manifest.set_units(scope.emulating(built))
    folder.forget({unit.check(stage, "").report for unit in units for stage in options.stages})
    if not only_inspects:
        open_workspaces(units, folder, cache)
    recorder = Recorder(folder, manifest, omissions, planned_waivers([], units))
    run = Run(units, scope, options, recorder, cache)
    run.pin_users = {} if scope.is_narrowed else manifest.pin_users
    return _execute(run)


def _run_step(stage: Stage, run: Run) -> None:
    """A step is imported only if it runs, which keeps a cache hit quick."""
    import_module(f"harness.pipeline.steps.{stage}").run_step(run)


def _execute(run: Run) -> Record:
    stages, recorder = run.options.stages, run.recorder
    with run.background:
        if {"test", "bench"}.intersection(stages) and any(u.is_kernel for u in run.units):
            run.background.enter_context(sharing_bytecode())
        for stage in stages:
            if not run.has_ended:
                _run_step(stage, run)
    if not run.has_ended:
        # Only a test can show that the manifest's pins are used.
        exempt = () if "test" in stages else run.manifest.pin_users
        users = {pin: labels for pin, labels in run.pin_users.items() if pin not in exempt}
        recorder.enter(list(unused_pins(users, recorder.results)))
        recorder.omissions[:0] = not_checked.of_the_run(run)
        recorder.omissions += not_checked.of_other_stages(run)
    # A job on an advisory target stays red, so that it can be run again. The gate lets it pass.
    return recorder.close(run.options.rerun, () if run.options.is_job else run.manifest.advisory)
