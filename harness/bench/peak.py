"""The least time in which a GPU could do a case. Pure."""

from typing import Literal, NamedTuple

from harness.ops.case import Case
from harness.system.gpus import Gpu

# Dense 16-bit tensor-core operations of one multiprocessor in one cycle, by compute capability.
_PER_CYCLE = {(8, 0): 2048, (8, 6): 1024, (8, 9): 1024, (9, 0): 4096, (10, 0): 8192, (12, 0): 1024}


class Peak(NamedTuple):
    seconds: float
    bound: Literal["compute", "memory"]


def peak_of(gpu: Gpu, case: Case) -> Peak | None:
    """None for a GPU or an op whose rates are unknown.

    Caches are cold, so the inputs come from memory.
    """
    rate = _PER_CYCLE.get(gpu.capability, 0) * gpu.multiprocessors * gpu.hertz * case.speed_up
    if not (rate and gpu.bytes_per_second and case.flops):
        return None
    return max(
        Peak(case.flops / rate, "compute"), Peak(case.bytes_read / gpu.bytes_per_second, "memory")
    )
