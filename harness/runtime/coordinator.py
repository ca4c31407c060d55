"""Owns one device's arena, and sets up each case in it."""

import contextlib
import functools
import math
import random
from collections.abc import Iterator
from pathlib import Path

import torch
from filelock import FileLock
from msgspec.structs import replace

from harness.codes import Code
from harness.ops.case import Case, Scale
from harness.ops.dtypes import FORMATS
from harness.platforms.base import KernelError
from harness.results.units import Unit
from harness.runtime.arena import Arena
from harness.runtime.batch import Batch
from harness.runtime.emulated_case import EmulatedCase
from harness.runtime.inputs import make_inputs
from harness.runtime.layout import Layout, lay_out
from harness.runtime.lazy_oracle import LazyOracle
from harness.runtime.operands import GuardedOperands
from harness.runtime.oracle import Oracle
from harness.runtime.outcome import Outcome, StoppedError
from harness.runtime.prepared_case import PreparedCase
from harness.runtime.worker_pool import WorkerPool
from harness.system.text import one_line, size

_LARGE_BYTES = 2 << 30  # Larger cases run one at a time, and leave this much for each other lane.
# How many multiplications add one timeout.
_WORK_PER_TIMEOUT: dict[Scale, int] = {"gpu": 1 << 40, "cpu": 1 << 29, "emulator": 1 << 29}
_MOST_EMULATED_WORK = 1 << 34  # Takes about a minute.


class Coordinator:
    def __init__(self, batch: Batch, workers: WorkerPool) -> None:
        self._batch, self._target, selector = batch, batch.target, workers.selector
        self._on_gpu = batch.target.needs_gpu
        device_number = batch.lanes.index(selector)
        self._large_case_lock = FileLock(Path(batch.scratch, f"device-{device_number}.lock"))
        self._left_to_others = (batch.lanes.count(selector) - 1) * _LARGE_BYTES
        self._arena = Arena(batch.target, workers.members)
        self._device = self._arena.device

    @contextlib.contextmanager
    def trial(
        self, unit: Unit, case: Case, timeout: float | None = None, is_lazy: bool = False
    ) -> Iterator[PreparedCase]:
        """Makes the case's inputs and reference. Raises StoppedError if the case cannot run.

        If the case `is_lazy`, its reference is computed only once two launches give different bits.
        """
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
            prepared = self._prepare(unit, case, layout, need, timeout, is_lazy)
            # The caller's variables would keep the tensors.
            stack.callback(vars(prepared.launcher).clear)
            stack.callback(vars(prepared).clear)
            yield prepared

    def require_working_device(self) -> None:
        """After a driver fault, a GPU can go on reporting success while it computes nothing."""
        terms = random.SystemRandom().randrange(1000, 2000)
        if int(torch.arange(terms, device=self._device).sum()) != terms * (terms - 1) // 2:
            raise StoppedError(Outcome(Code.NO_WORKER, "the GPU has stopped working"))

    def _ready(self, unit: Unit, case: Case) -> Case:
        return case.prepared(Path(self._batch.folder, unit.op_path), self._device)

    def _suits_torch(self) -> bool:
        backend = getattr(torch.version, self._target.platform.torch_backend)
        return bool(backend) and torch.cuda.is_available()

    def _prepare(
        self, unit: Unit, case: Case, layout: Layout, need: int, timeout: float, is_lazy: bool
    ) -> PreparedCase:
        saved = Path(self._batch.folder, unit.saved_path(case.saved)) if case.saved else None
        try:
            if need > _LARGE_BYTES and need + self._left_to_others > self._arena.free_bytes():
                raise MemoryError
            inputs = make_inputs(case, self._device, saved)
            operands = GuardedOperands(case, layout, inputs, self._arena)
            if case.is_refill:
                other = self._ready(unit, replace(case, seed=case.seed + 1))
                if lay_out(other) == layout:  # A custom op's shapes may depend on the seed.
                    operands.earlier_inputs = make_inputs(other, self._device)
            make_oracle = functools.partial(Oracle, case, inputs, unit.testing.tolerance)
            oracle = LazyOracle(make_oracle) if is_lazy else make_oracle()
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
