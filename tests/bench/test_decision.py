import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.bench.blame import judge
from harness.bench.decision import Setup, compare
from harness.results.checks import Check


def setups(change, *, seconds=1e-4, bias=0.002, noise=0.01, count=5, seed=0):
    """Both sides drift together, each setup has a bias, and one round in ten is disturbed."""
    draw, made = random.Random(seed), []
    for _ in range(count):
        setup, ratio = Setup([], []), (1 + change) * math.exp(draw.gauss(0, bias))
        for number in range(20):
            drift = seconds * draw.uniform(0.8, 1.2)
            setup.base.append(drift * math.exp(draw.gauss(0, noise)))
            setup.head.append(drift * ratio * (5 if number % 10 == 0 else 1))
        made.append(setup)
    return made


@pytest.mark.parametrize(
    ("change", "finding"),
    [(1.0, "slower"), (0.05, "slower"), (0.01, "same"), (0, "same"), (-0.1, "faster")],
)
def test_findings(change, finding):
    comparison = compare(setups(change), threshold=0.03)
    assert comparison.finding == finding
    assert comparison.low < change < comparison.high


def test_change_under_half_a_microsecond_is_no_slowdown():
    assert compare(setups(0.1, seconds=3e-6), threshold=0.03).finding == "same"


def test_bias_of_setups_is_not_taken_for_a_slowdown():
    findings = [compare(setups(0, bias=0.05, noise=0, seed=s), 0.03).finding for s in range(300)]
    assert findings.count("slower") == 0


@given(st.floats(-0.5, 2), st.integers(0, 1000))
def test_swapping_the_sides_inverts_the_change(change, seed):
    forward = setups(change, seed=seed)
    backward = [Setup(setup.head, setup.base) for setup in forward]
    product = (1 + compare(forward, 0.03).low) * (1 + compare(backward, 0.03).high)
    assert product == pytest.approx(1)


@pytest.mark.parametrize(("bias", "status"), [(0.01, "passed"), (0.3, "incomplete")])
def test_inconclusive_case_blocks_only_if_it_could_hide_much(bias, status):
    samples = setups(0.03, bias=bias, count=20)
    result = judge(Check("bench", "k", "sm90", "i", "c"), compare(samples, 0.03), samples)
    assert (result.code, result.status) == ("inconclusive", status)
