"""`python -m harness.bench.main` is the process that times the cases."""

import os
import sys
from contextlib import closing

from harness.runtime.batch import Batch
from harness.runtime.torch_import import import_torch
from harness.runtime.worker_pool import WorkerPool

if __name__ == "__main__":
    with closing(WorkerPool(Batch.read_planned())) as workers:
        batch = workers.await_batch("harness.bench.timer", for_timing=True)
        import_torch()  # Before the module below, which would import torch the slow way.
        from harness.bench.timer import Timer

        Timer(batch, workers).time_all()
    sys.stdout.flush()
    os._exit(0)  # Python would take a fifth of a second to free torch's objects.
