"""A batch's process that gets ready while earlier cases run, since its start takes seconds.

Until its turn it loads no kernel. That could fill a JIT's cache, and so hide how slow the JIT is.
"""

import contextlib
from collections.abc import Iterable, Sequence
from pathlib import Path

from harness.errors import UnavailableError
from harness.results.checks import Check, Result, Stage
from harness.results.folder import OutputFolder
from harness.runtime.batch import Batch, Cue
from harness.runtime.batch_process import BatchProcess, Listener
from harness.system import capacity
from harness.system.locks import holding_gpu

_CORES_TO_SPARE, _BYTES_TO_SPARE = 8, 16 << 30  # A dozen processes may import torch.


def can_start_early() -> bool:
    """Whether the machine has room for one batch's imports while another batch runs."""
    return capacity.cores() >= _CORES_TO_SPARE and capacity.memory_bytes() >= _BYTES_TO_SPARE


class EarlyProcess(BatchProcess):
    """Give it the results of the `earlier` checks, and then give it to `process_for`."""

    def __init__(
        self, module: str, arguments: Sequence[str], planned: Batch, earlier: Iterable[Check]
    ) -> None:
        super().__init__(module, arguments, planned)
        self._planned, self._awaited = planned, set(earlier)
        self._shared_locks = self._resources.enter_context(contextlib.ExitStack())

    def note(self, results: Sequence[Result]) -> None:
        # Any sooner, its imports would slow down those that the earlier cases wait for.
        self._cue("import")
        # Any sooner, its workers would take GPU memory from the earlier cases.
        if self._awaited:
            self._awaited.difference_update(result.check for result in results)
            if not self._awaited and self._share_gpus():
                self._cue("open-device")

    def can_run(self, batch: Batch) -> bool:
        """Whether the process is still alive, and the batch is part of the planned one."""
        planned, given = ({item.unit.label for item in b.work} for b in (self._planned, batch))
        is_part = given <= planned and batch.baseline == self._planned.baseline
        return is_part and self._child.process.poll() is None

    def run(
        self, stage: Stage, batch: Batch, folder: OutputFolder, listeners: Sequence[Listener] = ()
    ) -> list[Result]:
        self._shared_locks.close()
        return super().run(stage, batch, folder, listeners)

    def _share_gpus(self) -> bool:
        """Returns False if a job has one of the GPUs to itself."""
        try:
            for uuid in self._planned.gpu_uuids:
                self._shared_locks.enter_context(holding_gpu(uuid, alone=False, patience=0))
        except UnavailableError:
            self._shared_locks.close()
            return False
        return True

    def _cue(self, cue: Cue) -> None:
        with contextlib.suppress(OSError):  # Then the process only starts later.
            Path(self._scratch, cue).touch()


def process_for(
    module: str, arguments: Sequence[str], batch: Batch, early: EarlyProcess | None
) -> BatchProcess:
    """Returns the `early` process if it can run the batch, and otherwise a new process."""
    if early and early.can_run(batch):
        return early
    if early:  # Its imports could disturb a timing.
        early.close()
    return BatchProcess(module, arguments, batch)
