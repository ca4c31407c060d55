"""The pytest module that runs a batch's cases. The test stage starts it in a separate process."""

import functools
import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING

import pytest

from harness.results.units import Unit
from harness.runtime.batch import Batch
from harness.runtime.torch_import import import_torch
from harness.runtime.worker_pool import WorkerPool

if TYPE_CHECKING:  # It imports torch, which is much slower unless `import_torch` runs first.
    from harness.test.case_runner import CaseRunner

_FEWEST_TESTS_PER_LANE, _MOST_CASES_PER_TEST = 64, 16


@functools.cache
def _lane() -> tuple[Batch, WorkerPool]:
    """Starts the workers, which take seconds, before pytest collects the cases and torch loads."""
    number = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    workers = WorkerPool(Batch.read_planned(), number)
    return workers.await_batch("harness.test.case_runner", for_timing=False), workers


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    groups = list(_in_groups(_lane()[0]))
    ids = [f"{unit.kernel}-{unit.target}-{unit.instance}-{cases[0]}" for unit, cases in groups]
    metafunc.parametrize(("unit", "cases"), groups, ids=ids)


def _in_groups(batch: Batch) -> Iterator[tuple[Unit, Sequence[str]]]:
    """Puts several cases in one test, since xdist's cost for a test can exceed a case's time."""
    per_lane = sum(len(item.cases) for item in batch.work) // len(batch.lanes)
    size = min(1 + per_lane // _FEWEST_TESTS_PER_LANE, _MOST_CASES_PER_TEST)
    for item in batch.work:
        for start in range(0, len(item.cases), size):
            yield item.unit, item.cases[start : start + size]


@pytest.fixture(scope="session")
def case_runner() -> Iterator["CaseRunner"]:
    batch, workers = _lane()
    with closing(workers):
        import_torch()
        from harness.test.case_runner import CaseRunner

        yield CaseRunner(batch, workers)


def test_against_reference(case_runner: "CaseRunner", unit: Unit, cases: Sequence[str]) -> None:
    results = [case_runner.run(unit, unit.case(case)) for case in cases]
    if faults := [r for r in results if r.status in ("failed", "incomplete")]:
        lines = (f"{each.check.case}: {each.message}\n{each.detail}" for each in faults)
        pytest.fail("\n".join(lines), pytrace=False)
