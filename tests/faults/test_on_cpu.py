"""Every kind of fault is caught, named, made small and reproduced. Sound kernels are left alone."""

import shlex
import textwrap

import pytest

from harness.system.capacity import memory_bytes
from tests.faults.on_cpu import FAULTS, seeded_project, write_kernel
from tests.support.command import harness

KINDS = list(dict.fromkeys(fault.kind for fault in FAULTS))


@pytest.mark.parametrize("kind", KINDS)
def test_faults_are_diagnosed_and_their_commands_reproduce_them(tmp_path, kind):
    faults = [fault for fault in FAULTS if fault.kind == kind]
    tier = faults[0].tier
    if tier == "nightly" and memory_bytes() < 6 << 30:
        pytest.skip("needs 6 GiB of free memory")
    project = seeded_project(tmp_path / "project", faults)

    ran = harness(
        "-C", project.root, "check", "--json", "--fail-fast", "--workers=1", "--tier", tier
    )

    assert len(faults) >= 2
    assert ran.code == 1
    for fault in faults:
        results = ran.results("test") + ran.results("bench")
        finding = fault.finding(results, fault.name)
        assert fault.is_diagnosed(finding), (fault.name, finding)

        reason = next(r for r in ran.json["reasons"] if r["check"]["kernel"] == fault.name)
        again = harness(*shlex.split(reason["reproduce"])[1:], "--json")
        [repeated] = again.json["reasons"]
        assert (again.code, repeated["code"]) == (1, fault.code)
        assert repeated["check"]["case"] == (reason["smallest"] or reason["check"]["case"])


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


@pytest.mark.parametrize("seed", [1, 2])
def test_sound_kernels_pass_with_every_feature(tmp_path, seed):
    (tmp_path / "harness.yaml").touch()
    for name, description in SOUND.items():
        write_kernel(tmp_path, name, textwrap.dedent(description))

    ran = harness("-C", tmp_path, "check", "--json", "--seed", seed)

    assert (ran.code, ran.json["reasons"]) == (0, [])
    tests = ran.results("test")
    assert len(tests) > 1500
    assert {result["status"] for result in tests} == {"passed"}
