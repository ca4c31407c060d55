"""A batch's process that gets ready while earlier cases run, since its start takes seconds.

Until its turn it loads no kernel. That could fill a JIT's cache, and so hide how slow the JIT is.
"""

import contextlib
from collections.abc import Iterable, Sequence

from harness.errors import UnavailableError
from harness.results.checks import Check, Result, Stage
from harness.results.folder import OutputFolder
from harness.runtime.batch import Batch, Cue, Listener
from harness.runtime.batch_process import BatchProcess
from harness.system import capacity
from harness.system.locks import holding_gpu

_CORES_TO_SPARE, _BYTES_TO_SPARE = 8, 16 << 30  # A dozen processes may import torch.


def can_start_early() -> bool:
    """Whether the machine has room for one batch's imports while another batch runs."""
    return capacity.cores() >= _CORES_TO_SPARE and capacity.memory_bytes() >= _BYTES_TO_SPARE


class EarlyProcess(BatchProcess):
    """Pass the results of the `earlier` checks to `note`. Then call `process_for`."""

    def __init__(
        self, module: str, arguments: Sequence[str], planned: Batch, earlier: Iterable[Check]
    ) -> None:
        super().__init__(module, arguments, planned)
        self._planned, self._awaited = planned, set(earlier)
        self._shared_locks = self._resources.enter_context(contextlib.ExitStack())

    def note(self, results: Sequence[Result]) -> None:
        """The process imports torch after the first result, and opens the GPU after the last.

        Earlier imports would delay the first case. Earlier contexts would take the cases' memory.
        """
        self._cue("import")
        if self._awaited:
            self._awaited.difference_update(result.check for result in results)
            if not self._awaited:
                self._open_device()

    def can_run(self, batch: Batch) -> bool:
        """Whether the process is still alive, and the batch is part of the planned one."""
        planned, given = ({item.unit.label for item in b.work} for b in (self._planned, batch))
        is_part = given <= planned and batch.baseline == self._planned.baseline
        return is_part and self._child.wait(0) is None

    def run(
        self, stage: Stage, batch: Batch, folder: OutputFolder, listeners: Sequence[Listener] = ()
    ) -> list[Result]:
        self._shared_locks.close()
        return super().run(stage, batch, folder, listeners)

    def _open_device(self) -> None:
        """Gives no cue if a job has one of the GPUs to itself."""
        try:
            for uuid in self._planned.gpu_uuids:
                self._shared_locks.enter_context(holding_gpu(uuid, alone=False, patience=0))
        except UnavailableError:
            self._shared_locks.close()
        else:
            self._cue("open-device")

    def _cue(self, cue: Cue) -> None:
        with contextlib.suppress(OSError):  # Then the process only starts later.
            (self._scratch / cue).touch()


def process_for(
    module: str, arguments: Sequence[str], batch: Batch, early: EarlyProcess | None
) -> BatchProcess:
    """Returns the `early` process if it can run the batch, and otherwise a new process."""
    if early and early.can_run(batch):
        return early
    if early:  # Its imports could disturb a timing.
        early.close()
    return BatchProcess(module, arguments, batch)
