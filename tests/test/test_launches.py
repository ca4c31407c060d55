"""Each launch of a series is checked as if it had been alone."""

from tests.support.command import call
from tests.support.scenarios import Kernel, change_kernels, outcome_of, reasons_of, results_of

# Counts the calls since the shape changed.
CALLS = """static long shape, calls; const long now = (m * 1000000L + n) * 1000000 + k;
calls = shape == now ? calls + 1 : 1, shape = now;
"""
AGAIN = "static float *last; const bool again = calls > 1 && d == last; last = d;"
CRASHES_LATER = f"{CALLS} if (calls == 2) abort();"
REFUSES_LATER = f"{CALLS} if (calls == 2) return false;"
WRITES_EVER_FURTHER = f"{CALLS} d[m * n + (calls < 3 ? 0 : 1L << 40)] = 0;"
NEGATE = "for (int i = 0; i < m * k; ++i) ((float *)a)[i] *= -1;"


def test_fault_of_any_launch_is_caught(project, tmp_path):
    change_kernels(
        project,
        sound=Kernel("", CALLS),
        same_buffers=Kernel("", f"{CALLS} {AGAIN} if (again) d[0] += 1;"),
        first_overruns=Kernel("", f"{CALLS} if (calls == 1) d[m * n + 3] = 0;"),
        second_overruns=Kernel("", f"{CALLS} if (calls == 2) d[m * n + 3] = 0;"),
        twentieth_overruns=Kernel("", f"{CALLS} if (calls == 20) d[m * n + 3] = 0;"),
        undoes_its_change=Kernel("", NEGATE),
        before_refusal_overruns=Kernel(REFUSES_LATER, f"d[m * n + 3] = 0; {REFUSES_LATER}"),
        shared=Kernel(WRITES_EVER_FURTHER, WRITES_EVER_FURTHER),
        before_crash_overruns=Kernel(CRASHES_LATER, f"d[m * n + 3] = 0; {CRASHES_LATER}"),
    )
    project.run("build", "--out", out := tmp_path / "out")

    ran = call("test", out, "--json", "--case=fp32-m1-n1-k1-repeat24")

    assert outcome_of(ran, "sound") == (0, set())
    assert outcome_of(ran, "same_buffers") == (1, {"wrong"})
    assert outcome_of(ran, "undoes_its_change") == (1, {"input-changed"})
    [shared] = results_of(ran, "test", "shared")
    assert (shared["status"], shared["code"]) == ("known", "out-of-bounds")
    assert shared["figures"]["ended_worker"]
    for launch in ("first", "second", "twentieth", "before_crash", "before_refusal"):
        [reason] = reasons_of(ran, f"{launch}_overruns")
        assert "writes past the end of d (first at offset 4)" in reason["message"]
