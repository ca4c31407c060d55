"""How many cases are tested at once, and on which GPUs. A lane is a process that runs cases."""

from collections.abc import Sequence

from harness.ops.tiers import Tier
from harness.platforms.base import Gpu
from harness.results.units import Unit, Work
from harness.system import capacity

_CASES_PER_LANE = 400  # For fewer cases, a lane's start costs too much.
_COST_OF_EMULATION = 10  # An emulated case takes about as long as this many cases on the CPU.
_COST_OF_AN_ENTRY_POINT = 60  # On a GPU, its case may have to compile a kernel first.
_LANES_PER_GPU = 4  # One lane keeps the GPU busy while the other lanes are in Python.
# Further lanes gain less. Each has three processes, and keeps some memory for itself.
_MOST_LANES_PER_GPU, _CASES_PER_FURTHER_LANE, _BYTES_PER_LANE = 8, 1500, 8 << 30


def lanes_for(
    unit: Unit, work: Sequence[Work], tier: Tier, workers: int | None
) -> list[str | None]:
    """Returns the GPU of each lane. `unit` is any unit of the batch."""
    gpus, cores = unit.hardware.gpus(), capacity.cores()
    cases, per_gpu = sum(len(item.cases) for item in work), _LANES_PER_GPU
    if gpus and tier != "nightly":  # Its huge operands need the memory.
        per_gpu = lanes_per_gpu(gpus, cases, cores)
    if unit.emulated:
        cases *= _COST_OF_EMULATION
    elif gpus and unit.in_project_build:
        cases *= _COST_OF_AN_ENTRY_POINT
    return choose_lanes([gpu.selector for gpu in gpus], cases, cores, workers, per_gpu)


def lanes_per_gpu(gpus: Sequence[Gpu], cases: int, cores: int) -> int:
    """A long run on a large machine gets more than the usual number."""
    worthwhile = min(cases // _CASES_PER_FURTHER_LANE, cores // 2) // len(gpus)
    room = min(gpu.memory_bytes for gpu in gpus) // _BYTES_PER_LANE
    return max(_LANES_PER_GPU, min(_MOST_LANES_PER_GPU, worthwhile, room))


def choose_lanes(
    gpus: Sequence[str], cases: int, cores: int, workers: int | None, per_gpu: int = _LANES_PER_GPU
) -> list[str | None]:
    """Returns the GPU of each lane. Every GPU gets one lane before any GPU gets two."""
    devices: list[str | None] = [*gpus] or [None]
    if workers:
        return devices * workers
    most = len(gpus) * per_gpu if gpus else cores
    count = max(1, min(most, max(cores, len(gpus)), cases // _CASES_PER_LANE))
    return [devices[lane % len(devices)] for lane in range(count)]
