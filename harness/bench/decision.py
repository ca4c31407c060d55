"""From paired samples to a finding. Pure. docs/timing.md states the rule in words."""

import functools
import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, median
from typing import NamedTuple

from mpmath import fp

from harness.results.figures import Comparison, Paired, TimingFinding, TimingReason

LOOKS = 5, 10, 15, 20, 30, 45, 90  # The numbers of setups at which the rule is applied.
FEWEST_LAUNCHES = 60  # Of each side. With fewer, a slowdown of only some launches could be missed.
_TRIM, _TRIM_ROUNDS = 0.2, 4  # Trim this share from each end, and at least this many rounds.
_MAY_HIDE = 3  # A result is too noisy if it could hide a slowdown of this many times the limit.
_HINT_RISK, _ROUNDING = 0.35, 1e-6  # A hint only earns more samples, so it may often be wrong.
_PAIRS_PER_DISSENTER = 5  # One pair of workers in this many may disagree with the others.


class Limit(NamedTuple):
    threshold: float
    floor: float  # In seconds.
    waived: float = 0.0


class CaseLimits(NamedTuple):
    time: Limit
    launch: Limit
    fewest_launches: int = FEWEST_LAUNCHES


def compare(setups: Sequence[Paired], limit: Limit, risk: float) -> Comparison:
    """Compares the usual launch.

    `risk` bounds the chance, over all looks, that the true change is past one end of the range.
    Each setup is one observation, because a setup has a bias that more rounds do not remove.
    """
    ratios = [_log_ratio(setup) for setup in setups]
    low, change, high = map(math.expm1, _interval(ratios, risk))
    base = median(seconds for setup in setups for seconds in setup.base)
    head = median(seconds for setup in setups for seconds in setup.head)
    share = max(limit.threshold, limit.floor / base)
    decision = _decide(min(low, math.expm1(_agreed(setups, ratios))), high, share, limit)
    return Comparison(*decision, base, head, change, low, high, share)


def hints_at_slow_launches(setups: Sequence[Paired], limit: Limit) -> bool:
    """Whether more samples could show that the launches which `compare` drops are a slowdown."""
    changes = _changes_of_the_mean(setups)
    return fmean(changes) > limit.threshold and _dropped(setups, changes, _HINT_RISK) > _ROUNDING


def means_bear_out(setups: Sequence[Paired], usual: Comparison) -> bool:
    """Whether the mean times show what the usual launch does: no change, or the same speed-up."""
    expected = usual.change if usual.finding == "faster" else 0
    return abs(fmean(_changes_of_the_mean(setups)) - expected) <= usual.limit


def compare_means(setups: Sequence[Paired], limit: Limit, risk: float) -> Comparison | None:
    """Returns None unless head is slower in some launches.

    A stall of the machine looks the same, so means are too noisy to prove that nothing changed.
    """
    changes = _changes_of_the_mean(setups)
    low, change, high = _interval(changes, risk)
    base = fmean(seconds for setup in setups for seconds in setup.base)
    share, least = max(limit.threshold, limit.floor / base), min(low, _agreed(setups, changes))
    if least <= share or _dropped(setups, changes, risk) <= limit.threshold / 2:
        return None
    decision: tuple[TimingFinding, TimingReason] = "slower", "beyond-limit"
    if high <= limit.waived:
        decision = "slower", "within-waiver"
    elif least <= limit.waived:
        decision = "inconclusive", "near-limit" if change <= limit.waived else "noisy"
    return Comparison(*decision, base, base * (1 + change), change, low, high, share, of_means=True)


def _changes_of_the_mean(setups: Sequence[Paired]) -> list[float]:
    base = fmean(fmean(setup.base) for setup in setups)
    return [(fmean(setup.head) - fmean(setup.base)) / base for setup in setups]


def _dropped(setups: Sequence[Paired], changes: Sequence[float], risk: float) -> float:
    """Returns the least share of the time that head's slowest launches add."""
    pairs = zip(changes, setups, strict=True)
    return _interval([change - math.expm1(_log_ratio(setup)) for change, setup in pairs], risk)[0]


def _interval(values: Sequence[float], risk: float) -> tuple[float, float, float]:
    """Returns the lower end, the mean and the upper end."""
    mean = fmean(values)
    error = math.dist(values, [mean] * len(values)) / math.sqrt(len(values) * (len(values) - 1))
    width = min(student_t(risk / len(LOOKS), len(values) - 1) * error, 100)
    return mean - width, mean, mean + width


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


def _agreed(setups: Sequence[Paired], values: Sequence[float]) -> float:
    """Returns the value that nearly every pair of workers shows by itself.

    A process can run a kernel a few percent slower for its whole life. More setups on the same
    workers narrow the confidence interval, but do not remove that bias.
    """
    by_pair = defaultdict(list)
    for setup, value in zip(setups, values, strict=True):
        by_pair[setup.workers].append(value)
    return sorted(map(fmean, by_pair.values()))[len(by_pair) // _PAIRS_PER_DISSENTER]


def _log_ratio(setup: Paired) -> float:
    ratios = sorted(
        math.log(head / base) for base, head in zip(setup.base, setup.head, strict=True)
    )
    cut = min(max(int(len(ratios) * _TRIM), _TRIM_ROUNDS), (len(ratios) - 1) // 2)
    return fmean(ratios[cut : len(ratios) - cut])


@functools.cache
def student_t(tail: float, freedom: int) -> float:
    """Returns the value of Student's t that is exceeded with probability `tail`."""
    low, high = 0.0, 1.0  # Bisect on freedom / (freedom + t**2), which grows with the tail.
    for _ in range(50):
        middle = (low + high) / 2
        is_short = fp.betainc(freedom / 2, 0.5, 0, middle, regularized=True) / 2 < tail
        low, high = (middle, high) if is_short else (low, middle)
    return math.sqrt(freedom / high - freedom)
