"""The whole procedure, on a simulated machine. docs/timing.md states these rates."""

from collections import Counter
from statistics import median

import pytest
from msgspec.structs import replace

from harness.bench.procedure import MISS_RISK
from tests.bench.simulation import TERMS, Kernel, Machine


def runs(kernels, count, **options):
    """Without the samples, which would keep the garbage collector busy."""
    ran = (Machine(kernels, seed).run(**options) for seed in range(count))
    return [[replace(each.evidence, setups=()) for each in run] for run in ran]


def findings(ran):
    return Counter(evidence.time.finding for run in ran for evidence in run)


def alarms(ran):
    return sum(any(evidence.is_suspect for evidence in run) for run in ran)


def test_identical_code_is_never_slower_and_incomplete_once_in_25_runs_at_most():
    quiet = [Kernel(process_bias=0.0005)] * 14 + [Kernel(seconds=12e-6, process_bias=0.005)] * 5
    ran = runs([*quiet, Kernel(bad_processes=0.15)], 1000)
    assert alarms(ran) == 0
    assert sum(any(evidence.blocks for evidence in run) for run in ran) <= 1000 / 25


def test_run_with_every_case_right_on_its_limit_raises_no_alarm_and_misses_few():
    ran = runs([Kernel(change=0.01)] * 10, 200)
    assert alarms(ran) == 0
    assert findings(ran)["same"] <= MISS_RISK * 2000


@pytest.mark.parametrize("cases", [1, 10])
def test_risk_holds_for_the_whole_run_even_if_every_case_is_a_suspect(cases):
    """At a risk that is large enough to count. Taken for each case, it would be exceeded."""
    ran = runs([Kernel(change=0.01, at_first=0.5, outliers=0)] * cases, 200, risk=0.1)
    assert alarms(ran) <= 0.1 * 200


def test_processes_that_stay_slow_are_seldom_taken_for_a_slow_kernel():
    """Even once a suspect. By the interval alone, 4% would be confirmed."""
    assert alarms(runs([Kernel(bad_processes=0.3, at_first=0.5)], 500)) <= 0.015 * 500


@pytest.mark.parametrize(("change", "at_most"), [(0.01, 0.05), (0.005, 0)])
def test_bias_of_processes_blurs_the_limit_by_about_its_own_size(change, at_most):
    assert alarms(runs([Kernel(change, process_bias=0.002)], 200)) <= at_most * 200


@pytest.mark.parametrize(
    ("change", "finding", "at_least"),
    [
        (0.005, "same", 0.97),
        (0.015, "slower", 0.9),
        (0.022, "slower", 0.99),
        (-0.1, "faster", 0.97),
    ],
)
def test_detection(change, finding, at_least):
    ran = runs([Kernel(change), *[Kernel()] * 3], 200)
    assert findings(run[:1] for run in ran)[finding] >= at_least * 200


def test_disturbance_that_falls_on_head_alone_is_never_slower():
    ran = runs([Kernel(disturbed=share) for share in (0.05, 0.3, 0.6, 1)], 100)
    assert findings(ran)["slower"] == 0
    assert all(run[-1].time.reason == "disturbed" for run in ran)
    assert sum(run[0].time.finding == "same" for run in ran) >= 97


@pytest.mark.parametrize(
    ("rounds", "counted", "at_least"), [(30, 1, 1), (30, 2, 1), (6, 1, 0.9), (6, 2, 0.85)]
)
def test_every_eighth_launch_three_times_as_slow_shows_in_the_mean(rounds, counted, at_least):
    ran = runs([Kernel(period=8, rounds=rounds, counted=counted, outliers=0.002)], 60)
    found = [evidence.time for [evidence] in ran if evidence.is_suspect]
    assert len(found) >= at_least * 60
    assert all(time.of_means for time in found)
    assert 0.2 < median(time.change for time in found) < 0.3


@pytest.mark.parametrize(
    ("kernel", "waived", "expected"),
    [
        (Kernel(period=8, rounds=30, outliers=0.002), 0.3, ("within-waiver", True)),
        (Kernel(period=8, rounds=30, outliers=0.002), 0.15, ("beyond-limit", True)),
        (Kernel(change=0.1), 0.3, ("within-waiver", False)),
    ],
)
def test_waiver_covers_slow_launches_only_up_to_its_size(kernel, waived, expected):
    terms = TERMS._replace(time=TERMS.time._replace(waived=waived))
    ran = runs([kernel], 30, terms=terms)
    assert {(each.time.reason, each.time.of_means) for [each] in ran} == {expected}
