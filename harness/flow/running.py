"""Runs the test and bench stages on built libraries, and accounts for each case that cannot run."""

import importlib.util
from collections.abc import Sequence
from typing import Literal

from harness.config.targets import TARGETS
from harness.flow.scope import Scope
from harness.ops.op import Case
from harness.results.checks import Check, Result, Status
from harness.results.folder import OutputFolder
from harness.results.manifest import Limits, Unit, Work

RunStage = Literal["test", "bench"]
_Excuse = tuple[Status, str, str]  # With its code and message.


def planned_checks(stage: RunStage, units: Sequence[Unit], scope: Scope) -> list[Check]:
    return [unit.check(stage, case.id) for unit in units for case in _cases(stage, unit, scope)]


def run_stage(
    stage: RunStage,
    units: Sequence[Unit],
    scope: Scope,
    folder: OutputFolder,
    limits: Limits,
    tests: Sequence[Result],
) -> list[Result]:
    """`tests` are this run's results of the test stage, if it has any."""
    results, work = [], []
    for unit in units:
        obstacle, runnable = obstacle_to_running(unit) or _unbuilt(unit), []
        own = [test for test in tests if test.check.where == unit.label]
        for case in _cases(stage, unit, scope):
            if excuse := obstacle or (_untimeable(unit, case, own) if stage == "bench" else None):
                results.append(Result(unit.check(stage, case.id), *excuse))
            else:
                runnable.append(case)
        if runnable:
            work.append(Work(unit, runnable))
    if not work:
        return results

    # A build alone should not pay for importing these.
    from harness.bench.stage import run_benchmarks
    from harness.test.stage import run_tests

    folder.verify_libraries(item.unit for item in work)
    return results + (run_tests if stage == "test" else run_benchmarks)(work, folder, limits)


def obstacle_to_running(unit: Unit) -> _Excuse | None:
    if not TARGETS[unit.target].runs_here():
        return "incomplete", "no-gpu", f"this machine has no GPU that runs {unit.target}"
    if not importlib.util.find_spec("torch"):
        return "incomplete", "no-torch", "running kernels needs torch: `pip install torch`"
    return None


def _cases(stage: RunStage, unit: Unit, scope: Scope) -> list[Case]:
    return [case for case in scope.cases_of(unit) if stage == "test" or case.timed]


def _unbuilt(unit: Unit) -> _Excuse | None:
    if "head" in unit.libraries:
        return None
    return "incomplete", "not-built", unit.missing.get("head", "head was not built")


def _untimeable(unit: Unit, case: Case, tests: Sequence[Result]) -> _Excuse | None:
    """`tests` are the unit's own."""
    if why := unit.why_not_on_base(case):
        return "skipped", "no-base", why
    check = unit.check("test", case.id)
    for test in tests:
        if test.check == check and test.status == "incomplete":
            return "incomplete", "not-run", "not timed, since it was not tested"
        if test.status == "failed" or (test.check == check and test.status != "passed"):
            return "skipped", "not-correct", "not timed, since tests did not pass"
    return None
