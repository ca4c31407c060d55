"""The pytest module that `stage` runs, in a process of its own."""

import pytest

from harness.ops.op import Case
from harness.results.manifest import Unit
from harness.test.plugin import Examiner


def test_against_reference(examiner: Examiner, unit: Unit, case: Case) -> None:
    result = examiner.examine(unit, case)
    if result.status == "skipped":
        pytest.skip(result.message)
    if result.status == "known":
        pytest.xfail(result.message)
    if result.status != "passed":
        pytest.fail(f"{result.message}\n{result.detail}", pytrace=False)
