"""The cores and memory that this process may use. In a container, that is not the host's."""

import math
import os
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")


def cores(cgroup: Path = _CGROUP) -> int:
    count = len(os.sched_getaffinity(0))
    version_1 = _numbers(cgroup / "cpu/cpu.cfs_quota_us") + _numbers(
        cgroup / "cpu/cpu.cfs_period_us"
    )
    match _numbers(cgroup / "cpu.max") or version_1:
        case [quota, period]:
            return min(count, math.ceil(quota / period))
    return count


def memory_bytes(cgroup: Path = _CGROUP) -> int:
    lines = Path("/proc/meminfo").read_text().splitlines()
    available = [int(line.split()[1]) * 1024 for line in lines if line.startswith("MemAvailable")]
    limits = _numbers(cgroup / "memory.max") + _numbers(cgroup / "memory/memory.limit_in_bytes")
    return min(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *available, *limits)


def _numbers(path: Path) -> list[int]:
    """Leaves out "max" and -1, which mean no limit."""
    try:
        return [int(word) for word in path.read_text().split() if word.isdigit()]
    except OSError:
        return []
