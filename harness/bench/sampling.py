"""Takes paired samples from two workers: one launch of each side per round, in random order."""

import random
from collections.abc import Sequence
from pathlib import Path

from harness.bench.decision import BATCH, MAX_SETUPS, Comparison, Setup, compare
from harness.config.targets import TARGETS
from harness.ops.op import Case
from harness.results.checks import Side
from harness.results.manifest import Unit
from harness.runtime.client import Workers
from harness.runtime.protocol import Launch, Outcome, Recheck, Resettle

_SETUP_SECONDS = 0.03
_MIN_ROUNDS, _MAX_ROUNDS = 5, 30


class SideFailedError(Exception):
    def __init__(self, side: Side, outcome: Outcome, on_both: bool = False) -> None:
        super().__init__(f"{side} {outcome.describe()}")
        self.side, self.outcome, self.on_both = side, outcome, on_both


class Sampler:
    """`order` is the order in which the sides start and allocate."""

    def __init__(self, workers: Workers, folder: Path, order: Sequence[Side]) -> None:
        self._workers, self._folder, self._order = workers, folder, order
        self._random = random.Random()

    def measure(self, unit: Unit, case: Case, threshold: float) -> tuple[Comparison, list[Setup]]:
        """Samples until the case is decided. Only right answers are timed."""
        self._pair = {side: self._workers.get(side, TARGETS[unit.target]) for side in self._order}
        for worker in self._pair.values():
            worker.start()
        _require_right(
            {
                side: worker.verify(self._folder / unit.library_path(side), unit.op, case)
                for side, worker in self._pair.items()
            }
        )
        setups: list[Setup] = []
        while True:
            setups += [self._setup() for _ in range(BATCH)]
            comparison = compare(setups, threshold)
            if comparison.finding != "inconclusive" or len(setups) == MAX_SETUPS:
                break
        # A kernel that keeps state can be right the first time, and then fast by doing nothing.
        _require_right({side: worker.ask(Recheck()) for side, worker in self._pair.items()})
        return comparison, setups

    def _setup(self) -> Setup:
        seconds = sum(
            self._ask(side, Resettle(self._random.getrandbits(32))) for side in self._order
        )
        rounds = max(_MIN_ROUNDS, min(_MAX_ROUNDS, int(_SETUP_SECONDS / seconds)))
        samples: dict[Side, list[float]] = {"base": [], "head": []}
        for _ in range(rounds):
            for side in self._random.sample(self._order, 2):
                samples[side].append(self._ask(side, Launch()))
        return Setup(samples["base"], samples["head"])

    def _ask(self, side: Side, request: Resettle | Launch) -> float:
        outcome = self._pair[side].ask(request)
        if outcome.code != "ok":
            raise SideFailedError(side, outcome)
        return max(outcome.seconds, 1e-9)


def _require_right(outcomes: dict[Side, Outcome]) -> None:
    head, base = outcomes["head"], outcomes["base"]
    if head.code != "ok":
        raise SideFailedError("head", head, on_both=head.code == base.code)
    if base.code != "ok":
        raise SideFailedError("base", base)
