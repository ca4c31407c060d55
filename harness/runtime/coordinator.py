"""Owns one device, its arena and both sides' workers, and sets up each case on them."""

import contextlib
import functools
import itertools
import math
import os
import random
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from filelock import FileLock
from msgspec.structs import replace

from harness.codes import Code
from harness.ops.case import Case, Scale
from harness.ops.dtypes import FORMATS
from harness.platforms import showing_only
from harness.platforms.base import GpuState, KernelError
from harness.results.checks import Side
from harness.results.provenance import Library
from harness.results.units import Unit
from harness.runtime.arena import Arena
from harness.runtime.batch import Batch
from harness.runtime.client import Worker, WorkerCommand
from harness.runtime.emulated_case import EmulatedCase
from harness.runtime.inputs import make_inputs
from harness.runtime.jit_code import FOLDER_VARIABLE
from harness.runtime.layout import Layout, lay_out
from harness.runtime.operands import GuardedOperands
from harness.runtime.oracle import Oracle
from harness.runtime.outcome import Outcome, StoppedError
from harness.runtime.prepared_case import Implementation, PreparedCase
from harness.system import process
from harness.system.files import hash_value
from harness.system.home import TEMPORARY_PREFIX, private_folders
from harness.system.text import one_line, size

_WORKER_MODULE = "harness.runtime.worker"
_LARGE_BYTES = 2 << 30  # Larger cases run one at a time, and leave this much for each other lane.
_MOST_PAIRS, _BYTES_PER_PAIR = 5, 4 << 30  # Free memory for each pair, so most is left for cases.
# How many multiplications add one timeout.
_WORK_PER_TIMEOUT: dict[Scale, int] = {"gpu": 1 << 40, "cpu": 1 << 29, "emulator": 1 << 29}
_MOST_EMULATED_WORK = 1 << 34  # Takes about a minute.
UNPAIRED_WORKER = _MOST_PAIRS  # The number of a worker that is never used for timing.


class Coordinator:
    def __init__(self, batch: Batch, lane: int = 0) -> None:
        self._batch, selector = batch, batch.lanes[lane % len(batch.lanes)]
        os.environ.update(showing_only([selector or ""]))  # Before any driver starts.
        self._target = target = batch.target
        self.gpu, self._on_gpu = target.gpu(), target.needs_gpu
        device_number = batch.lanes.index(selector)
        self._large_case_lock = FileLock(Path(batch.scratch, f"device-{device_number}.lock"))
        self._left_to_others = (batch.lanes.count(selector) - 1) * _LARGE_BYTES

        sides: tuple[Side, ...] = batch.baseline, "head"
        commands = {side: _worker_command(batch, side) for side in sides}
        self._workers = {s: [Worker(commands[s]) for _ in range(_MOST_PAIRS + 1)] for s in sides}
        self._memcheckers = {} if self._on_gpu else {side: self._workers[side][0] for side in sides}
        if sanitizer := target.platform.sanitizer():
            self._memcheckers = {side: Worker(commands[side], sanitizer) for side in sides}
        all_workers = itertools.chain(*self._workers.values(), self._memcheckers.values())
        self._all_workers = list(dict.fromkeys(all_workers))
        self._arena = Arena(target, self._all_workers)
        self._device = self._arena.device

    @functools.cached_property
    def room_for_pairs(self) -> int:
        """How many pairs of workers timing can use. A pair takes up to 1 GiB of GPU memory."""
        if not self._on_gpu or not self._suits_torch():
            return 1
        return max(2, min(_MOST_PAIRS, self._arena.free_bytes() // _BYTES_PER_PAIR))

    def gpu_state(self) -> GpuState | None:
        own_processes = 1 + sum(worker.is_running for worker in self._all_workers)
        return self.gpu and self._target.platform.gpu_state(self.gpu, own_processes)

    def start(self, sides: Sequence[Side], each: int = 1) -> None:
        """Stops all workers, and starts `each` new workers for each side."""
        self.close()
        for number, side in itertools.product(range(each), sides):
            self._workers[side][number].start()

    def close(self) -> None:
        for worker in self._all_workers:
            worker.send_kill()
        for worker in self._all_workers:
            worker.stop()

    def contender(self, unit: Unit, side: Side, number: int = 0) -> Implementation:
        library = Path(self._batch.folder, unit.library_path(side))
        function = unit.libraries[side].call if side in unit.libraries else ""
        worker, memchecker = self._workers[side][number], self._memcheckers.get(side)
        return Implementation(library, function or unit.op, worker, memchecker)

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

    @contextlib.contextmanager
    def trial(self, unit: Unit, case: Case, timeout: float | None = None) -> Iterator[PreparedCase]:
        """Makes the case's inputs and reference. Raises StoppedError if the case cannot run."""
        if self._on_gpu and not self._suits_torch():
            message = f"torch {torch.__version__} cannot use this GPU"
            raise StoppedError(Outcome(Code.NO_WORKER, message))
        if unit.emulated and case.work > _MOST_EMULATED_WORK:
            message = f"too large to emulate, at over {_MOST_EMULATED_WORK:,} multiplications"
            raise StoppedError(Outcome(Code.TOO_LARGE, message))
        with torch.inference_mode(), _as_outcomes(), contextlib.ExitStack() as stack:
            try:
                case = self._ready(unit, case)
            except ValueError as error:
                raise StoppedError(Outcome(Code.BAD_REFERENCE, str(error))) from None
            layout = lay_out(case)
            need = _memory_needed(case, layout)
            if need > _LARGE_BYTES and (
                self._left_to_others or 2 * need > self._arena.free_bytes()
            ):
                stack.enter_context(self._large_case_lock)
                stack.callback(self._arena.shrink)
                self._arena.shrink()
            timeout = timeout or self._batch.limits.case_seconds
            prepared = self._prepare(unit, case, layout, need, timeout)
            stack.callback(vars(prepared).clear)  # The caller's variable would keep the tensors.
            yield prepared

    def require_working_device(self) -> None:
        """After a driver fault, a GPU can go on reporting success while it computes nothing."""
        terms = random.randrange(1000, 2000)
        if int(torch.arange(terms, device=self._device).sum()) != terms * (terms - 1) // 2:
            raise StoppedError(Outcome(Code.NO_WORKER, "the GPU has stopped working"))

    def _ready(self, unit: Unit, case: Case) -> Case:
        return case.prepared(Path(self._batch.folder, unit.op_path), self._device)

    def _suits_torch(self) -> bool:
        backend = getattr(torch.version, self._target.platform.torch_backend)
        return bool(backend) and torch.cuda.is_available()

    def _prepare(
        self, unit: Unit, case: Case, layout: Layout, need: int, timeout: float
    ) -> PreparedCase:
        saved = Path(self._batch.folder, unit.saved_path(case.saved)) if case.saved else None
        try:
            if need > _LARGE_BYTES and need + self._left_to_others > self._arena.free_bytes():
                raise MemoryError
            inputs = make_inputs(case, self._device, saved)
            oracle = Oracle(case, inputs, unit.testing.tolerance)
            operands = GuardedOperands(case, layout, inputs, self._arena)
            if case.is_refill:
                other = self._ready(unit, replace(case, seed=case.seed + 1))
                if lay_out(other) == layout:  # A custom op's shapes may depend on the seed.
                    operands.earlier_inputs = make_inputs(other, self._device)
        except (MemoryError, torch.OutOfMemoryError):
            device = "the GPU" if self._on_gpu else "this machine"
            message = f"too large for the free memory of {device}"
            # The free amount is left out: it varies, and a report groups only equal messages.
            detail = f"(needs about {size(need)})"
            raise StoppedError(Outcome(Code.TOO_LARGE, message, detail)) from None
        except ValueError as error:
            raise StoppedError(Outcome(Code.BAD_REFERENCE, str(error))) from None
        timeout *= 1 + case.work // _WORK_PER_TIMEOUT[unit.scale]
        bitwise = {*case.bitwise, *unit.testing.bitwise}
        return (EmulatedCase if unit.emulated else PreparedCase)(operands, oracle, bitwise, timeout)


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
    return WorkerCommand(command, variables, workspace.home, batch.limits.jit_seconds)


def _libraries(batch: Batch, side: Side) -> list[Library]:
    return [library for item in batch.work if (library := item.unit.libraries.get(side))]


def _jit_name(batch: Batch, side: Side) -> str:
    """The workspace's key leaves out the glue, so the JIT cache needs a key that covers it."""
    return hash_value(sorted({library.sha256 for library in _libraries(batch, side)}))[:16]


@contextlib.contextmanager
def _as_outcomes() -> Iterator[None]:
    """Makes a case that cannot be finished incomplete. A skip could hide the kernel's fault."""
    try:
        yield
    except (MemoryError, torch.OutOfMemoryError):
        message = "there was no memory left to finish the case"
        raise StoppedError(Outcome(Code.NO_WORKER, message)) from None
    except (KernelError, RuntimeError, OSError) as error:
        is_machine = isinstance(error, KernelError) and error.code == Code.NO_WORKER
        message = str(error) if is_machine else f"the reference failed: {one_line(str(error), 160)}"
        raise StoppedError(Outcome(Code.NO_WORKER, message)) from None


def _memory_needed(case: Case, layout: Layout) -> int:
    """Estimates bytes for the arena, its image, and each element's reference, error and copies."""
    copies = sum(
        math.prod(operand.shape) * (18 + 2 * FORMATS[operand.dtype].width)
        for operand in case.operands.values()
    )
    return 2 * layout.end + copies + case.scratch_bytes
