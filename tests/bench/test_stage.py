"""Timing through the command, on the CPU. Slowdowns are severalfold, to stand out of noise."""

import json
import shlex
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support.command import harness
from tests.support.repositories import GEMM_H, HEADER, KERNEL_YAML, gemm_then

KERNEL = "kernels/mm/kernel.yaml"
ONE = "--case", "*-m64-*"
WAIVER = "timing: {waivers: [{case: m64, up_to: 900%, expires: 2999-01-01, reason: for a fix}]}"


def times(factor):
    return gemm_then(f"for (int i = 1; i < {factor}; ++i) multiply(m, n, k, a, b, d);")


def test_slow_kernel_fails_after_a_second_look_and_its_samples_are_kept(project):
    project.bump(times(3))

    ran = project.check()

    assert (ran.code, ran.codes) == (1, {"slower"})
    for figures in (result["figures"] for result in ran.results("bench")):
        assert figures["first_look"]["finding"] == "slower"
        assert 0.25 == figures["limit"] < figures["low"] < figures["change"] < figures["high"]
        assert len(figures["setups"]) >= 5
        assert all(len(each["base"]) == len(each["head"]) >= 6 for each in figures["setups"])
    first = ran.results("bench")[0]["figures"]
    assert first["tflops"] == pytest.approx(2 * 64 * 96 * 128 / first["head_seconds"] / 1e12)


def test_same_library_is_not_timed_unless_forced(project, tmp_path):
    project.bump({"README": "edited"})
    project.build("--out", out := tmp_path / "out")

    spared = harness("bench", out, "--json")
    assert (spared.code, [r["code"] for r in spared.results("bench")]) == (0, ["identical"] * 2)
    assert "head is the same library as base. --force" in spared.not_checked
    assert not (out / "results/bench.cpu.log").exists()

    forced = harness("bench", out, "--force", "--case=m8-n256-k256", "--case=m40-n50-k60")
    assert "fp32-m40-n50-k60" in forced.out.partition("TFLOP/s")[2]
    results = json.loads((out / "results/bench.mm.cpu.json").read_text())["results"]
    assert ["change" in result["figures"] for result in results] == [True, True]


def test_limits_are_set_for_a_kernel_and_for_a_case_and_own_cases_are_timed(project):
    timing = "timing: {threshold: 900%, cases: m48-n96-k128, limits: {case: m8, threshold: 30%}}"
    project.commit({KERNEL: KERNEL_YAML + timing})
    project.bump(times(3))

    ran = project.check()

    found = {r["check"]["case"]: (r["code"], r["figures"]["limit"]) for r in ran.results("bench")}
    assert found == {
        "fp32-m48-n96-k128": ("same", 9),
        "fp32-m64-n96-k128": ("same", 9),
        "fp32-m8-n256-k256": ("slower", 0.3),
    }


@pytest.mark.parametrize(
    ("files", "key"),
    [
        ({"harness.yaml": "timing: {cpu_threshold: 900%, floor: 900ms}"}, "timing.floor"),
        ({KERNEL: KERNEL_YAML + "timing: {limits: {case: m64, floor: 900ms}}"}, "timing.floor"),
        ({KERNEL: KERNEL_YAML + WAIVER}, "timing.waivers"),
    ],
)
def test_change_cannot_loosen_its_own_gate(project, files, key):
    project.bump(times(3))
    project.write(files)

    held = project.check(*ONE)

    assert held.codes == {"slower"}
    assert f"loosens `{key}`" in held.notes["policy-changed"]["message"]
    assert project.check(*ONE, "--accept-policy").code == 0


def test_waived_slowdown_passes_with_a_note_even_as_the_only_case(project, tmp_path):
    project.commit({KERNEL: KERNEL_YAML + WAIVER})
    project.bump(times(3))
    project.build("--out", out := tmp_path / "out")

    ran = harness("bench", out, "--json", *ONE)

    assert (ran.code, ran.json["known"]) == (0, 1)
    assert ran.notes["waived"]["message"].endswith("up to 900% until 2999-01-01: for a fix")


@pytest.mark.parametrize("by_pin", [False, True])
def test_drift_that_no_one_bump_shows_fails_against_the_anchor(project, by_pin):
    project.bump(times(3))
    project.commit()
    project.bump({"README": "edited"})
    flags = ("--anchor-pin", f"tiny={project.upstream.first}") if by_pin else ("--anchor", "HEAD~")

    ran = project.check(*ONE, *flags)

    [reason] = ran.json["reasons"]
    assert (ran.code, reason["code"], reason["check"]["side"]) == (1, "drifted", "anchor")
    junit = ElementTree.parse(Path(ran.json["out"], "results/bench.mm.cpu.xml"))
    names = [case.get("name") for case in junit.findall(".//testcase")]
    assert names == ["fp32-m64-n96-k128", "fp32-m64-n96-k128 (anchor)"]
    again = harness(*shlex.split(reason["reproduce"])[1:])
    assert again.out.endswith("FAIL: 1 case slower than the anchor\n")


def test_anchor_that_does_not_build_is_incomplete_and_one_that_is_not_there_is_an_error(project):
    broken = project.upstream.commit(gemm_then("syntax error"))
    ran = project.build("--anchor-pin", f"tiny={broken}")
    assert (ran.code, ran.codes) == (3, {"anchor-broken"})
    missing = project.build("--anchor", "v0")
    assert (missing.code, missing.message.partition(":")[0]) == (2, "--anchor v0")


def test_anchor_that_nothing_can_be_timed_against_is_incomplete(project):
    wrong = project.upstream.commit(gemm_then("d[0] += 1;"))
    ran = project.check(*ONE, "--anchor-pin", f"tiny={wrong}")
    assert (ran.code, ran.codes) == (3, {"no-anchor"})


@pytest.mark.parametrize(
    "shortcut",
    [
        "static float *first = d; d = first;",
        "static float *last; if (last == d) return true; last = d;",
    ],
)
def test_kernel_that_is_right_only_when_it_is_not_timed_fails(project, tmp_path, shortcut):
    product = "multiply(m, n, k, a, b, d);"
    project.bump({HEADER: GEMM_H.replace(product, shortcut + product)})
    project.build("--out", out := tmp_path / "out")
    ran = harness("bench", out, "--json", *ONE)
    assert (ran.code, ran.codes) == (1, {"wrong"})


def test_folder_from_before_these_limits_is_still_timed_by_its_own(project, tmp_path):
    project.bump(times(3))
    project.build("--out", out := tmp_path / "out")
    manifest = json.loads((out / "manifest.json").read_text())
    manifest["limits"] = {"case_seconds": 10, "gpu_threshold": 0.03, "cpu_threshold": 0.4}
    del manifest["units"][0]["timing"]
    (out / "manifest.json").write_text(json.dumps(manifest))

    ran = harness("bench", out, "--json", *ONE)

    assert [(r["code"], r["figures"]["limit"]) for r in ran.results("bench")] == [("slower", 0.4)]
