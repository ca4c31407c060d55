import gc
import os
import weakref

import torch

from harness.config.settings import Settings
from harness.results.manifest import Limits
from harness.results.units import Unit, Work
from harness.runtime.batch import Batch
from harness.runtime.coordinator import Coordinator
from harness.runtime.worker_pool import WorkerPool


def tensors():
    return [each for each in gc.get_objects() if type(each) is torch.Tensor]


def test_tensors_of_a_case_are_freed_when_it_ends(tmp_path, monkeypatch):
    """Or they would take the memory that the next case needs."""
    monkeypatch.setattr(os, "environ", os.environ.copy())  # The pool chooses this process's GPU.
    unit = Unit("mm", "cpu", "default", "gemm", {}, {})
    limits = Limits.of(Settings())
    batch = Batch([Work(unit, [])], str(tmp_path), limits, [None], scratch=str(tmp_path))
    coordinator = Coordinator(batch, WorkerPool(batch))

    with coordinator.trial(unit, unit.case("fp32-m41-n43-k47")) as prepared:
        launcher = prepared.launcher
        assert launcher.timeout
        of_the_case = [weakref.ref(each) for each in tensors() if 43 in each.shape]

    assert of_the_case
    assert [each() for each in of_the_case if each() is not None] == []
