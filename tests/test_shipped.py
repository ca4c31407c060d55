"""The shipped kernels, on real upstream releases."""

import shutil
import sys
from collections import Counter

import pytest

from harness.fetch.fetcher import Fetcher
from harness.platforms import TARGETS
from harness.platforms.rocm.toolchain import find_rocm
from harness.platforms.toolchain import Toolchains
from tests.support.command import ROOT, harness

pytestmark = pytest.mark.upstream

GPU_KERNELS = {"cutlass_gemm", "flash_fwd", "flash_bwd"}
ONLY_GPU_KERNELS = " ".join(f"--kernel {name}" for name in sorted(GPU_KERNELS))
needs_sm90 = pytest.mark.skipif(not TARGETS["sm90"].runs_here(), reason="needs an H100 or H200")
PACKAGES = {"KERNEL_HARNESS_ROCM": "packages"}  # A finding belongs to its compiler.
EMULATED = "--target gfx942 --emulate --tier smoke"
LATER_CK = """\
pypi: amd-aiter
version: "0.1.7.post2.dev18"
sha256: "fe139d74438217c35e87e3b961166bac8db2d381eadccb371da2e63615f05a31"
subdir: aiter_meta/3rdparty/composable_kernel
"""
CALL_EACH = """\
import sys
from pathlib import Path
from harness.results.folder import OutputFolder
from harness.results.units import Selection
from harness.runtime.layout import lay_out
from harness.runtime.library import SharedLibrary
from harness.platforms.base import KernelError
from harness.platforms.rocm.driver import hip_runtime

assert hip_runtime()
for unit in OutputFolder(Path(sys.argv[1]), Selection()).read_manifest().get_units():
    library = SharedLibrary(f"{sys.argv[1]}/{unit.library_path('head')}", unit.op)
    arguments = lay_out(unit.timed_cases()[0]).arguments
    try:
        library.bind(arguments, (0, 0), lambda offset: offset, 0)()
    except KernelError as error:
        print(library.workspace_bytes(arguments), error.code, error)
"""


@pytest.fixture
def check(tmp_path):
    """On a copy outside git, so that the flags alone set the two sides apart."""
    for folder in ("pins", "kernels"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    (tmp_path / "harness.yaml").touch()
    return lambda flags, **env: harness("-C", tmp_path, "check", "--json", *flags.split(), **env)


@pytest.mark.shipped
def test_demo_passes_and_says_what_it_left_out():
    ran = harness("demo", "--json", "--force", CUDA_VISIBLE_DEVICES="")
    assert (ran.code, ran.json["skipped"]) == (0, 0)
    assert {r["check"]["kernel"] for r in ran.results("bench")} == {"cpu_gemm", "cpu_attention"}
    assert "flash_fwd sm90 hdim128_bf16: compiled, but neither tested nor timed" in ran.not_checked
    assert [result["code"] for result in ran.results("inspect")] == ["same-code"]


@pytest.mark.shipped
def test_real_regression_fails_with_no_gpu():
    ran = harness("demo", "regression", "--json", CUDA_VISIBLE_DEVICES="")
    assert (ran.code, ran.codes) == (1, {"lost-vectorisation"})
    assert "128-bit stores became byte stores in flash_fwd_kernel<" in ran.message


@pytest.mark.shipped
def test_faster_bump_whose_spills_moved_is_not_blocked(check):
    scope = "--kernel flash_fwd --instance hdim128_bf16 --target sm90 --no-run"
    ran = check(f"--base-pin cutlass=3.7.0.0 --pin cutlass=3.8.0.0 {scope}")
    assert ran.code == 0
    assert "spills " in ran.notes["code-warning"]["message"]


@pytest.mark.shipped
def test_each_release_of_cuda_builds_its_own_side(check, tmp_path):
    (tmp_path / "pins/cuda.yaml").write_text("compiler: cuda\nversion: 13.2.2")
    scope = "--kernel flash_fwd --instance hdim128_bf16 --target sm90 --no-run"

    ran = check(f"--base-pin cuda=13.0.2 {scope}")

    [inspected] = ran.results("inspect")
    assert (ran.code, inspected["figures"]["compiler"][:9]) == (0, "nvcc 13.2")
    assert {kernel["state"] for kernel in inspected["figures"]["kernels"]} == {"changed"}


@pytest.mark.shipped
def test_real_ck_bump_passes_with_each_sides_own_glue_and_warns_of_its_spills(check):
    base = "--base-pin ck=2.7.4.post1 --base-pin flash-attention=2.7.4.post1"

    ran = check(f"{base} --kernel flash_ck_fwd {EMULATED}", **PACKAGES)

    assert ran.code == 0
    assert {result["code"] for result in ran.results("test")} == {"right", "refused"}
    for part in ("scratch 152 -> 528 bytes", "LDS 27,648 -> 31,744 bytes", "by clang 22"):
        assert part in ran.notes["code-warning"]["message"]


@pytest.mark.shipped
def test_new_ck_with_the_old_glue_is_a_build_break_that_says_why(check):
    old = "--base-pin ck=2.7.4.post1 --base-pin flash-attention=2.7.4.post1"
    flags = f"{old} --pin flash-attention=2.7.4.post1 --kernel flash_ck_fwd --target gfx942"
    # clang would compile for long after its error. A flag would cost base its cached library.
    hurry = {"CCC_OVERRIDE_OPTIONS": "# +-Wfatal-errors"}

    ran = check(f"{flags} --no-run", **PACKAGES, **hurry)

    assert (ran.code, ran.codes) == (1, {"build-error"})
    assert "flash-attention:csrc/flash_attn_ck/mha_fwd.cpp:22:" in ran.message
    assert "of type 'bool' with an lvalue of type 'const mask_enum'" in ran.message


@pytest.mark.shipped
@pytest.mark.parametrize(
    ("scope", "codes"),
    [
        ("--kernel ck_gemm", {"right", "refused"}),
        # The later tree has the barrier, so the race that the kernel declares is gone.
        ("--kernel ck_fmha_bwd --instance hdim128_bf16", {"right", "refused", "bug-gone"}),
    ],
)
def test_ck_kernels_run_on_a_later_tree_with_only_the_pin_changed(check, tmp_path, scope, codes):
    (tmp_path / "pins/ck.yaml").write_text(LATER_CK)
    ran = check(f"{scope} {EMULATED}", **PACKAGES)
    assert ran.code == 0
    assert {result["code"] for result in ran.results("test")} == codes


@pytest.mark.skipif(TARGETS["gfx942"].runs_here(), reason="expects a launch to find no GPU")
@pytest.mark.shipped
def test_ck_libraries_load_size_their_workspace_and_reach_the_runtime(check, cache):
    instances = "--instance hdim128_bf16 --instance fp16"
    ran = check(f"--kernel ck_fmha_bwd --kernel ck_gemm {instances} --target gfx942 --no-run")
    assert ran.code == 0
    rocm = Toolchains(Fetcher(cache, offline=True)).once(find_rocm).root

    call = [sys.executable, "-c", CALL_EACH, ran.json["out"]]
    said = harness(command=call, ROCM_PATH=str(rocm)).out.splitlines()

    dq_and_sums = 256 * 16 * (128 + 1) * 4
    assert [line.split()[:2] for line in said] == [[str(dq_and_sums), "error"], ["0", "error"]]
    assert all("no ROCm-capable device" in line for line in said)


def test_real_build_break_fails_with_its_first_error_and_its_repair_passes(check):
    if "nvcc 12" in harness("doctor").out:
        pytest.skip("this release breaks only with nvcc 13")
    scope = "--kernel flash_fwd --instance hdim128_bf16 --target sm90 --no-run"

    broken = check(f"--pin cutlass=3.5.1.0 {scope}")

    [reason] = broken.json["reasons"]
    assert (broken.code, reason["code"]) == (1, "build-error")
    assert reason["message"].endswith('error: identifier "PFN_cuTensorMapEncodeTiled" is undefined')
    assert check(f"--base-pin cutlass=3.5.1.0 {scope}").code == 0


@pytest.mark.shipped
def test_nvidias_wheels_stand_in_for_a_toolkit(check):
    wheels = {"KERNEL_HARNESS_CUDA": "wheels"}
    assert check("--instance multistage_fp16 --target sm80 --no-run", **wheels).code == 0
    assert check("--kernel cpu_gemm --instance bf16", **wheels).code == 0


@pytest.mark.gpu
@needs_sm90
def test_good_bump_passes_on_the_gpu(check):
    ran = check(f"--base-pin cutlass=3.8.0.0 --target sm90 --tier smoke {ONLY_GPU_KERNELS}")
    assert (ran.code, ran.json["reasons"]) == (0, [])
    timed = [result for result in ran.results("bench") if result["status"] == "passed"]
    assert {result["check"]["kernel"] for result in timed} == GPU_KERNELS


@pytest.mark.gpu
@needs_sm90
def test_every_instance_passes_the_pr_tier_but_for_the_known_bug(check):
    ran = check(f"--target sm90 {ONLY_GPU_KERNELS}")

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
    assert all("became byte stores" in result["detail"] for result in ran.results("bench"))
