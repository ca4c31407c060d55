"""Timing through the command, on the CPU. Slowdowns are severalfold, to stand out of noise."""

import json
import shlex
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness.bench.classify import TimedCase
from harness.config.values import today
from harness.gate.conclude import Plan, Rerun, conclude
from harness.results.figures import Setup
from harness.results.folder import OutputFolder
from harness.results.same_work import SameWork
from harness.results.units import Selection
from harness.system.files import as_json
from tests.bench.simulation import result_of
from tests.support.command import call
from tests.support.repositories import GEMM_H, HEADER, KERNEL_YAML, gemm_then
from tests.support.scenarios import Kernel, change_kernels, outcome_of, results_of

KERNEL = "kernels/mm/kernel.yaml"
ONE = "--case", "*-m64-*"
ONLY_M64 = "timing: {threshold: 9000%, limits: {case: m64, threshold: 25%}}"
WAIVER = "timing: {waivers: [{case: m64, up_to: 900%, expires: 2999-01-01, reason: for a fix}]}"


def again(times):
    return f"for (int i = 0; i < {times}; ++i) multiply(m, n, k, a, b, d);"


def manifest_of(ran):
    return OutputFolder(Path(ran.json["out"]), Selection()).read_manifest()


def three_times_slower(ran):
    """The verdict on such a case, under the limits and waivers that the run has put in force."""
    manifest, case = manifest_of(ran), "fp32-m64-n96-k128"
    [unit] = manifest.get_units()
    bounds = unit.timing.bounds_of(case, manifest.limits.bounds(unit.hardware))
    subject = TimedCase(unit.check("bench", case), 0, None, bounds, unit.timing.waivers, today())
    result = result_of(subject, Setup([1e-3], [3e-3], 0))
    return conclude(Plan([result.check], []), [result], Rerun(["bench"]), None)


def test_slow_kernel_fails_after_a_second_look_by_the_limits_in_force(project):
    limits = "timing: {threshold: 900%, cases: m48-n96-k128, limits: {case: m8, threshold: 30%}}"
    change_kernels(
        project,
        slow=Kernel("", again(2)),
        limited=Kernel("", again(2), limits),
        waived=Kernel("", again(2), WAIVER.replace("m64", "fp32")),
        repaired=Kernel("abort();", ""),
        seldom=Kernel("", f"static int calls; if (++calls % 8 == 0) {{ {again(40)} }}", ONLY_M64),
    )
    project.write({"harness.yaml": "timing: {cpu_threshold: 900%}"})  # Which is not in force.

    ran = project.check()

    assert (ran.code, outcome_of(ran, "slow")) == (1, (1, {"slower"}))
    slow = [result["figures"] for result in results_of(ran, "bench", "slow")]
    for figures in slow:
        assert figures["first_look"]["finding"] == "slower"
        assert 0.25 == figures["limit"] < figures["low"] < figures["change"] < figures["high"]
        assert len(figures["setups"]) >= 5
        assert all(len(each["base"]) == len(each["head"]) >= 6 for each in figures["setups"])
    assert slow[0]["tflops"] == pytest.approx(2 * 64 * 96 * 128 / slow[0]["head_seconds"] / 1e12)

    limited = results_of(ran, "bench", "limited")
    assert {r["check"]["case"]: (r["code"], r["figures"]["limit"]) for r in limited} == {
        "fp32-m48-n96-k128": ("same", 9),
        "fp32-m64-n96-k128": ("same", 9),
        "fp32-m37-n56-k104": ("same", 9),
        "fp32-m3-n5-k32771": ("same", 9),
        "fp32-m8-n256-k256": ("slower", 0.3),
    }

    [seldom] = (r for r in results_of(ran, "bench", "seldom") if r["code"] == "slower")
    assert seldom["figures"]["of_means"]

    assert outcome_of(ran, "waived") == outcome_of(ran, "repaired") == (0, set())
    assert results_of(ran, "bench", "waived")[0]["code"] == "waived"
    # Base is given up after two crashes, and cannot be timed.
    assert sum("base crashes" in r["message"] for r in results_of(ran, "test", "repaired")) == 2


def test_same_library_is_not_timed_unless_forced(project, tmp_path):
    project.commit({"harness.yaml": "timing: {cpu_threshold: 40%}"})
    project.bump({"README": "edited"})
    project.run("build", "--out", out := tmp_path / "out")

    spared = call("bench", out, "--json")
    assert (spared.code, [r["code"] for r in spared.results("bench")]) == (0, ["identical"] * 4)
    assert "head is the same library as base. --force" in spared.not_checked
    assert not (out / "results/bench.cpu.log").exists()

    forced = call("bench", out, "--force", "--case=m8-n256-k256", "--case=m40-n50-k60")
    assert "fp32-m40-n50-k60" in forced.out.partition("TFLOP/s")[2]
    results = json.loads((out / "results/bench.mm.cpu.json").read_text())["results"]
    assert ["change" in result["figures"] for result in results] == [True, True]
    assert [result["figures"]["limit"] for result in results] == [0.4, 0.4]


@pytest.mark.parametrize(
    ("files", "key"),
    [
        ({"harness.yaml": "timing: {cpu_threshold: 900%, floor: 900ms}"}, "timing.floor"),
        ({KERNEL: KERNEL_YAML + "timing: {limits: {case: m64, floor: 900ms}}"}, "timing.floor"),
        ({KERNEL: KERNEL_YAML + WAIVER}, "timing.waivers"),
    ],
)
def test_change_cannot_loosen_its_own_gate(project, files, key):
    project.write(files)

    held = project.check("--no-run")

    assert (held.code, [r.code for r in three_times_slower(held).reasons]) == (0, ["slower"])
    assert f"`{key}`" in held.notes["policy-changed"]["message"]
    accepted = project.check("--no-run", "--accept-policy")
    assert (accepted.code, three_times_slower(accepted).verdict) == (0, "pass")


def test_waived_slowdown_passes_with_a_note_even_as_the_only_case(project):
    project.commit({KERNEL: KERNEL_YAML + WAIVER})

    verdict = three_times_slower(project.run("build", "--json"))

    [note] = verdict.notes
    assert (verdict.verdict, verdict.known, note.code) == ("pass", 1, "waived")
    assert note.message.endswith("up to 900% until 2999-01-01: for a fix")


def test_drift_that_no_one_bump_shows_fails_against_the_anchor(project):
    project.bump(gemm_then(again(2)))
    project.commit()
    project.bump({"README": "edited"})

    ran = project.check(*ONE, "--anchor", "HEAD~")

    [reason] = ran.json["reasons"]
    assert (ran.code, reason["code"], reason["check"]["side"]) == (1, "drifted", "anchor")
    junit = ElementTree.parse(Path(ran.json["out"], "results/bench.mm.cpu.xml"))
    names = [case.get("name") for case in junit.findall(".//testcase")]
    assert names == ["fp32-m64-n96-k128", "fp32-m64-n96-k128 (anchor)"]
    assert call("report", ran.json["out"]).out.endswith("FAIL: 1 case slower than the anchor\n")

    # These would time the very same three libraries.
    units, reproduce = manifest_of(ran).get_units(), shlex.split(reason["reproduce"])[1:]
    assert reproduce[-2:] == ["--case", "fp32-m64-n96-k128"]
    assert manifest_of(call(*reproduce, "--no-run", "--json")).get_units() == units
    by_pin = project.check("--no-run", "--anchor-pin", f"tiny={project.upstream.first}")
    assert manifest_of(by_pin).get_units() == units


def test_anchor_that_does_not_build_is_incomplete_and_one_that_is_not_there_is_an_error(project):
    broken = project.upstream.commit(gemm_then("syntax error"))
    ran = project.run("build", "--json", "--anchor-pin", f"tiny={broken}")
    assert (ran.code, ran.codes) == (3, {"anchor-broken"})
    repeated = call(*shlex.split(ran.json["reasons"][0]["reproduce"])[1:], "--json")
    assert repeated.codes == {"anchor-broken"}
    missing = project.run("build", "--json", "--anchor", "v0")
    assert (missing.code, missing.message.partition(":")[0]) == (2, "--anchor v0")


def test_anchor_that_nothing_can_be_timed_against_is_incomplete(project, tmp_path):
    wrong = project.upstream.commit(gemm_then("d[0] += 1;"))
    project.run("build", "--anchor-pin", f"tiny={wrong}", "--out", out := tmp_path / "out")
    ran = call("bench", out, "--json", *ONE)
    assert (ran.code, ran.codes) == (3, {"no-anchor"})


def test_kernel_that_is_right_only_when_it_is_not_timed_fails(project, tmp_path):
    shortcuts = """
#if SHORTCUT == 1
static float *first = d; d = first;
#else
static float *last; if (last == d) return true; last = d;
#endif
"""
    instances = "instances: {first: {defines: {SHORTCUT: 1}}, last: {defines: {SHORTCUT: 2}}}"
    project.commit({KERNEL: KERNEL_YAML + instances})
    product = "multiply(m, n, k, a, b, d);"
    project.bump({HEADER: GEMM_H.replace(product, shortcuts + product)})
    project.run("build", "--out", out := tmp_path / "out")

    ran = call("bench", out, "--json", *ONE)

    assert outcome_of(ran, "first") == outcome_of(ran, "last") == (1, {"wrong"})


def test_identical_case_is_timed_briefly_and_a_gross_slowdown_still_fails(project, tmp_path):
    """A dry run would say which cases are identical. Here, it is wrong about one of them."""
    project.bump(gemm_then(f"if (m == 8) {{ {again(5)} }}"))
    project.build("--out", out := tmp_path / "out")
    folder = OutputFolder(out, Selection())
    [unit] = folder.read_manifest().get_units()
    right, wrong, on_other_gpu = "fp32-m64-n96-k128", "fp32-m8-n256-k256", "fp32-m37-n56-k104"
    same = SameWork.of(unit, {right: None, wrong: None, on_other_gpu: 132})
    folder.add(SameWork.path_of(unit), as_json(same))

    ran = call("bench", out, "--json", *(f"--case={c}" for c in (right, wrong, on_other_gpu)))

    results = {result["check"]["case"]: result for result in ran.results("bench")}
    assert (results[right]["code"], results[wrong]["code"]) == ("identical", "slower")
    assert "timed only briefly" in ran.not_checked
    assert len(results[on_other_gpu]["figures"]["setups"][0]["base"]) > 10
    assert len(results[wrong]["figures"]["setups"][0]["base"]) <= 10
    [forced] = call("bench", out, "--json", f"--case={right}", "--force").results("bench")
    assert "change" in forced["figures"]


def test_tested_case_needs_no_reference_until_its_outputs_differ(project, tmp_path):
    """The marker makes a kernel wrong. It is set only after the tests."""
    spoil = f'if (!access("{tmp_path}/marker", F_OK)) d[0] += 1;'
    once = f"static int calls; if (!calls++) {spoil}"
    change_kernels(
        project,
        on_head=Kernel("", spoil),
        on_base=Kernel(spoil, ""),
        at_first=Kernel(once, f"{once} d[1] = __builtin_nextafterf(d[1], 0);"),
        on_both=Kernel(spoil, f"{spoil} static volatile int calls; calls = calls + 1;"),
    )
    project.build("--out", out := tmp_path / "out")

    def timings():
        return {
            r["check"]["kernel"]: r["code"]
            for r in call("bench", out, "--json", *ONE).results("bench")
        }

    (tmp_path / "marker").touch()
    untested = timings()
    assert untested.pop("on_both") == "not-correct"
    assert untested == {"on_head": "wrong", "on_base": "no-base", "at_first": "not-correct"}
    (tmp_path / "marker").unlink()
    assert call("test", out, "--case=fp32-m64-n96-k128").code == 0
    (tmp_path / "marker").touch()
    tested = timings()
    assert tested.pop("on_both") in ("same", "inconclusive")
    assert tested == untested


def test_timed_calls_do_not_hand_their_buffers_back_to_the_system(project, tmp_path):
    """glibc does so in some processes only, which would make identical code differ."""
    project.bump(
        gemm_then(f"""
            void *volatile buffers[64];
            for (auto &each : buffers) each = malloc(100000);
            void *top = sbrk(0);
            for (auto &each : buffers) free(each);
            static FILE *diary = fopen("{tmp_path}/diary", "a");
            fputs(sbrk(0) < top ? "shrinks " : "stays ", diary);
            fflush(diary);
        """)
    )
    project.build("--out", out := tmp_path / "out")
    call("bench", out, *ONE)
    calls = (tmp_path / "diary").read_text().split()
    assert calls[0] == "shrinks"  # That call is checked, and not timed.
    assert calls.count("stays") > 0.9 * len(calls)
