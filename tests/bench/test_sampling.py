"""The order of launches, on workers that only count them."""

import itertools
from types import SimpleNamespace

import pytest

from harness.bench.sampling import Sampler
from harness.codes import Code
from harness.platforms.base import Turn
from harness.runtime.outcome import Outcome
from harness.runtime.protocol import Reply, Time


def worker(pattern):
    times = itertools.cycle(pattern)

    def ask(request, _timeout):
        seconds = list(
            itertools.islice(times, request.launches if isinstance(request, Time) else 1)
        )
        return Reply(turn=Turn(seconds, sum(seconds)))

    return SimpleNamespace(
        library="", function="", worker=SimpleNamespace(ask=ask, load=lambda *_: None)
    )


@pytest.mark.parametrize("period", [2, 4, 8])
def test_no_setup_discards_every_slow_launch(period):
    """At this length a turn has two launches, and the first is discarded."""
    case = SimpleNamespace(timeout=1, load=lambda _: 0, scatter=lambda *_: (None, (0, 0)))
    case.check_once = case.check_scattered = lambda _: Outcome(Code.RIGHT)
    pair = {"base": worker([6e-4]), "head": worker([6e-4] * (period - 1) + [18e-4])}

    setups = Sampler(case, [pair], lambda: None).sample(lambda taken: len(taken) == 10)

    assert all(len(setup.head) == len(setup.base) and 18e-4 in setup.head for setup in setups)
