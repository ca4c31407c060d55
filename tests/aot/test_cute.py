"""FlashAttention-4, compiled ahead of time by two real releases of the CuTe DSL."""

import pytest

from tests.support.command import ROOT, harness

pytestmark = [pytest.mark.upstream, pytest.mark.shipped]


def test_real_bump_of_the_dsl_is_built_and_inspected_with_no_gpu():
    pins = "--base-pin=cutlass-dsl=4.8.1", "--pin=cutlass-dsl=4.9.0"
    scope = "--kernel=flash4_fwd", "--kernel=flash4_bwd", "--target=sm90", "--tier=smoke"

    ran = harness("-C", ROOT, "check", "--base=HEAD", *pins, *scope, "--no-run", "--json")

    assert ran.code == 0
    assert len(ran.results("inspect")) == 2
    for result in ran.results("inspect"):
        kernels = result["figures"]["kernels"]
        assert len(kernels) == {"flash4_fwd": 5, "flash4_bwd": 3}[result["check"]["kernel"]]
        assert "changed" in {kernel["state"] for kernel in kernels}
        assert all(kernel["base"] and kernel["head"] for kernel in kernels)
        assert result["figures"]["compiler"].startswith("CuTe DSL 4.9.0 (linked by nvcc")
