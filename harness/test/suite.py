"""The pytest module that runs a batch's cases. The test stage starts it in a separate process."""

import functools
import os
from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING

import pytest

from harness.codes import Code
from harness.results.units import Unit
from harness.runtime import import_torch
from harness.runtime.batch import Batch
from harness.runtime.worker_pool import WorkerPool

if TYPE_CHECKING:  # It imports torch, which is much slower unless `import_torch` runs first.
    from harness.test.case_runner import CaseRunner


@functools.cache
def _lane() -> tuple[Batch, WorkerPool]:
    """Starts the workers, which take seconds, before pytest collects the cases and torch loads."""
    batch = Batch.read()
    number = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    workers = WorkerPool(batch, number)
    workers.start(batch.sides)
    return batch, workers


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    batch, _ = _lane()
    pairs = list(batch.cases())
    ids = [f"{unit.kernel}-{unit.target}-{unit.instance}-{case}" for unit, case in pairs]
    metafunc.parametrize(("unit", "case"), pairs, ids=ids)


@pytest.fixture(scope="session")
def case_runner() -> Iterator["CaseRunner"]:
    batch, workers = _lane()
    with closing(workers):
        import_torch()
        from harness.test.case_runner import CaseRunner

        yield CaseRunner(batch, workers)


def test_against_reference(case_runner: "CaseRunner", unit: Unit, case: str) -> None:
    result = case_runner.run(unit, unit.case(case))
    if result.status == "skipped" or result.code == Code.NOT_RUN:
        pytest.skip(result.message)
    if result.status == "known":
        pytest.xfail(result.message)
    if result.status != "passed":
        pytest.fail(f"{result.message}\n{result.detail}", pytrace=False)
