"""Both sides' workers on one device. It needs no torch, so they can start while torch loads."""

import contextlib
import importlib
import itertools
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from harness.platforms import showing_only
from harness.platforms.base import GpuState, KernelError
from harness.results.checks import Side
from harness.results.provenance import Library
from harness.results.units import Unit
from harness.runtime.batch import Batch, await_cue
from harness.runtime.client import Implementation, Worker, WorkerCommand
from harness.runtime.fork_server import ForkServer
from harness.runtime.jit_code import FOLDER_VARIABLE
from harness.runtime.protocol import Load
from harness.runtime.torch_import import import_torch
from harness.system import process
from harness.system.files import hash_value
from harness.system.home import TEMPORARY_PREFIX, private_folders

_WORKER_MODULE = "harness.runtime.worker"
_FEWEST_PAIRS, _MOST_PAIRS = 2, 5  # The pairs of workers that time a case on a GPU.
_BYTES_PER_PAIR = 4 << 30  # Free memory for each pair, so most is left for cases.
UNPAIRED_WORKER = _MOST_PAIRS  # The number of a worker that is never used for timing.


class WorkerPool:
    def __init__(self, batch: Batch, lane: int = 0) -> None:
        self._batch, self.selector = batch, batch.lanes[lane % len(batch.lanes)]
        os.environ.update(showing_only([self.selector or ""]))  # Before any driver starts.
        self._target = target = batch.target
        for name, value in target.platform.one_stream_variables.items():
            os.putenv(name, value)  # Not in `os.environ`, from which the workers would inherit it.

        sides: tuple[Side, ...] = batch.baseline, "head"
        self._commands = commands = {side: _worker_command(batch, side) for side in sides}
        self._workers = {s: [Worker(commands[s]) for _ in range(_MOST_PAIRS + 1)] for s in sides}
        self._memcheckers = {} if target.needs_gpu else {s: self._workers[s][0] for s in sides}
        if sanitizer := target.platform.sanitizer():
            self._memcheckers = {side: Worker(commands[side], sanitizer) for side in sides}
        workers = itertools.chain(*self._workers.values(), self._memcheckers.values())
        self.members = list(dict.fromkeys(workers))
        self._fork_servers = list[ForkServer]()
        self.pairs = 1  # How many workers of each side take turns.

    @property
    def has_forks(self) -> bool:
        return any(not server.is_closed for server in self._fork_servers)

    def gpu_state(self) -> GpuState | None:
        gpu, own_processes = self._target.gpu(), 1 + sum(each.has_device for each in self.members)
        return gpu and self._target.platform.gpu_state(gpu, own_processes)

    def await_batch(self, runner: str, for_timing: bool) -> Batch:
        """Returns the final batch, with its workers started. The module `runner` will run it."""
        planned = self._batch
        pairs = _MOST_PAIRS if for_timing and self._target.needs_gpu else 1
        has_unpaired = for_timing and self._target.has_device_code
        unpaired = [self._workers["head"][UNPAIRED_WORKER]] if has_unpaired else []
        if for_timing and planned.workspaces:
            self._use_fork_servers()
        if await_cue("import"):
            for worker in (*self._first(pairs, planned.sides), *unpaired):
                worker.start_early()
            import_torch()
            importlib.import_module(runner)
            self._target.gpus()  # Starts the driver.
        if await_cue("open-device") and self._room_for_pairs() >= pairs:
            self.pairs = pairs
            for worker in (*self._first(pairs, planned.sides), *unpaired):
                worker.open_device()
        batch = Batch.await_final()
        if self.pairs < pairs:
            self.pairs = max(_FEWEST_PAIRS, min(pairs, self._room_for_pairs()))
        for worker in self._first(self.pairs, batch.sides):
            worker.start()
        return batch

    def restart(self, sides: Sequence[Side]) -> None:
        """The new workers are never forks, which would share one process's layout in memory."""
        self.close()
        for worker in self._first(self.pairs, sides):
            worker.start()

    def close(self) -> None:
        for server in self._fork_servers:
            server.close()
        for worker in self.members:
            worker.send_kill()
        for worker in self.members:
            worker.stop()

    def contender(self, unit: Unit, side: Side, number: int = 0) -> Implementation:
        worker, memchecker = self._workers[side][number], self._memcheckers.get(side)
        return Implementation(*_what_to_load(self._batch, unit, side), worker, memchecker)

    def jit_folder(self, side: Side) -> Path:
        """Where an entry point's JIT caches are. They last from run to run."""
        workspace = _libraries(self._batch, side)[0].workspace
        assert workspace
        return workspace.jit_folder(_jit_name(self._batch, side))

    @contextlib.contextmanager
    def with_empty_jit(self, unit: Unit, side: Side) -> Iterator[Implementation]:
        """Yields the entry point in a new worker, which has to compile everything again."""
        name = f"empty-{os.urandom(4).hex()}"
        worker = Worker(_worker_command(replace(self._batch, jit_code=""), side, name))
        try:
            yield self.contender(unit, side)._replace(worker=worker)
        finally:
            worker.stop()
            shutil.rmtree(self.jit_folder(side).with_name(name), ignore_errors=True)

    def _use_fork_servers(self) -> None:
        for side, workers in self._workers.items():
            self._fork_servers.append(server := self._commands[side].fork_server())
            for worker in workers:
                worker.fork_server = server

    def _room_for_pairs(self) -> int:
        """A pair takes up to 1 GiB of GPU memory."""
        if not self._target.needs_gpu:
            return 1
        try:
            return self._target.platform.free_gpu_bytes() // _BYTES_PER_PAIR
        except (KernelError, MemoryError):  # The first case will say what is wrong with the GPU.
            return 0

    def _first(self, pairs: int, sides: Sequence[Side]) -> list[Worker]:
        return [self._workers[side][number] for number in range(pairs) for side in sides]


def _worker_command(batch: Batch, side: Side, jit: str | None = None) -> WorkerCommand:
    """A batch has only compiled kernels, or only Python entry points that share one workspace."""
    libraries = _libraries(batch, side)
    temporary = Path(batch.scratch, TEMPORARY_PREFIX + (jit or side))
    if not libraries or not (workspace := libraries[0].workspace):
        command, variables = process.python(_WORKER_MODULE)
        variables |= private_folders(temporary / "home", temporary)
        return WorkerCommand([*command, batch.target.name], variables, emulator=batch.emulator)
    command = [*workspace.python.command(_WORKER_MODULE), batch.target.name]
    variables = workspace.variables(temporary, jit or _jit_name(batch, side))
    if batch.jit_code:
        variables[FOLDER_VARIABLE] = batch.jit_code
        # The CuTe DSL writes its cubins only on request.
        variables = {"CUTE_DSL_KEEP": "cubin", "CUTE_DSL_DUMP_DIR": str(temporary)} | variables
    library, function = _what_to_load(batch, batch.work[0].unit, side)
    only_load = None if batch.work[1:] else Load(str(library), function)  # Imports take seconds.
    jit_seconds = batch.limits.jit_seconds
    return WorkerCommand(command, variables, workspace.home, jit_seconds, only_load=only_load)


def _what_to_load(batch: Batch, unit: Unit, side: Side) -> tuple[Path, str]:
    function = unit.libraries[side].call if side in unit.libraries else ""
    return Path(batch.folder, unit.library_path(side)), function or unit.op


def _libraries(batch: Batch, side: Side) -> list[Library]:
    return [library for item in batch.work if (library := item.unit.libraries.get(side))]


def _jit_name(batch: Batch, side: Side) -> str:
    """The workspace's key leaves out the glue, so the JIT cache needs a key that covers it."""
    return hash_value(sorted({library.sha256 for library in _libraries(batch, side)}))[:16]
