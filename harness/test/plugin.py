"""The pytest plugin that feeds a job's cases to the suite, and records each result."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from harness.config.targets import TARGETS
from harness.ops.op import Case
from harness.results.checks import Result, Side
from harness.results.manifest import Unit
from harness.runtime.client import Workers
from harness.runtime.protocol import Outcome
from harness.test.blame import judge
from harness.test.stage import Job

_MAX_LOST_WORKERS = 3  # For each instance. Every one costs a restart, or a whole timeout.
_JOB = pytest.StashKey[Job]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--job", type=Path)


def pytest_configure(config: pytest.Config) -> None:
    config.stash[_JOB] = msgspec.json.decode(config.getoption("job").read_bytes(), type=Job)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    pairs = [(work.unit, case) for work in metafunc.config.stash[_JOB].work for case in work.cases]
    ids = [f"{unit.kernel}-{unit.target}-{unit.instance}-{case.id}" for unit, case in pairs]
    metafunc.parametrize(("unit", "case"), pairs, ids=ids)


class Examiner:
    def __init__(self, job: Job, workers: Workers) -> None:
        self._job, self._workers = job, workers
        self._lost = Counter[str]()

    def examine(self, unit: Unit, case: Case) -> Result:
        start = time.monotonic()
        result = msgspec.structs.replace(self._judge(unit, case), seconds=time.monotonic() - start)
        # One line at a time, so that results survive whatever happens to this process.
        with Path(self._job.results).open("ab") as file:
            file.write(msgspec.json.encode(result) + b"\n")
        return result

    def _judge(self, unit: Unit, case: Case) -> Result:
        check = unit.check("test", case.id)
        if self._lost[check.where] >= _MAX_LOST_WORKERS:
            message = f"not run, after {_MAX_LOST_WORKERS} cases that each ended a worker"
            return Result(check, "incomplete", "not-run", message)
        head = self._run("head", unit, case)
        ask_base = head.code not in ("ok", "unavailable") and not unit.why_not_on_base(case)
        result = judge(check, head, self._run("base", unit, case) if ask_base else None)
        self._lost[check.where] += head.spoils_worker and result.status != "known"
        return result

    def _run(self, side: Side, unit: Unit, case: Case) -> Outcome:
        library = Path(self._job.folder, unit.library_path(side))
        return self._workers.get(side, TARGETS[unit.target]).verify(library, unit.op, case)


@pytest.fixture(scope="session")
def examiner(pytestconfig: pytest.Config) -> Iterator[Examiner]:
    job = pytestconfig.stash[_JOB]
    with closing(Workers(job.case_seconds)) as workers:
        yield Examiner(job, workers)
