"""From paired samples to a finding. Pure. docs/timing.md states the rule in words."""

import functools
import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, median
from typing import NamedTuple

from mpmath import fp

from harness.results.figures import Comparison, Paired, TimingFinding, TimingReason

LOOKS = 10, 15, 20, 30, 45, 90  # The numbers of setups at which the rule is applied.
_TRIM, _TRIM_ROUNDS = 0.2, 4  # Trim this share from each end, and at least this many rounds.
_MAY_HIDE = 3  # A result is too noisy if it could hide a slowdown of this many times the limit.
_PAIRS_PER_DISSENTER = 5  # One pair of workers in this many may disagree with the others.


class Limit(NamedTuple):
    threshold: float
    floor: float  # In seconds.
    waived: float = 0.0


class CaseLimits(NamedTuple):
    time: Limit
    launch: Limit


class _Interval(NamedTuple):
    low: float
    change: float
    high: float


def compare(setups: Sequence[Paired], limit: Limit, risk: float) -> Comparison:
    """Compares the usual launch.

    `risk` bounds the chance, over all looks, that the true change is past one end of the range.
    Each setup is one observation, because a setup has a bias that more rounds do not remove.
    """
    ratios = [_log_ratio(setup) for setup in setups]
    low, change, high = _interval(ratios, risk)
    base = median(seconds for setup in setups for seconds in setup.base)
    head = median(seconds for setup in setups for seconds in setup.head)
    share = max(limit.threshold, limit.floor / base)
    decision = _decide(min(low, _agreed(setups, ratios)), high, share, limit)
    return Comparison(*decision, base, head, change, low, high, share)


def has_slow_launches(setups: Sequence[Paired], limit: Limit, risk: float) -> bool:
    """Whether the launches that `compare` drops put head's mean time past the threshold."""
    ratios = [_log_ratio_of_means(setup) for setup in setups]
    if _interval(ratios, risk).low <= limit.threshold:
        return False
    dropped = [ratio - _log_ratio(setup) for ratio, setup in zip(ratios, setups, strict=True)]
    return _interval(dropped, risk).low > limit.threshold / 2


def compare_means(setups: Sequence[Paired], limit: Limit, risk: float) -> Comparison | None:
    """Returns None unless head is slower in some launches.

    A stall of the machine looks the same, so means are too noisy to prove that nothing changed.
    """
    ratios = [_log_ratio_of_means(setup) for setup in setups]
    low, change, high = _interval(ratios, risk)
    base = fmean(seconds for setup in setups for seconds in setup.base)
    head = fmean(seconds for setup in setups for seconds in setup.head)
    share, least = max(limit.threshold, limit.floor / base), min(low, _agreed(setups, ratios))
    if least <= share or not has_slow_launches(setups, limit, risk):
        return None
    reason: TimingReason = "beyond-limit" if least > limit.waived else "within-waiver"
    return Comparison("slower", reason, base, head, change, low, high, share, of_means=True)


def _interval(ratios: Sequence[float], risk: float) -> _Interval:
    mean = fmean(ratios)
    error = math.dist(ratios, [mean] * len(ratios)) / math.sqrt(len(ratios) * (len(ratios) - 1))
    width = min(student_t(risk / len(LOOKS), len(ratios) - 1) * error, 100)
    return _Interval(*(math.expm1(mean + offset) for offset in (-width, 0, width)))


def could_hide_much(high: float, share: float, limit: Limit) -> bool:
    """A waiver raises the limit, but does not increase the noise that is tolerated above it."""
    return high > max(share, limit.waived) + (_MAY_HIDE - 1) * share


def _decide(
    low: float, high: float, share: float, limit: Limit
) -> tuple[TimingFinding, TimingReason]:
    if low > max(share, limit.waived):
        return "slower", "beyond-limit"
    if (1 + high) * (1 + share) < 1:
        return "faster", "beyond-limit"
    if high <= share:
        return "same", "within-threshold" if high <= limit.threshold else "within-floor"
    if high <= limit.waived:
        return "slower" if low > share else "inconclusive", "within-waiver"
    return "inconclusive", "noisy" if could_hide_much(high, share, limit) else "near-limit"


def _agreed(setups: Sequence[Paired], ratios: Sequence[float]) -> float:
    """Returns the change that nearly every pair of workers shows by itself.

    A process can run a kernel a few percent slower for its whole life. More setups on the same
    workers narrow the confidence interval, but do not remove that bias.
    """
    by_pair = defaultdict(list)
    for setup, ratio in zip(setups, ratios, strict=True):
        by_pair[setup.workers].append(ratio)
    return math.expm1(sorted(map(fmean, by_pair.values()))[len(by_pair) // _PAIRS_PER_DISSENTER])


def _log_ratio(setup: Paired) -> float:
    ratios = sorted(
        math.log(head / base) for base, head in zip(setup.base, setup.head, strict=True)
    )
    cut = min(max(int(len(ratios) * _TRIM), _TRIM_ROUNDS), (len(ratios) - 1) // 2)
    return fmean(ratios[cut : len(ratios) - cut])


def _log_ratio_of_means(setup: Paired) -> float:
    return math.log(sum(setup.head) / sum(setup.base))


@functools.cache
def student_t(tail: float, freedom: int) -> float:
    """Returns the value of Student's t that is exceeded with probability `tail`."""
    low, high = 0.0, 1.0  # Bisect on freedom / (freedom + t**2), which grows with the tail.
    for _ in range(50):
        middle = (low + high) / 2
        is_short = fp.betainc(freedom / 2, 0.5, 0, middle, regularized=True) / 2 < tail
        low, high = (middle, high) if is_short else (low, middle)
    return math.sqrt(freedom / high - freedom)
