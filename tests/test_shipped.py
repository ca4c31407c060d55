"""The shipped kernels, on real upstream releases."""

import shutil
from collections import Counter

import pytest

from harness.config.targets import TARGETS
from tests.support.command import ROOT, harness

pytestmark = pytest.mark.upstream

GPU_KERNELS = {"cutlass_gemm", "flash_fwd", "flash_bwd"}
needs_sm90 = pytest.mark.skipif(not TARGETS["sm90"].runs_here(), reason="needs an H100 or H200")


@pytest.fixture
def check(tmp_path):
    """On a copy outside git, so that the flags alone set the two sides apart."""
    for folder in ("pins", "kernels"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "harness.yaml", tmp_path)
    return lambda flags, **env: harness("-C", tmp_path, "check", "--json", *flags.split(), **env)


def test_demo_passes_and_says_what_it_left_out():
    ran = harness("demo", "--json", "--force", CUDA_VISIBLE_DEVICES="")
    assert (ran.code, ran.json["skipped"]) == (0, 0)
    assert {r["check"]["kernel"] for r in ran.results("bench")} == {"cpu_gemm", "cpu_attention"}
    assert "flash_fwd sm90 hdim128_bf16: compiled, but neither tested nor timed" in ran.not_checked


def test_real_build_break_fails_with_its_first_error_and_its_repair_passes(check):
    if "nvcc 12" in harness("doctor").out:
        pytest.skip("this release breaks only with nvcc 13")
    scope = "--kernel flash_fwd --instance hdim128_bf16 --target sm90 --no-run"

    broken = check(f"--pin cutlass=3.5.1.0 {scope}")

    [reason] = broken.json["reasons"]
    assert (broken.code, reason["code"]) == (1, "build-error")
    assert reason["message"].endswith('error: identifier "PFN_cuTensorMapEncodeTiled" is undefined')
    assert check(f"--base-pin cutlass=3.5.1.0 {scope}").code == 0


def test_nvidias_wheels_stand_in_for_a_toolkit(check):
    wheels = {"KERNEL_HARNESS_CUDA": "wheels"}
    assert check("--instance multistage_fp16 --target sm80 --no-run", **wheels).code == 0
    assert check("--kernel cpu_gemm --instance bf16", **wheels).code == 0


@pytest.mark.gpu
@needs_sm90
def test_good_bump_passes_on_the_gpu(check):
    ran = check("--base-pin cutlass=3.8.0.0 --target sm90 --tier smoke")
    assert (ran.code, ran.json["reasons"]) == (0, [])
    timed = [result for result in ran.results("bench") if result["status"] == "passed"]
    assert {result["check"]["kernel"] for result in timed} == GPU_KERNELS


@pytest.mark.gpu
@needs_sm90
def test_every_instance_passes_the_pr_tier_but_for_the_known_bug(check):
    ran = check("--target sm90")

    assert (ran.code, ran.json["reasons"]) == (0, [])
    tests = ran.results("test")
    passed = Counter(r["check"]["kernel"] for r in tests if r["status"] == "passed")
    assert min(passed[kernel] for kernel in GPU_KERNELS) >= 2000

    shown = harness(
        "test",
        ran.json["out"],
        "--json",
        "--instance=multistage_fp16",
        "--case",
        "fp16-m1-n8-k8-offset4",
    )
    [result] = [r for r in shown.results("test") if r["check"]["kernel"] == "cutlass_gemm"]
    assert (result["status"], result["code"]) == ("known", "error")


@pytest.mark.gpu
@needs_sm90
def test_real_regression_fails_on_the_gpu():
    ran = harness("demo", "regression", "--json")
    assert (ran.code, ran.codes) == (1, {"slower"})
    assert {result["code"] for result in ran.results("test")} == {"right", "refused"}
