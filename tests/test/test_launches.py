"""A case's launches: as a series, each with its own outputs, and then again in the same place."""

import shlex

from tests.support.command import call
from tests.support.scenarios import Kernel, change_kernels, outcome_of, reasons_of, results_of

SPOIL = 'd[0] = __builtin_nanf("");'
# Counts the calls since the shape changed, and keeps the outputs of the first and of the last.
HISTORY = """static long shape, calls; static float *first, *last; float *before = last; last = d;
if (shape != (m * 1000000L + n) * 1000000 + k) shape = (m * 1000000L + n) * 1000000 + k, calls = 0;
if (!calls++) first = d, before = nullptr;
"""
KEEPS_ITS_OUTPUT = f"{HISTORY} if (d != first) {SPOIL}"
SKIPS_A_REPEAT = f"{HISTORY} if (d == before) {SPOIL}"
OVERRUNS_LATER = f"{HISTORY} if (calls % 2 == 0) d[m * n + 3] = 0;"
CRASHES_ON_A_REPEAT = f"{HISTORY} if (d == before) abort();"


def test_faults_of_later_launches_are_caught_and_reproduce(project, tmp_path):
    change_kernels(
        project,
        sound=Kernel("", HISTORY),
        keeps=Kernel("", KEEPS_ITS_OUTPUT),
        skips=Kernel("", SKIPS_A_REPEAT),
        overruns=Kernel("", OVERRUNS_LATER),
        on_both=Kernel(CRASHES_ON_A_REPEAT, CRASHES_ON_A_REPEAT),
    )
    project.run("build", "--out", out := tmp_path / "out")

    ran = call("test", out, "--json", "--case=fp32-m1-n1-k1")

    assert outcome_of(ran, "sound") == (0, set())
    assert outcome_of(ran, "keeps") == outcome_of(ran, "skips") == (1, {"wrong"})
    assert outcome_of(ran, "overruns") == (1, {"out-of-bounds"})
    [shared] = results_of(ran, "test", "on_both")
    assert (shared["status"], shared["code"]) == ("known", "crash")
    [overrun], [skip] = reasons_of(ran, "overruns"), reasons_of(ran, "skips")
    assert "writes past the end of d (first at offset 4)" in overrun["message"]
    assert call(*shlex.split(skip["reproduce"])[1:], "--json").codes == {"wrong"}
