"""Measures the memory that a call takes in a worker, besides the arena."""

import ctypes
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path

from harness.runtime.protocol import MemoryUse

_MIB = 1 << 20
# A leak grows in every window. A cache or a log that doubles its room does not.
_CALLS_IN_A_WINDOW, _FEWEST_WINDOWS = 12, 3
_WINDOWS = [_CALLS_IN_A_WINDOW] * _FEWEST_WINDOWS + [32, 64, 128, 256, 512, 1024, 2048]
_PROOF_SECONDS, _PROOF_BYTES = 2, 256 * _MIB
_SMALLEST_BLOCK = 16
_OTHERS_NOISE = 1024  # Python and a GPU's driver keep a little of their own, unevenly.
MEASURING_CALLS = 2 * (1 + _FEWEST_WINDOWS) * _CALLS_IN_A_WINDOW  # For the timeout.


class _MallocInfo(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_size_t)
        for name in "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost".split()  # noqa: E501, SIM905
    )


class MemoryMeter:
    def __init__(self, on_gpu: bool) -> None:
        """On a GPU, the peak is that of torch's allocator. The dry run sees a library's own."""
        self._on_gpu, self._libc = on_gpu, ctypes.CDLL(None)
        torch = sys.modules.get("torch")
        self._cuda = torch.cuda if on_gpu and torch else None
        self._least_leak = _OTHERS_NOISE if on_gpu or torch else _SMALLEST_BLOCK
        self._malloc_info = getattr(self._libc, "mallinfo2", None)  # From glibc 2.33 on.
        if self._malloc_info:
            self._malloc_info.restype = _MallocInfo

    def of_one_call(self, call: Callable[[], None]) -> MemoryUse:
        """Only a hint, since a first call also fills caches."""
        peak_since = self._start_peak()
        before = self._in_use()
        call()
        kept = self._in_use() - before
        return MemoryUse(peak_since(), kept if kept >= self._least_leak else 0)

    def least_growth(self, call: Callable[[], None]) -> int:
        """Returns what each call keeps, or 0 if that stops, as it does for a cache with a bound."""
        self._growth(call, _CALLS_IN_A_WINDOW)  # Warms up.
        deadline, start, growths = time.monotonic() + _PROOF_SECONDS, self._in_use(), list[int]()
        for calls in _WINDOWS:
            growths.append(self._growth(call, calls))
            if growths[-1] < self._least_leak:
                return 0
            is_costly = time.monotonic() > deadline or self._in_use() - start > _PROOF_BYTES
            if is_costly and len(growths) >= _FEWEST_WINDOWS:
                break
        return min(growths)

    def most_growth(self, call: Callable[[], None]) -> int:
        self._growth(call, _CALLS_IN_A_WINDOW)
        return max(0, *(self._growth(call, calls) for calls in _WINDOWS[:_FEWEST_WINDOWS]))

    def _growth(self, call: Callable[[], None], calls: int) -> int:
        before = self._in_use()
        for _ in range(calls):
            call()
        return (self._in_use() - before) // calls

    def _in_use(self) -> int:
        info = self._malloc_info and self._malloc_info()
        on_host: int = info.uordblks + info.hblkhd if info else 0
        return on_host + int(self._cuda.memory_allocated() if self._cuda else 0)

    def _start_peak(self) -> Callable[[], int]:
        """Returns a function that gives the most that has been taken since now."""
        if cuda := self._cuda:
            cuda.reset_peak_memory_stats()
            before = cuda.memory_allocated()
            return lambda: int(cuda.max_memory_allocated() - before)
        if self._on_gpu:
            return lambda: 0
        self._libc.malloc_trim(0)  # Or the call could reuse the pages that an earlier one freed.
        try:
            Path("/proc/self/clear_refs").write_text("5")  # Resets VmHWM.
            before = _resident()["RssAnon"]
        except (OSError, KeyError):  # Some sandboxes have neither.
            return lambda: 0

        def peak() -> int:
            now = _resident()
            taken = now["VmHWM"] - now["RssShmem"] - now["RssFile"] - before
            return max(taken // _MIB * _MIB, 0)  # Anything finer is Python's own.

        return peak


def _resident() -> dict[str, int]:
    found = re.findall(r"(\w+):\s+(\d+) kB", Path("/proc/self/status").read_text())
    return {name: int(kib) << 10 for name, kib in found}
