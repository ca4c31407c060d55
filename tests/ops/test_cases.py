"""Ids, and the cases of each tier."""

import functools
import hashlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.change.project_units import units_of
from harness.config.project import read_project
from harness.ops import OPS
from harness.ops.takes import named
from harness.runtime.layout import GUARD_BYTES, lay_out
from tests.support.command import ROOT

UNITS = [unit for unit in units_of(read_project(ROOT)) if unit.target != "sm80"]
each_unit = pytest.mark.parametrize("unit", UNITS, ids=lambda unit: unit.label)


def unit_named(label):
    return next(unit for unit in UNITS if unit.label == label)


@functools.cache
def nightly_cases(label):
    return unit_named(label).cases("nightly")


@each_unit
def test_an_id_rebuilds_its_case(unit):
    for case in unit.cases("nightly", seed=3)[::7]:
        assert unit.cases_named(case.id) == [case]


@each_unit
def test_each_tier_holds_the_one_before_and_uses_every_feature(unit):
    smoke, pr = (set(unit.cases(tier)) for tier in ("smoke", "pr"))
    assert smoke < pr < set(nightly_cases(unit.label))
    assert set().union(*(case.needs() for case in smoke)) == set(unit.takes["features"])


def test_cases_are_the_same_on_every_machine_and_differ_by_seed():
    unit = unit_named("flash_bwd sm90 hdim64_bf16_window")
    ids = [[case.id for case in unit.cases("pr", seed)] for seed in (0, 1)]
    assert hashlib.sha256(" ".join(ids[0]).encode()).hexdigest()[:12] == "986bbcb2ab71"
    # The first release's cases still come first, in their order.
    timed = len(unit.timed_cases())
    added = next(
        n for n, text in enumerate(ids[0]) if text.endswith("q1-k1-window-left0-right7-x3")
    )
    released = ids[0][:added] + ids[0][-timed:]
    assert hashlib.sha256(" ".join(released).encode()).hexdigest()[:12] == "fbb7d8666ca0"
    assert set(ids[0]) & set(ids[1]) == {case.id for case in unit.timed_cases()}


def test_sizes_gather_at_the_edges_of_the_kernels_tiles():
    cases = unit_named("cutlass_gemm sm90 split_k_fp16").cases("pr")
    depths = {tiles * 64 + extra for tiles in range(1, 7) for extra in (-8, 0, 8)}
    assert {(k, split) for k in depths for split in (1, 2, 3)} <= {(c.k, c.split_k) for c in cases}
    assert {1, 127, 128, 129, 255, 256, 257} <= {case.m[0] for case in cases}
    assert 0 < sum(case.k % 8 != 0 for case in cases) < len(cases) / 20


def test_kernel_that_takes_no_feature_gets_packed_operands_and_no_empty_row():
    unit = unit_named("flash_fwd sm90 hdim64_fp16_causal")
    plain = type(unit)("k", "sm90", "i", unit.op, unit.takes | {"features": ()})
    for case in plain.cases("nightly"):
        assert case.queries <= case.keys
        for buffer in lay_out(case).buffers.values():
            assert buffer.start % 512 == 0
            assert buffer.strides[-2:] == (buffer.shape[-1], 1)


@each_unit
def test_buffers_keep_their_distance_and_far_ones_pass_32_bits(unit):
    cases = nightly_cases(unit.label)
    for case in cases[::20] + [case for case in cases if case.far]:
        buffers = lay_out(case).buffers
        spans = sorted((buffer.start, buffer.end) for buffer in buffers.values())
        assert all(b[0] - a[1] >= GUARD_BYTES for a, b in zip(spans, spans[1:], strict=False))  # noqa: RUF007
        if far := buffers.get(case.far):
            assert (
                sum((n - 1) * step for n, step in zip(far.shape, far.strides, strict=True)) > 2**31
            )


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("fp32-m1-n1", "lacks `k`"),
        ("fp32-m1-n0-k1", ">= 1"),
        ("fp32-m0-n1-k1", "m must be 1 or more"),
        ("fp32-m1-m2-n1-k1", "m is given twice"),
        ("fp32-m1_2-n1-k1", "only a grouped GEMM"),
        ("fp32-m1-n1-k1-causal", "'causal' means nothing"),
        ("fp32-m1-n1-k1-far_a", "no operand 'a' with three rows"),
    ],
)
def test_text_that_is_no_case_says_why(text, problem):
    with pytest.raises(ValueError, match=problem):
        named(OPS["gemm"], {"dtype": ("fp32",)}, text)


@given(st.floats(-1e6, 1e6).filter(bool))
def test_any_factor_survives_its_id(beta):
    case = OPS["gemm"](dtype="fp32", m=(1,), n=1, k=1, beta=beta)
    assert named(OPS["gemm"], {"dtype": ("fp32",), "features": ("alpha_beta",)}, case.id) == [case]


@pytest.mark.parametrize(
    ("op", "text", "flops", "elements_read"),
    [
        ("gemm", "b2-m3-n5-k7", 2 * 2 * 3 * 5 * 7, 2 * (3 * 7 + 7 * 5)),
        ("gemm", "m4-n5-k8-sparse", 2 * 4 * 5 * 8, 4 * 4 + 8 * 5),
        ("gemm", "m0_3-n5-k7-grouped", 2 * 3 * 5 * 7, 3 * 7 + 7 * 5 + 3),
        ("attention", "d8-b2-h3-q4-k6-gqa2", 4 * 24 * 2 * 6 * 8, 2 * 8 * (4 * 6 + 2 * 6 * 3)),
        ("attention", "d8-q3-k5-causal", 4 * (3 + 4 + 5) * 8, 8 * (3 + 2 * 5)),
        ("attention", "d8-q5-k2-causal", 4 * (1 + 2) * 8, 8 * (5 + 2 * 2)),
        ("attention", "d8-q1-k100-window-left9", 4 * 10 * 8, 8 * (1 + 2 * 10)),
        ("attention_backward", "d8-q4-k6", 10 * 24 * 8, 8 * (3 * 4 + 2 * 6) + 4),
    ],
)
def test_flops_and_bytes_count_only_what_the_result_depends_on(op, text, flops, elements_read):
    [case] = named(OPS[op], {"dtype": ("fp32",), "head_dim": (8,)}, f"fp32-{text}")
    assert (case.flops, case.bytes_read) == (flops, 4 * elements_read)
