from types import SimpleNamespace

import pytest

from harness.bench.decision import Limit
from harness.bench.procedure import Procedure
from harness.results.figures import Paired, Setup
from tests.bench.simulation import TERMS, Kernel, Machine

STEADY = Kernel(round_noise=0.001, setup_bias=0.0003, outliers=0)


def test_clear_case_takes_ten_setups_and_no_second_workers():
    machine = Machine([STEADY, STEADY._replace(change=-0.2)], 0)
    assert [c.evidence.time.finding for c in machine.run()] == ["same", "faster"]
    assert (machine.taken, machine.restarts) == ([10, 10], 0)


@pytest.mark.parametrize(
    ("rounds", "fewest_launches", "setups"), [(12, 60, 5), (11, 60, 10), (2, 0, 5)]
)
def test_five_setups_are_enough_only_with_enough_launches(rounds, fewest_launches, setups):
    machine = Machine([STEADY._replace(rounds=rounds)], 0)
    [(evidence, _)] = machine.run(terms=TERMS._replace(fewest_launches=fewest_launches))
    assert (evidence.time.finding, machine.taken) == ("same", [setups])


@pytest.mark.parametrize(
    ("usual", "odd_one", "finding", "setups"),
    [
        (1, 1.5, "same", 5),
        (1, 3, "same", 10),
        (1, 0.01, "same", 10),
        (0.9, 0.9, "faster", 5),
        (0.9, 3, "faster", 10),
    ],
)
def test_five_setups_are_not_enough_if_one_launch_moves_the_mean(usual, odd_one, finding, setups):
    def sample(_case, enough):
        taken = []
        while not taken or not enough(taken):
            head = [usual] * 11 + [odd_one if len(taken) == 4 else usual]
            taken.append(Setup([1] * 12, head, len(taken) % 5))
        return taken

    [(_, (evidence, _))] = Procedure({"case": TERMS}, SimpleNamespace(sample=sample), 0.001)
    assert (evidence.time.finding, len(evidence.setups)) == (finding, setups)


class Forks:
    """Head's launches take `change` longer. Until a restart, `bias` is added to that."""

    def __init__(self, change, bias):
        self._change, self._bias, self.restarts = change, bias, 0

    @property
    def has_forks(self):
        return not self.restarts

    def restart(self):
        self.restarts += 1

    def sample(self, _case, enough):
        taken, ratio = [], 1 + self._change + (self._bias if self.has_forks else 0)
        while not taken or not enough(taken):
            launch = Paired([1] * 12, [ratio] * 12, pair := len(taken) % 5)
            taken.append(Setup([1] * 12, [1] * 12, pair, launch=launch))
        return taken


@pytest.mark.parametrize(
    ("change", "bias", "threshold", "finding", "restarts"),
    [
        (0, 0.08, 0.25, "same", 0),
        (0.2, 0, 0.25, "same", 1),
        (0.3, -0.1, 0.25, "slower", 2),
        (0.08, -0.08, 0.05, "slower", 2),
        (1, 0, 0.25, "slower", 1),
    ],
)
def test_forks_pass_only_a_launch_time_that_is_far_below_its_limit(
    change, bias, threshold, finding, restarts
):
    forks, limits = Forks(change, bias), TERMS._replace(launch=Limit(threshold, 0))
    [(_, (evidence, _))] = Procedure({"case": limits}, forks, 0.001)
    assert (evidence.launch.finding, forks.restarts) == (finding, restarts)


def test_suspect_is_confirmed_on_fresh_samples_alone():
    machine = Machine([STEADY._replace(change=0.5), STEADY], 0)
    slow, _ = machine.run()
    assert slow.evidence.is_suspect
    assert slow.first_look.is_suspect
    assert (len(slow.evidence.setups), machine.taken, machine.restarts) == (10, [20, 10], 1)


def test_suspect_that_fresh_workers_clear_is_noted_and_does_not_block():
    [(evidence, _)] = Machine([STEADY._replace(at_first=0.5)], 0).run()
    assert (evidence.time.finding, evidence.time.reason) == ("inconclusive", "unconfirmed")
    assert not evidence.blocks


def test_what_clear_cases_save_goes_to_the_doubtful_ones():
    doubtful = [Kernel(change=0.01)] * 4
    alone, together = Machine(doubtful, 0), Machine(doubtful + [STEADY] * 60, 0)
    alone.run(), together.run()
    assert max(alone.taken) <= 45
    assert together.taken[:4] == [90] * 4


def test_case_that_would_block_is_served_before_those_near_their_limit():
    machine = Machine([*[Kernel(change=0.01)] * 4, Kernel(setup_bias=0.3)], 0)
    assert machine.run()[-1].evidence.time.reason == "noisy"
    assert machine.taken == [30, 30, 30, 30, 90]


def test_waived_case_is_sampled_until_it_is_clear_of_the_waivers_size():
    terms = TERMS._replace(time=Limit(0.01, 0, waived=0.05))
    within, beyond = Machine([Kernel(0.04), Kernel(0.06)], 0).run(terms=terms)
    assert (within.evidence.time.finding, within.evidence.time.reason) == (
        "slower",
        "within-waiver",
    )
    assert beyond.evidence.is_suspect
