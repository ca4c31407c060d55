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


@pytest.mark.parametrize(
    ("seconds", "period"), [*((6e-4, n) for n in (2, 3, 4, 6, 8)), *((25e-4, n) for n in (2, 4))]
)
def test_no_setup_discards_every_slow_launch(seconds, period):
    """At these lengths a turn has three or two launches, and the first is discarded."""
    launcher = SimpleNamespace(timeout=1, load=lambda _: 0)
    case = SimpleNamespace(launcher=launcher, scatter=lambda *_: (None, (0, 0)))
    case.check_once = case.check_scattered = lambda _: Outcome(Code.RIGHT)
    pair = {"base": worker([seconds]), "head": worker([seconds] * (period - 1) + [3 * seconds])}

    setups = Sampler(case, [pair], lambda: None).sample(lambda taken: len(taken) == 10)

    assert all(
        len(setup.head) == len(setup.base) and max(setup.head) > 2 * seconds for setup in setups
    )
