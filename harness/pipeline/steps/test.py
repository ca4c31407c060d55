"""Tests head's kernels against the reference. pytest-xdist spreads the cases over the machine."""

import contextlib
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from harness.inspect.jit import JitInspection
from harness.pipeline.cases import Roster
from harness.pipeline.lanes import lanes_for
from harness.pipeline.run import Run, RunOptions
from harness.pipeline.steps import bench
from harness.platforms.emulation import EmulatorTools
from harness.platforms.toolchain import Toolchains
from harness.results.checks import Result
from harness.results.folder import OutputFolder
from harness.results.known import is_mostly_known, without_base
from harness.results.manifest import Limits
from harness.results.units import Unit, Work, tests_of
from harness.runtime.batch import Batch, Listener
from harness.runtime.batch_process import BatchProcess
from harness.runtime.crash_budget import CrashBudget
from harness.runtime.early_process import EarlyProcess, can_start_early, process_for
from harness.system.temporary import temporary_folder
from harness.test.hazards import once_for_each_instance


def run_step(run: Run) -> None:
    roster = Roster(run, "test")
    results, inspected = roster.results, list[Result]()
    all_work = [item for work in roster.batches.values() for item in work]
    run.folder.verify_libraries(item.unit for item in all_work)
    if all_work and "bench" in run.options.stages:
        bench.start_timer_early(run, tests_of(all_work))
    listeners: list[Listener] = [run.early_timer.note] if run.early_timer else []
    for work in roster.batches.values():
        unit, limits = work[0].unit, run.manifest.limits
        workspace, emulator = unit.libraries["head"].workspace, emulator_for(unit, run.toolchains)
        with contextlib.ExitStack() as stack:
            pins = stack.enter_context(workspace.watching_pins()) if workspace else set[str]()
            jit_code, everyone = "", listeners
            if workspace and unit.hardware.has_device_code:
                folder = stack.enter_context(temporary_folder())
                jit = JitInspection([item.unit for item in work], folder, run.toolchains, run.cache)
                stack.callback(jit.close)
                jit_code, everyone = str(folder), [*listeners, jit.note]
            tested = run_tests(work, run.folder, limits, run.options, emulator, jit_code, everyone)
            inspected += jit.results() if jit_code else []
        results += [*(first.with_figures(pins=sorted(pins)) for first in tested[:1]), *tested[1:]]
    if run.manifest.base_is_head:
        results = _without_base(results)
    # Only a run shows whether there is a JIT, so no plan can miss these results. They go first.
    run.recorder.enter(inspected)
    run.recorder.enter(results, roster.planned)


def _without_base(results: Sequence[Result]) -> list[Result]:
    """Turns `known` into `failed`, except for a mostly known instance: that is `incomplete`."""
    ran = Counter(r.check.where for r in results if r.status not in ("skipped", "incomplete"))
    known = Counter(r.check.where for r in results if r != without_base(r))
    unsound = {where for where in known if is_mostly_known(known[where], ran[where])}
    return [r if r.check.where in unsound else without_base(r) for r in results]


def run_tests(
    work: Sequence[Work],
    folder: OutputFolder,
    limits: Limits,
    options: RunOptions,
    emulator: EmulatorTools | None = None,
    jit_code: str = "",
    listeners: Sequence[Listener] = (),
) -> list[Result]:
    """Runs the cases of one target."""
    root = str(folder.root)
    gpus = work[0].unit.hardware.gpus()
    # A fault on a GPU can stall all other work there, which would then seem to hang.
    safe, faulting = split_by_known_faults(work) if gpus else (work, [])
    lanes = lanes_for(work[0].unit, safe, folder.selection.tier, options.workers)
    fail_fast, shrinks = options.fail_fast, options.shrinks
    batch = Batch(
        safe, root, limits, lanes, fail_fast, shrinks, emulator=emulator, jit_code=jit_code
    )
    alone = Batch(faulting, root, limits, lanes[:1], fail_fast, shrinks, is_alone=True)
    results, early = list[Result](), None
    with contextlib.ExitStack() as stack:
        if safe and faulting and can_start_early():
            early = EarlyProcess("pytest", _arguments(alone), alone, earlier=tests_of(safe))
            stack.callback(early.close)
        if safe:
            pytest = BatchProcess("pytest", _arguments(batch), batch)
            everyone = [*listeners, early.note] if early else listeners
            results += pytest.run("test", batch, folder, everyone)
        alone.work, not_run = still_worth_running(faulting, results, limits, fail_fast)
        if alone.work:
            pytest = process_for("pytest", _arguments(alone), alone, early)
            results += pytest.run("test", alone, folder, listeners)
    return list(once_for_each_instance(results + not_run))


def emulator_for(unit: Unit, toolchains: Toolchains) -> EmulatorTools | None:
    return unit.hardware.platform.emulator_tools(toolchains) if unit.emulated else None


def split_by_known_faults(work: Sequence[Work]) -> tuple[list[Work], list[Work]]:
    """Returns the safe cases, and the cases in which a declared bug may kill a worker."""
    safe, faulting = list[Work](), list[Work]()
    for unit, cases in ((item.unit, item.cases) for item in work):
        bugs = [bug for bug in unit.testing.known if bug.ends_worker]
        is_risky = {case: any(bug.concerns(case) for bug in bugs) for case in cases}
        safe.append(Work(unit, [case for case in cases if not is_risky[case]]))
        faulting.append(Work(unit, [case for case in cases if is_risky[case]]))
    return [item for item in safe if item.cases], [item for item in faulting if item.cases]


def still_worth_running(
    work: Sequence[Work], earlier: Sequence[Result], limits: Limits, fail_fast: bool
) -> tuple[list[Work], list[Result]]:
    """Also returns the results of the instances that an earlier batch has given up on."""
    budget, kept, not_run = CrashBudget(limits.case_seconds, fail_fast), [], list[Result]()
    budget.note(earlier)
    for item in work:
        if given_up := list(filter(None, map(budget.result_without_run, tests_of([item])))):
            not_run += given_up
        else:
            kept.append(item)
    return kept, not_run


def _arguments(batch: Batch) -> list[str]:
    suite = Path(__file__).parents[2] / "test/suite.py"
    arguments = [str(suite), "-q", "-c", os.devnull, f"--rootdir={suite.parent}", "--noconftest"]
    arguments += ["-p", "no:cacheprovider", "-p", "no:logging", "--assert=plain"]
    # Without a temporary folder of its own, pytest would delete those of the user's earlier runs.
    arguments += ["--basetemp=temporary"]
    if batch.lanes[1:]:  # Small chunks keep the lanes on one instance, and let them end together.
        arguments += ["-p", "xdist.plugin", f"-n{len(batch.lanes)}", "--maxschedchunk=1"]
    return arguments
