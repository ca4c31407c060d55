"""Runs the timing procedure on real workers, and reports each case's result."""

import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from harness.bench.classify import TimedCase, classify_failure, classify_timing, peak_of
from harness.bench.procedure import FALSE_ALARM_RISK, Enough, Procedure
from harness.bench.sampling import Sampler
from harness.codes import Code
from harness.config import values
from harness.results.checks import Check, Result
from harness.results.figures import Setup
from harness.results.same_work import read_same_work
from harness.results.units import Unit
from harness.runtime.batch import Batch, Journal
from harness.runtime.coordinator import Coordinator
from harness.runtime.crash_budget import CrashBudget
from harness.runtime.outcome import SideFailedError, StoppedError
from harness.runtime.worker_pool import UNPAIRED_WORKER, WorkerPool


class Timer:
    def __init__(self, batch: Batch, workers: WorkerPool) -> None:
        """`workers` have been started, in the order of the batch's sides."""
        self._batch, self._workers, self._journal = batch, workers, Journal(batch)
        self._coordinator, self._order = Coordinator(batch, workers), batch.sides
        self._crash_budget = CrashBudget(batch.limits.case_seconds, fail_fast=False)
        self._cases = {
            unit.check("bench", text, batch.baseline): (unit, text) for unit, text in batch.cases()
        }
        self._identical = set() if batch.times_in_full else set(self._with_the_same_work())
        self._spent = Counter[Check]()  # Nanoseconds.
        self._launched = dict[Check, list[str]]()
        self._uncapturable = set[str]()  # Units that cannot be captured in a graph.
        if any(map(self._lists_kernels, self._cases)):
            workers.contender(batch.work[0].unit, "head", UNPAIRED_WORKER).worker.start()

    def _with_the_same_work(self) -> Iterator[Check]:
        gpu, root = self._batch.target.gpu(), Path(self._batch.folder)
        for unit in (item.unit for item in self._batch.work if self._batch.baseline == "base"):
            cases = read_same_work(root, unit, gpu.multiprocessors if gpu else 0)
            yield from (unit.check("bench", text) for text in cases)

    def time_all(self) -> None:
        subjects = {check: self._subject(check, *case) for check, case in self._cases.items()}
        limits = {check: subject.terms for check, subject in subjects.items()}
        for check, conclusion in Procedure(limits, self, FALSE_ALARM_RISK / self._batch.parts):
            result = classify_timing(subjects[check], conclusion)
            self._report(result.with_figures(launched=self._launched.get(check, [])))

    @property
    def has_forks(self) -> bool:
        return self._workers.has_forks

    def restart(self) -> None:
        self._order.reverse()
        self._workers.restart(self._order)

    def sample(self, case: Check, enough: Enough) -> list[Setup] | None:
        self._crash_budget.note(self._journal.read_new())
        if not_run := self._crash_budget.result_without_run(case):
            self._report(not_run)
            return None
        start, was_sampled = time.monotonic_ns(), case in self._spent
        try:
            return self._sample(case, enough)
        except SideFailedError as error:
            failure = classify_failure(case, error)
        except StoppedError as error:
            failure = classify_failure(case, SideFailedError("head", error.outcome))
        finally:
            self._spent[case] += time.monotonic_ns() - start
        if was_sampled and failure.status == "skipped":
            message = f"the first timing was inconclusive, and the second failed: {failure.message}"
            failure = Result.of(case, Code.INCONCLUSIVE, message)
        self._report(failure)
        return None

    def _sample(self, case: Check, enough: Enough) -> list[Setup]:
        unit, text = self._cases[case]
        pairs = [
            {side: self._workers.contender(unit, side, number) for side in self._order}
            for number in range(self._workers.pairs)
        ]
        in_full = case not in self._identical
        # A brief timing needs no reference, and a case that has passed its test seldom does.
        is_lazy = not in_full or unit.check("test", text) in self._batch.tested
        with self._coordinator.trial(unit, unit.case(text), is_lazy=is_lazy) as prepared:
            sampler = Sampler(prepared, pairs, self._workers.gpu_state)
            setups = sampler.sample(enough) if in_full else sampler.sample_briefly(enough)
            if self._lists_kernels(case):
                symbols = sampler.launched(self._workers.contender(unit, "head", UNPAIRED_WORKER))
                self._launched[case] = symbols or []
                if symbols is None:
                    self._uncapturable.add(unit.label)
            return setups

    def _lists_kernels(self, case: Check) -> bool:
        """The list is needed if this case's time could override a finding of inspection."""
        if case in self._identical or case in self._launched:
            return False
        unit, text = self._cases[case]
        is_changed = self._batch.baseline == "base" and not unit.is_unchanged_from("base")
        is_worth_trying = unit.hardware.has_device_code and unit.label not in self._uncapturable
        return is_changed and is_worth_trying and text not in unit.timing.added

    def _subject(self, check: Check, unit: Unit, text: str) -> TimedCase:
        case, gpu = unit.case(text), self._batch.target.gpu()
        peak = gpu and peak_of(gpu, case)
        bounds = unit.timing.bounds_of(text, self._batch.limits.bounds(unit.hardware))
        waivers, is_identical = unit.timing.waivers, check in self._identical
        return TimedCase(check, case.flops, peak, bounds, waivers, values.today(), is_identical)

    def _report(self, result: Result) -> None:
        self._journal.add(replace(result, seconds=self._spent[result.check] / 1e9))
