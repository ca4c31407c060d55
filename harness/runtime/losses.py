"""When to stop trying an instance. A crash costs a restart, and a hang a whole timeout."""

from collections import defaultdict
from collections.abc import Iterable

from harness.results.checks import Check, Result
from harness.runtime.outcome import ENDS_WORKER

_FEW = 3
# In timeouts: what an instance or a kernel may lose before its first pass, and an instance after.
_INSTANCE_PATIENCE, _KERNEL_PATIENCE, _LAST_PATIENCE = 3, 6, 30


class Losses:
    def __init__(self, timeout: float, fail_fast: bool) -> None:
        self._timeout, self._fail_fast = timeout, fail_fast
        # By instance, and by kernel.
        self._lost = defaultdict[str | None, dict[Check, Result]](dict)
        self._passing, self._failing = set[str | None](), set[str | None]()

    def note(self, results: Iterable[Result]) -> None:
        for result in results:
            is_lost = result.code in (*ENDS_WORKER, "no-worker") or "ended_worker" in result.figures
            for place in (result.check.where, result.check.kernel):
                if is_lost:
                    self._lost[place][result.check] = result
                if result.status in ("passed", "failed"):
                    (self._passing if result.status == "passed" else self._failing).add(place)

    def excuse(self, check: Check) -> Result | None:
        """The result of a case that is not to be run."""
        instance, kernel = check.where, check.kernel
        if self._fail_fast and instance in self._failing:
            why = "after the instance's first failure"
        elif sum(lost.status != "known" for lost in self._lost[instance].values()) >= _FEW:
            why = f"after {_FEW} cases that each ended a worker"
        elif instance not in self._passing and self._has_lost(instance, _INSTANCE_PATIENCE):
            why = "since the instance has done nothing but crash or hang"
        elif kernel not in self._passing and self._has_lost(kernel, _KERNEL_PATIENCE):
            why = "since the kernel has done nothing but crash or hang"
        elif self._has_lost(instance, _LAST_PATIENCE):
            why = "since too many cases crash or hang on both sides. Declare them in `known`"
        else:
            return None
        return Result(check, "incomplete", "not-run", f"not run, {why}")

    def _has_lost(self, place: str | None, timeouts: int) -> bool:
        lost = self._lost[place].values()
        return len(lost) >= _FEW and sum(r.seconds for r in lost) >= timeouts * self._timeout
