import pytest

from harness.results.checks import Check
from harness.runtime.protocol import Deviation, Outcome
from harness.test.blame import judge


def wrong(error=1.0, count=10, not_finite=0):
    return Outcome("wrong", deviations=(Deviation("d", error, 0.1, 100, count, not_finite, (0,)),))


RIGHT = Outcome("ok", deviations=(Deviation("d", 0.05, 0.1, 100, 0, 0, None),))
REFUSED, CRASH = Outcome("refused", "alignment"), Outcome("crash", "Aborted")
NO_WORKER = Outcome("unavailable", "out of memory")


@pytest.mark.parametrize(
    ("head", "base", "status"),
    [
        (RIGHT, None, "passed"),
        (wrong(), RIGHT, "failed"),
        (wrong(), None, "failed"),
        (wrong(), REFUSED, "failed"),
        (wrong(), CRASH, "failed"),
        (wrong(error=1.5), wrong(), "known"),
        (wrong(error=3), wrong(), "failed"),
        (wrong(count=50), wrong(), "failed"),
        (wrong(not_finite=1), wrong(), "failed"),
        (CRASH, CRASH, "known"),
        (CRASH, Outcome("crash", "Segmentation fault"), "failed"),
        (Outcome("error", "a.cu:12: code 7"), Outcome("error", "a.cu:11: code 7"), "known"),
        (Outcome("error", "a.cu:11: code 8"), Outcome("error", "a.cu:11: code 7"), "failed"),
        (REFUSED, RIGHT, "failed"),
        (REFUSED, REFUSED, "skipped"),
        (REFUSED, wrong(), "skipped"),
        (REFUSED, None, "skipped"),
        (NO_WORKER, None, "incomplete"),
        (wrong(), NO_WORKER, "incomplete"),
    ],
)
def test_who_is_to_blame(head, base, status):
    assert judge(Check("test", "k", "cpu", "i", "c"), head, base).status == status
