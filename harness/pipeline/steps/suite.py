"""Runs the project's test suites on both sides."""

import contextlib

from harness.errors import HarnessError
from harness.pipeline.cases import why_unit_cannot_run
from harness.pipeline.run import Run
from harness.results.checks import Result
from harness.results.units import Unit
from harness.system.locks import holding_gpu
from harness.system.temporary import temporary_folder


def run_step(run: Run) -> None:
    results = list[Result]()
    for unit in run.runnable:
        for check in run.scope.checks_of("suite", unit, []):
            if obstacle := why_unit_cannot_run(unit):
                results.append(Result.of(check, *obstacle))
                continue
            try:
                results += _run_suite(run, unit)
            except HarnessError as error:
                results.append(Result(check, "incomplete", error.code, error.message))
    run.recorder.enter(results)


def _run_suite(run: Run, unit: Unit) -> list[Result]:
    from harness.suite.runner import SuiteRunner  # Slow to import, and few runs have a suite.

    with contextlib.ExitStack() as stack:
        for uuid in sorted(gpu.uuid for gpu in unit.hardware.gpus()):
            stack.enter_context(holding_gpu(uuid, alone=False))
        scratch = stack.enter_context(temporary_folder())
        return SuiteRunner(unit, run.scope.tests, run.manifest, run.folder, scratch).results()
