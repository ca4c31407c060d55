"""A seeded machine with drift, outliers, and a bias for each setup and each process."""

import math
import random
from typing import NamedTuple

from harness.bench.classify import classify_timing
from harness.bench.decision import CaseLimits, Limit
from harness.bench.procedure import FALSE_ALARM_RISK, Procedure
from harness.results.figures import Setup

TERMS = CaseLimits(time=Limit(0.01, 0.5e-6), launch=Limit(0.25, 2e-6))
PAIRS = 5


class Kernel(NamedTuple):
    """The defaults are somewhat worse than an H200's. Noise and biases are standard deviations."""

    change: float = 0.0
    seconds: float = 200e-6
    round_noise: float = 0.003
    setup_bias: float = 0.0015
    process_bias: float = 0.0
    bad_processes: float = 0.0  # The share of them that run it 5% slower.
    outliers: float = 0.05  # The share of launches that take up to five times as long.
    disturbed: float = 0.0  # The share of setups.
    at_first: float = 0.0  # A slowdown that only the first workers show.
    period: int = 0  # One launch of head in this many takes three times as long.
    rounds: int = 10
    counted: int = 1  # The step from one counted launch to the next. The others are discarded.


def normals(dice):
    """The values that `dice.gauss()` gives, in half the time. The tests take millions."""
    while True:
        angle, radius = dice.random() * math.tau, math.sqrt(-2 * math.log(1 - dice.random()))
        yield math.cos(angle) * radius
        yield math.sin(angle) * radius


class Machine:
    has_forks = False

    def __init__(self, kernels, seed):
        self._kernels, self._dice, self._clock = kernels, random.Random(seed), 1.0
        self._normal = normals(self._dice).__next__
        self.restarts, self.taken = 0, [0] * len(kernels)
        self._biases, self._launches = {}, {}

    def run(self, risk=FALSE_ALARM_RISK, terms=TERMS):
        """Each kernel's conclusion, in their order."""
        found = dict(Procedure(dict.fromkeys(range(len(self._kernels)), terms), self, risk))
        return [found[case] for case in range(len(self._kernels))]

    def restart(self):
        self.restarts += 1
        self._biases, self._launches = {}, {}

    def sample(self, case, enough):
        setups = []
        while not setups or not enough(setups):
            setups.append(self._setup(case, len(setups) % PAIRS))
        self.taken[case] += len(setups)
        return setups

    def _setup(self, case, pair):
        kernel, dice, normal = self._kernels[case], self._dice, self._normal
        is_disturbed = dice.random() < kernel.disturbed
        ratio = (1 + kernel.change) * math.exp(normal() * kernel.setup_bias)
        ratio *= 1 + kernel.at_first * (not self.restarts) + 0.2 * is_disturbed
        ratio *= self._bias(case, pair, "head") / self._bias(case, pair, "base")
        seconds, outliers, noise = kernel.seconds, kernel.outliers, kernel.round_noise
        clock, base, head = self._clock, [], []
        for _ in range(kernel.rounds):
            clock += normal() * 0.01
            clock = 0.8 if clock < 0.8 else 1.2 if clock > 1.2 else clock
            stall = dice.uniform(1, 5) if dice.random() < outliers else 1
            base.append(seconds * clock * stall * (1 + normal() * noise))
            stall = dice.uniform(1, 5) if dice.random() < outliers else 1
            head.append(seconds * clock * stall * (1 + normal() * noise) * ratio)
        self._clock = clock
        if kernel.period:
            first = self._launches.setdefault((case, pair), dice.randrange(kernel.period)) + 1
            shift = [kernel.counted > 1 and 2 * n >= kernel.rounds for n in range(kernel.rounds)]
            numbers = [first + n * kernel.counted + shift[n] for n in range(kernel.rounds)]
            self._launches[case, pair] = numbers[-1] + kernel.counted
            head = [t * (1 if n % kernel.period else 3) for t, n in zip(head, numbers, strict=True)]
        return Setup(base, head, pair, waiting=float(is_disturbed))

    def _bias(self, *process):
        kernel, rng = self._kernels[process[0]], self._dice
        if process not in self._biases:
            is_bad = rng.random() < kernel.bad_processes
            self._biases[process] = (1 + self._normal() * kernel.process_bias) * (1 + 0.05 * is_bad)
        return self._biases[process]


class Repeating:
    has_forks = False

    def __init__(self, setup):
        self.setup = setup

    def restart(self):
        pass

    def sample(self, case, enough):
        setups = [self.setup]
        while not enough(setups):
            setups.append(self.setup)
        return setups


def result_of(subject, setup):
    """On a machine where every setup is this one."""
    [(_, conclusion)] = Procedure({"c": subject.terms}, Repeating(setup), 0.001)
    return classify_timing(subject, conclusion)
