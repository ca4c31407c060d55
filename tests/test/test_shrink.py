import pytest

from harness.ops import OPS
from harness.ops.takes import named
from harness.test.shrink import shrink

GEMM = "fp16-b3-m1000-n776-k712-alpha0.5-split7-pad32-x3-repeat25"
ATTENTION = "fp16-d64-b1-h5-q300_0_77-k90_513_640-gqa4-varlen-steep"


def smallest(op, text, fails, has_time=lambda: True):
    takes = {"dtype": ("fp16",), "head_dim": (64,), "features": OPS[op].features}
    [case] = named(OPS[op], takes, text)
    tile = dict.fromkeys(case.tiled, 128)
    return shrink(case, tile, {"n": 8, "k": 8}, fails, has_time).id


@pytest.mark.parametrize(
    ("fails", "expected"),
    [
        (lambda _: True, "fp16-m1-n8-k8"),
        (lambda case: case.m[0] > 256 and case.m[0] % 128, "fp16-m257-n8-k8"),
        (lambda case: case.split_k > 2 and case.k > 384, "fp16-m1-n8-k392-split3"),
        (lambda case: case.data == "x3" and case.batch > 1, "fp16-b2-m1-n8-k8-x3"),
    ],
)
def test_only_what_the_fault_needs_is_left(fails, expected):
    assert smallest("gemm", GEMM, fails) == expected


def test_sequences_are_dropped_in_pairs():
    def fails(case):
        return any(not q and k > 128 for q, k in zip(case.queries, case.keys, strict=True))

    assert smallest("attention", ATTENTION, fails) == "fp16-d64-b1-h1-q0_1-k129_1-varlen"


def test_it_stops_when_time_is_up():
    assert smallest("gemm", GEMM, lambda _: True, lambda: False) == GEMM
