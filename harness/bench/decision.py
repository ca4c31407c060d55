"""From paired samples to a finding. Pure; docs/verdicts.md states the rule in words."""

import math
from collections.abc import Sequence
from statistics import fmean, median, stdev
from typing import Literal

from msgspec import Struct

Finding = Literal["slower", "faster", "same", "inconclusive"]

BATCH = 5  # The rule is applied after each batch of setups.
FLOOR_SECONDS = 0.5e-6
_TRIM = 0.2
_STUDENT_T_99 = {5: 4.604, 10: 3.250, 15: 2.977, 20: 2.861}  # Two-sided, by number of setups.
MAX_SETUPS = max(_STUDENT_T_99)


class Setup(Struct, frozen=True):
    """Seconds for each round, while every buffer stayed at one address."""

    base: list[float]
    head: list[float]


class Comparison(Struct, frozen=True):
    finding: Finding
    base_seconds: float
    head_seconds: float
    change: float  # 0.02 means that head takes 2% longer.
    low: float
    high: float
    limit: float


def compare(setups: Sequence[Setup], threshold: float) -> Comparison:
    """Each setup counts once: it has a bias of its own, which more rounds do not remove."""
    ratios = [_log_ratio(setup) for setup in setups]
    centre = fmean(ratios)
    reach = _STUDENT_T_99[len(ratios)] * stdev(ratios) / math.sqrt(len(ratios))
    low, change, high = (math.expm1(centre + offset) for offset in (-reach, 0, reach))

    base = median(seconds for setup in setups for seconds in setup.base)
    head = median(seconds for setup in setups for seconds in setup.head)
    limit = max(threshold, FLOOR_SECONDS / base)
    return Comparison(_finding(low, high, limit), base, head, change, low, high, limit)


def _finding(low: float, high: float, limit: float) -> Finding:
    if low > limit:
        return "slower"
    if high > limit:
        return "inconclusive"
    return "faster" if (1 + high) * (1 + limit) < 1 else "same"


def _log_ratio(setup: Setup) -> float:
    ratios = sorted(
        math.log(head / base) for base, head in zip(setup.base, setup.head, strict=True)
    )
    cut = int(len(ratios) * _TRIM)
    return fmean(ratios[cut : len(ratios) - cut])
