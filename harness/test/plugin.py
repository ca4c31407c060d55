"""The pytest plugin that feeds a job's cases to the suite."""

import os
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from harness.runtime.job import Job
from harness.runtime.warm import import_torch

if TYPE_CHECKING:
    from harness.test.examiner import Examiner

_JOB = pytest.StashKey[Job]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--job")


def pytest_configure(config: pytest.Config) -> None:
    config.stash[_JOB] = Job.read(Path(config.getoption("job")))


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    pairs = list(metafunc.config.stash[_JOB].cases())
    ids = [f"{unit.kernel}-{unit.target}-{unit.instance}-{case}" for unit, case in pairs]
    metafunc.parametrize(("unit", "case"), pairs, ids=ids)


@pytest.fixture(scope="session")
def examiner(pytestconfig: pytest.Config) -> Iterator["Examiner"]:
    import_torch()  # Not before: xdist's controller runs no case.
    from harness.test.examiner import Examiner

    lane = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    with closing(Examiner(pytestconfig.stash[_JOB], lane)) as examiner:
        yield examiner
