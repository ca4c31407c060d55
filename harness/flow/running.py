"""Runs the test and bench stages on built libraries, and accounts for each case that cannot run."""

import importlib.util
from collections.abc import Sequence
from typing import Literal, NamedTuple

from harness.config.targets import TARGETS
from harness.flow.ledger import Ledger
from harness.flow.scope import Scope
from harness.ops.case import Case
from harness.results.checks import Check, Result, Status
from harness.results.manifest import Manifest, Unit, Work

RunStage = Literal["test", "bench"]
_Excuse = tuple[Status, str, str]  # With its code and message.


class Pace(NamedTuple):
    """How the test stage goes through its cases."""

    workers: int | None = None  # For each GPU.
    fail_fast: bool = False


def run_stage(
    stage: RunStage,
    units: Sequence[Unit],
    scope: Scope,
    pace: Pace,
    manifest: Manifest,
    ledger: Ledger,
) -> None:
    planned, results, work = list[Check](), list[Result](), list[Work]()
    for unit in units:
        obstacle, runnable = obstacle_to_running(unit) or _unbuilt(unit), []
        tests = [r for r in ledger.results if r.check.case and r.check.where == unit.label]
        for case in _cases(stage, unit, scope):
            planned.append(unit.check(stage, case.id))
            if excuse := obstacle or (_untimeable(unit, case, tests) if stage == "bench" else None):
                results.append(Result(planned[-1], *excuse))
            else:
                runnable.append(case.id)
        if runnable:
            work.append(Work(unit, runnable))

    # A build alone should not pay for importing these.
    from harness.bench.stage import run_benchmarks
    from harness.test.stage import run_tests

    ledger.folder.verify_libraries(item.unit for item in work)
    for target in dict.fromkeys(item.unit.target for item in work):
        own = [item for item in work if item.unit.target == target]
        if stage == "test":
            results += run_tests(own, ledger.folder, manifest.limits, *pace)
        else:
            results += run_benchmarks(own, ledger.folder, manifest.limits)
    position = {check: number for number, check in enumerate(planned)}
    ledger.enter(sorted(results, key=lambda result: position[result.check]), manifest, planned)


def obstacle_to_running(unit: Unit) -> _Excuse | None:
    if not TARGETS[unit.target].runs_here():
        return "incomplete", "no-gpu", f"this machine has no GPU that runs {unit.target}"
    if not importlib.util.find_spec("torch"):
        return "incomplete", "no-torch", "running kernels needs torch: `pip install torch`"
    return None


def _cases(stage: RunStage, unit: Unit, scope: Scope) -> list[Case]:
    timed = unit.timed_cases()
    return [case for case in scope.cases_of(unit) if stage == "test" or case in timed]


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
