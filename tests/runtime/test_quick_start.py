"""What makes a run's processes start sooner must not reach the user's code."""

import json
import os
from pathlib import Path

import pytest

from harness.config.settings import Settings
from harness.platforms import HOST
from harness.results.manifest import Limits
from harness.results.units import Unit, Work
from harness.runtime.batch import Batch
from harness.runtime.worker_pool import WorkerPool
from harness.system import process
from tests.support.library import ENTRY_KERNEL
from tests.support.repositories import gemm_then

NOTING_ENTRY = """\
import json, os, sys, torch
import mylib
from mylib import matmul
bytecode = [path for path in (torch.nn.__cached__, mylib.__cached__) if os.path.exists(path)]
with open({diary!r}, "a") as diary:
    print(json.dumps([bytecode, sys.dont_write_bytecode]), file=diary)
"""


def bytecode_of_both_sides(library, tmp_path, **variables):
    """Returns what each side's worker has of the bytecode of torch and of the project."""
    diary = tmp_path / "diary"
    entry = NOTING_ENTRY.format(diary=str(diary))
    library.adopt(
        {"kernels/mm/kernel.yaml": ENTRY_KERNEL, "kernels/mm/entry.py": entry}, suite=None
    )
    library.bump(gemm_then("if (m < 0) abort();"))
    ran = library.check("--case=*-m33-*", PYTHONDONTWRITEBYTECODE="1", **variables)
    assert ran.code == 0
    notes = [json.loads(line) for line in diary.read_text().splitlines()]
    assert [writes_none for _, writes_none in notes] == [True, True]
    return [files for files, _ in notes]


@pytest.mark.torch
def test_torch_with_no_bytecode_gets_one_copy_for_the_run(library, tmp_path):
    (empty := tmp_path / "empty").mkdir()  # With this prefix, Python finds no installed bytecode.
    [base], [head] = bytecode_of_both_sides(library, tmp_path, PYTHONPYCACHEPREFIX=str(empty))
    assert base == head
    assert "/torch/nn/" in head
    assert not Path(head).exists()
    assert list(empty.iterdir()) == []


def test_installed_bytecode_of_torch_is_used(library, tmp_path):
    installed = [pytest.importorskip("torch").nn.__cached__]
    if not Path(installed[0]).exists():
        pytest.skip("needs a torch that has bytecode")
    assert bytecode_of_both_sides(library, tmp_path) == [installed, installed]


def test_workers_do_not_inherit_the_coordinators_one_stream(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())  # The pool chooses this process's GPU.
    monkeypatch.setattr(HOST, "one_stream_variables", {"WORK_QUEUES": "1"})
    work = [Work(Unit("mm", "cpu", "default", "gemm", {}, {}), [])]
    WorkerPool(Batch(work, str(tmp_path), Limits.of(Settings()), [None], scratch=str(tmp_path)))
    try:
        assert os.system('test "$WORK_QUEUES" = 1') == 0
        assert process.run(["sh", "-c", 'printf "$WORK_QUEUES"'], timeout=60).stdout == ""
    finally:
        os.unsetenv("WORK_QUEUES")
