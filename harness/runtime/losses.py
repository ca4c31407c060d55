"""When to stop trying an instance. A crash costs a restart, and a hang a whole timeout."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from harness.results.checks import Check, Result
from harness.runtime.outcome import ENDS_WORKER

_MOST_NEW_LOSSES = 3
# In timeouts: what an instance, or a kernel, may lose before it has passed anything.
_INSTANCE_PATIENCE, _KERNEL_PATIENCE = 3, 6


class Losses:
    def __init__(self, timeout: float, fail_fast: bool) -> None:
        self._timeout, self._fail_fast = timeout, fail_fast
        self._new, self._failed = Counter[str](), set[str]()
        self._seconds = defaultdict[str | None, float](float)
        self._passing = set[str | None]()

    def note(self, results: Iterable[Result]) -> None:
        for result in results:
            places = result.check.where, result.check.kernel
            if result.status == "passed":
                self._passing.update(places)
            if result.status == "failed":
                self._failed.add(result.check.where)
            if result.code in ENDS_WORKER or result.code == "no-worker":
                self._new[result.check.where] += result.status != "known"
                for place in places:
                    self._seconds[place] += result.seconds

    def excuse(self, check: Check) -> Result | None:
        """The result of a case that is not to be run."""
        if self._fail_fast and check.where in self._failed:
            why = "after the instance's first failure"
        elif self._new[check.where] >= _MOST_NEW_LOSSES:
            why = f"after {_MOST_NEW_LOSSES} cases that each ended a worker"
        elif self._is_hopeless(check.where, _INSTANCE_PATIENCE):
            why = "since the instance has done nothing but crash or hang"
        elif self._is_hopeless(check.kernel, _KERNEL_PATIENCE):
            why = "since the kernel has done nothing but crash or hang"
        else:
            return None
        return Result(check, "incomplete", "not-run", f"not run, {why}")

    def _is_hopeless(self, place: str | None, timeouts: int) -> bool:
        return place not in self._passing and self._seconds[place] >= timeouts * self._timeout
