"""Every kind of fault is caught, named, made small and reproduced. Sound kernels are left alone."""

import shlex
import textwrap
from collections import Counter
from pathlib import Path

import pytest

from harness.gate.conclude import Rerun
from harness.pipeline.run import RunOptions
from harness.pipeline.selection import Scope
from harness.pipeline.steps.test import run_tests
from harness.results.folder import OutputFolder
from harness.results.units import Selection, Work
from harness.system.capacity import memory_bytes
from tests.faults.on_cpu import FAULTS, seeded_project, write_kernel
from tests.support.command import harness

# Each command imports torch, so the other faults' smallest cases are run again in one process.
RUN_AS_PRINTED = "k_tail_dropped", *(fault.name for fault in FAULTS if fault.code == "slower")


def test_each_kind_has_several_faults():
    assert min(Counter(fault.kind for fault in FAULTS).values()) >= 2


@pytest.mark.parametrize(
    "tier", ["smoke", *(pytest.param(t, marks=pytest.mark.shipped) for t in ("pr", "nightly"))]
)
def test_faults_are_diagnosed_and_their_smallest_cases_fail_again(tmp_path, monkeypatch, tier):
    if tier == "nightly" and memory_bytes() < 6 << 30:
        pytest.skip("needs 6 GiB of free memory")
    monkeypatch.setenv("THP_MEM_ALLOC_ENABLE", "1")  # torch fills gigabytes sooner on huge pages.
    faults = [fault for fault in FAULTS if fault.tier == tier]
    project = seeded_project(tmp_path / "project", faults)

    ran = harness(
        "-C", project.root, "check", "--json", "--fail-fast", "--workers=1", "--tier", tier
    )

    assert ran.code == 1
    results = ran.results("test") + ran.results("bench")
    findings = {fault: fault.finding(results, fault.name) for fault in faults}
    assert {f.name: found for f, found in findings.items() if not f.is_diagnosed(found)} == {}

    check = ["kernel-harness", "-C", str(project.root), "check"]
    check += ["--base", project.git("rev-parse", "--short=12", "HEAD")]
    check += [] if tier == "pr" else ["--tier", tier]
    cases, again = {}, {}
    for name in (fault.name for fault in faults):
        reason = next(r for r in ran.json["reasons"] if r["check"]["kernel"] == name)
        cases[name] = reason["smallest"] or reason["check"]["case"]
        command = shlex.split(reason["reproduce"])
        scope = f"--kernel {name} --target cpu --instance default --case {cases[name]}"
        assert command == check + scope.split()
        if name in RUN_AS_PRINTED:
            again[name] = run_as_printed(command)
    again |= run_together(ran.json["out"], {n: case for n, case in cases.items() if n not in again})
    assert again == {fault.name: ("failed", fault.code, cases[fault.name]) for fault in faults}


def run_as_printed(command):
    ran = harness(*command[1:], "--json")
    [reason] = ran.json["reasons"]
    return "failed" if ran.code == 1 else ran.code, reason["code"], reason["check"]["case"]


def run_together(out, cases):
    """Each kernel on its own case. With --case, every kernel would get the cases of all."""
    folder = OutputFolder(Path(out), Selection())
    manifest = folder.read_manifest()
    work = [
        Work(unit, [case.id for case in Scope(cases=[cases[unit.kernel]]).cases_of(unit)])
        for unit in manifest.get_units()
        if unit.kernel in cases
    ]
    results = run_tests(
        work, folder, manifest.limits, RunOptions(["test"], Rerun([]), workers=1, shrinks=False)
    )
    assert len(results) == len(cases)
    return {r.check.kernel: (r.status, r.code, r.check.case) for r in results}


SOUND = {
    "gemm": """
        op: gemm
        sources: gemm.cpp
        bitwise: d
        takes: {features: [alpha_beta, batch, split_k, empty, strides]}
        instances:
          plain: {takes: {dtype: [fp32, tf32, bf16], layout: [rcr, crc], sparse: [false, true]}}
          fp8: {takes: {dtype: e4m3, dtype_b: e5m2, grouped: [false, true], epilogue: bias_relu}}
    """,
    "scaled": """
        op: gemm
        sources: scaled_gemm.cpp
        takes: {features: [alpha_beta, batch, empty, strides]}
        instances:
          fp8: {takes: {dtype: e4m3, scaling: [tensor, row, block, mx], grouped: [false, true]}}
          fp4: {takes: {dtype: e2m1, dtype_d: [fp32, e4m3, e5m2], scaling: [mx, nv]}}
    """,
    "serving": """
        op: attention
        sources: serving.cpp
        takes:
          {head_dim: 24, causal: [false, true],
           features: [split_kv, softcap, alibi, sinks, gqa, varlen, empty, strides]}
        instances:
          paged: {takes: {dtype: fp32, head_dim_v: 8, page_size: [1, 48]}}
          fp8: {takes: {dtype: bf16, dtype_kv: e4m3, window: true, page_size: [0, 16]}}
    """,
    **{
        op: f"""
        op: {op}
        sources: attention.cpp
        takes:
          {{dtype: [fp32, bf16], head_dim: 24, causal: [false, true], window: [false, true],
           features: [gqa, varlen, empty, strides]}}
        """
        for op in ("attention", "attention_backward")
    },
}


@pytest.mark.parametrize("seed", [1, pytest.param(2, marks=pytest.mark.shipped)])
def test_sound_kernels_pass_with_every_feature(tmp_path, seed):
    (tmp_path / "harness.yaml").touch()
    for name, description in SOUND.items():
        write_kernel(tmp_path, name, textwrap.dedent(description))

    ran = harness("-C", tmp_path, "check", "--json", f"--seed={seed}")

    assert (ran.code, ran.json["reasons"]) == (0, [])
    tests = ran.results("test")
    assert len(tests) > 1500
    others = [result["check"] for result in tests if result["status"] != "passed"]
    # It drops a split whose scores are NaN, as it does an empty split.
    assert all(each["kernel"] == "serving" and "nonfinite" in each["case"] for each in others)
