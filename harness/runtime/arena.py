"""The block of device memory that the coordinator shares with its workers."""

from collections.abc import Sequence

import torch

from harness.platforms import HOST
from harness.platforms.base import Shared, SharedBlock, Target
from harness.runtime.client import Worker
from harness.system import capacity
from harness.system.capacity import round_up

USUAL_BYTES = 256 << 20  # The arena is never smaller.
# NVIDIA advises whole huge pages for IPC memory. Without them, kernels ran up to twice as long.
_HUGE_PAGE = 2 << 20
_SERIES_BYTES_ON_GPU, _SERIES_BYTES_ON_CPU = 64 << 20, 256 << 10


class Arena:
    bytes: torch.Tensor
    shared: Shared

    def __init__(self, target: Target, workers: Sequence[Worker]) -> None:
        self.platform, self._workers = HOST if target.is_emulated else target.platform, workers
        self.device = torch.device("cuda" if target.needs_gpu else "cpu")  # ROCm is "cuda" too.
        self._block: SharedBlock | None = None

    def reserve(self, size: int) -> None:
        """Grows the arena to at least `size` bytes. Growing discards the contents."""
        if self._block and size <= self.shared.size:
            return
        self._release()
        # Grow in large steps, because every worker has to map the new block.
        size = max(size, USUAL_BYTES, min(1 << (size - 1).bit_length(), 4 * USUAL_BYTES))
        size = round_up(size, _HUGE_PAGE)
        if self.device.type == "cuda":
            torch.cuda.empty_cache()
            self._block = self.platform.allocate_shared(size)
            self.bytes = torch.as_tensor(self._block.memory, device=self.device)
        else:
            self._block = self.platform.allocate_shared(size)
            self.bytes = torch.frombuffer(self._block.memory, dtype=torch.uint8)
        self.shared = self._block.shared

    @property
    def largest_for_series(self) -> int:
        """The most bytes of a case for which a series saves more time than its copies take."""
        if not self.platform.has_barrier():
            return 0
        return _SERIES_BYTES_ON_GPU if self.device.type == "cuda" else _SERIES_BYTES_ON_CPU

    def can_hold(self, size: int) -> bool:
        held = self.shared.size if self._block else 0
        return size <= max(held, USUAL_BYTES) or size <= held + self.free_bytes()

    def free_bytes(self) -> int:
        if self.device.type != "cuda":
            return capacity.memory_bytes()
        idle = torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
        return torch.cuda.mem_get_info()[0] + idle

    def shrink(self) -> None:
        """Frees the extra memory that a large case needed."""
        if self._block and self.shared.size > USUAL_BYTES:
            self._release()
        if self.device.type == "cuda":
            torch.cuda.empty_cache()

    def synchronize(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize()

    def _release(self) -> None:
        if self._block:
            self.synchronize()
            for worker in self._workers:
                worker.detach()
            del self.bytes
            self._block.free()
            self._block = None
