"""A worker's state: one case, its operands and the kernel that is bound to them."""

import random
import time
from collections.abc import Callable

import torch

from harness.ops import OPS
from harness.runtime import operands
from harness.runtime.library import KernelError, Library
from harness.runtime.oracle import Oracle
from harness.runtime.protocol import Launch, Outcome, Prepare, Recheck, Request, Resettle, Verify
from harness.system.text import one_line

# Empties L2, and keeps the GPU busy while the launch is queued, which hides the launch's latency.
_FLUSH_BYTES = 256 << 20


class Session:
    def __init__(self, device: str) -> None:
        self._device, self._on_gpu = torch.device(device), device == "cuda"
        self._flush: torch.Tensor | None = None

    def handle(self, request: Request) -> Outcome:
        try:
            match request:
                case Prepare():
                    return self._prepare(request)
                case Verify():
                    return self._verify(request)
                case Resettle():
                    return self._resettle(request)
                case Launch():
                    return Outcome("ok", seconds=self._time())
                case Recheck():
                    return self._compare()
        except KernelError as error:
            return Outcome(error.code, one_line(error.message))
        except (torch.OutOfMemoryError, MemoryError) as error:
            return Outcome("unavailable", one_line(str(error), 160) or "out of memory")
        except RuntimeError as error:  # How torch reports the CUDA error that a kernel left.
            return Outcome("error", one_line(str(error).partition("\n")[0]))

    def _prepare(self, request: Prepare) -> Outcome:
        if self._on_gpu and not torch.cuda.is_available():
            return Outcome("unavailable", f"torch {torch.__version__} cannot use this GPU")
        self._op, op = request.op, OPS[request.op]
        self._arguments = op.arguments(request.case)
        self._inputs = operands.random_inputs(self._arguments, request.case.id, self._device)
        self._oracle = Oracle(op, request.case, self._inputs)
        self._synchronize()
        return Outcome("ok")

    def _verify(self, request: Verify) -> Outcome:
        self._library = Library(request.library, self._op)
        self._bind()
        self._launch()
        self._synchronize()
        return self._compare()

    def _compare(self) -> Outcome:
        deviations = self._oracle.compare(self._tensors)
        wrong = any(deviation.wrong for deviation in deviations)
        return Outcome("wrong" if wrong else "ok", deviations=deviations)

    def _resettle(self, request: Resettle) -> Outcome:
        self._tensors.clear()
        if self._on_gpu:
            torch.cuda.empty_cache()
        # Without a spacer, the allocator would hand back the addresses that were just freed.
        size = random.Random(request.seed).randrange(1 << 10, 1 << 25)
        self._spacer = torch.empty(size, dtype=torch.uint8, device=self._device)
        self._bind()
        return Outcome("ok", seconds=min(self._time(), self._time()))

    def _bind(self) -> None:
        self._tensors = operands.lay_out(self._arguments, self._inputs, self._device)
        values = [self._tensors.get(name, value) for name, value in self._arguments.items()]
        stream = torch.cuda.current_stream().cuda_stream if self._on_gpu else None
        self._launch: Callable[[], None] = self._library.bind(values, stream)

    def _time(self) -> float:
        if not self._on_gpu:
            began = time.perf_counter()
            self._launch()
            return time.perf_counter() - began
        if self._flush is None:
            self._flush = torch.empty(_FLUSH_BYTES, dtype=torch.uint8, device=self._device)
            self._events = [torch.Event("cuda", enable_timing=True) for _ in range(2)]
        start, end = self._events
        self._flush.zero_()
        start.record()
        self._launch()
        end.record()
        self._synchronize()
        return start.elapsed_time(end) / 1000

    def _synchronize(self) -> None:
        if self._on_gpu:
            torch.cuda.synchronize()
