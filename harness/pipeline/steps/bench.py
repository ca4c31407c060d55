"""Times head against base, and against the anchor if there is one."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from harness.codes import Code
from harness.pipeline.cases import Roster, WhyNotRun, what_machine_lacks
from harness.pipeline.run import Run
from harness.results.checks import Check, Result, absence_of
from harness.results.folder import OutputFolder
from harness.results.units import Unit
from harness.runtime.batch import Batch
from harness.runtime.early_process import EarlyProcess, can_start_early, process_for

_MODULE = "harness.bench.main"


def start_timer_early(run: Run, tests: Iterable[Check]) -> None:
    """Lets the first batch's processes get ready while the tests run."""
    if can_start_early() and (batch := next(_batches(run, _roster(run)), None)):
        run.early_timer = EarlyProcess(_MODULE, [], batch, earlier=tests)
        run.background.callback(run.early_timer.close)


def run_step(run: Run) -> None:
    roster = _roster(run)
    # Verify even the libraries that are not timed, since equal hashes are the reason to skip them.
    run.folder.verify_libraries(unit for unit in run.runnable if not what_machine_lacks(unit))
    for batch in _batches(run, roster):
        batch.tested = list(_passed_tests(batch, run.folder))
        timer, run.early_timer = process_for(_MODULE, [], batch, run.early_timer), None
        roster.results += timer.run("bench", batch, run.folder)
    run.recorder.enter(roster.results, roster.planned)


def _passed_tests(batch: Batch, folder: OutputFolder) -> Iterator[Check]:
    """Reads the tests' results from the folder, since an earlier command may have run them."""
    timed = {unit.check("test", case) for unit, case in batch.cases()}
    for result in folder.read_results({check.report for check in timed}):
        if result.status == "passed" and result.check in timed:
            yield result.check


def _roster(run: Run) -> Roster:
    """Before the tests have run, the roster has every case that may be timed."""
    tests = defaultdict[str, list[Result]](list)
    for result in (result for result in run.recorder.results if result.check.case):
        tests[result.check.where].append(result)

    def why_not(unit: Unit, check: Check) -> WhyNotRun | None:
        return _why_not_timed(unit, check, tests[unit.label], run.options.force)

    return Roster(run, "bench", why_not)


def _batches(run: Run, roster: Roster) -> Iterator[Batch]:
    root, limits = str(run.folder.root), run.manifest.limits
    # All batches of all shards share one run's risk of a false alarm.
    parts = len(roster.batches) * run.scope.selection.shard[1]
    for (_, baseline, _), work in roster.batches.items():
        gpu = work[0].unit.hardware.gpu()
        lanes = [gpu.selector if gpu else None]
        batch = Batch(work, root, limits, lanes, baseline=baseline, parts=parts, is_alone=True)
        batch.times_in_full = run.options.force
        yield batch


def _why_not_timed(
    unit: Unit, check: Check, tests: Sequence[Result], force: bool
) -> WhyNotRun | None:
    baseline, case = check.side or "base", str(check.case)
    if why := unit.why_not_on(baseline, unit.case(case)):
        return absence_of(baseline), why
    for test in tests:
        is_same_case = test.check.case == case
        if is_same_case and test.status == "incomplete":
            return Code.NOT_RUN, "not timed, since it was not tested"
        if is_same_case and test.status == "skipped":
            return Code.NOT_CORRECT, f"not timed, since its test was skipped ({test.code})"
        if test.status == "failed" or (is_same_case and test.status != "passed"):
            return Code.NOT_CORRECT, "not timed, since tests did not pass"
    if unit.is_unchanged_from(baseline) and not force:
        why = f"not timed, since head is the same library as {baseline}. --force times it anyway"
        return Code.IDENTICAL, why
    return None
