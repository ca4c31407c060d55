import threading

from harness.bisect.faults import Seen
from harness.flow.rounds import build_at_once

GOOD, SKIP = Seen("good", ""), Seen("skip", "")


def test_core_of_a_broken_step_goes_to_the_nearest_that_builds():
    replaced = threading.Event()

    def build(step):
        if step == 80:
            assert replaced.wait(30)
        elif step == 45:
            replaced.set()
        return SKIP if step in (38, 40) else GOOD

    built = build_at_once([40, 80], build, [10, 38, 40, 45, 60, 80])

    assert built == {38: SKIP, 40: SKIP, 45: GOOD, 80: GOOD}


def test_broken_stretch_is_left_once_no_pick_is_building():
    assert build_at_once([40], lambda _: SKIP, range(100)) == {40: SKIP}
