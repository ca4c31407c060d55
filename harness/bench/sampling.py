"""Takes paired samples from two workers: one launch of each side per round, in random order."""

import random
from collections.abc import Mapping

from harness.bench.blame import SideFailedError
from harness.bench.decision import BATCH, MAX_SETUPS, Comparison, Setup, compare
from harness.results.checks import Side
from harness.runtime.outcome import Outcome, StoppedError
from harness.runtime.protocol import CopyBack, Resettle, Time
from harness.runtime.trial import Contender, Trial

_SETUP_SECONDS = 0.03
_MIN_ROUNDS, _MAX_ROUNDS = 5, 30


class Sampler:
    """The sides allocate in the order in which they are given."""

    def __init__(self, trial: Trial, sides: Mapping[Side, Contender]) -> None:
        self._trial, self._sides = trial, sides
        self._random = random.Random()

    def measure(self, threshold: float) -> tuple[Comparison, list[Setup]]:
        """Samples until the case is decided. Only right answers are timed."""
        _require_right({side: self._trial.glance(each) for side, each in self._sides.items()})
        setups: list[Setup] = []
        while True:
            setups += [self._setup() for _ in range(BATCH)]
            comparison = compare(setups, threshold)
            if comparison.finding != "inconclusive" or len(setups) == MAX_SETUPS:
                break
        # A kernel that keeps state can be right the first time, and then fast by doing nothing.
        _require_right({side: self._last_outputs(side) for side in self._sides})
        return comparison, setups

    def _setup(self) -> Setup:
        seconds = sum(self._seconds(side, resettle=True) for side in self._sides)
        rounds = max(_MIN_ROUNDS, min(_MAX_ROUNDS, int(_SETUP_SECONDS / seconds)))
        samples: dict[Side, list[float]] = {"base": [], "head": []}
        for _ in range(rounds):
            for side in self._random.sample(list(self._sides), 2):
                samples[side].append(self._seconds(side))
        return Setup(samples["base"], samples["head"])

    def _seconds(self, side: Side, resettle: bool = False) -> float:
        contender = self._sides[side]
        request: Time | Resettle = Time()
        try:
            if resettle:
                request = Resettle(self._trial.ready(contender), self._random.getrandbits(32))
            return max(contender.worker.ask(request, 2 * self._trial.timeout), 1e-9)
        except StoppedError as error:
            raise SideFailedError(side, error.outcome) from None

    def _last_outputs(self, side: Side) -> Outcome:
        try:
            self._trial.ready(self._sides[side])
            self._sides[side].worker.ask(CopyBack(), self._trial.timeout)
            return self._trial.judge_arena()
        except StoppedError as error:
            return error.outcome


def _require_right(outcomes: dict[Side, Outcome]) -> None:
    head, base = outcomes["head"], outcomes["base"]
    if head.code != "ok":
        raise SideFailedError("head", head, on_both=head.code == base.code)
    if base.code != "ok":
        raise SideFailedError("base", base)
