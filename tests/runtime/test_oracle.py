"""The references and the limits, held against torch's own kernels."""

import math

import pytest
import torch
from harness.runtime.operands import lay_out, random_inputs
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import scaled_dot_product_attention

from harness.ops import OPS
from harness.runtime.oracle import Oracle

CPU = torch.device("cpu")
TAKES = {"dtype": ("fp32", "fp16", "bf16"), "head_dim": (64,), "causal": (False, True)}


def cases(name):
    return pytest.mark.parametrize("case", list(OPS[name].cases(TAKES, False)), ids=lambda c: c.id)


def set_up(name, case):
    inputs = random_inputs(OPS[name].arguments(case), case.id, CPU)
    return inputs, Oracle(OPS[name], case, inputs)


@cases("gemm")
def test_sound_gemm_passes_and_one_that_drops_a_term_fails(case):
    inputs, oracle = set_up("gemm", case)
    a, b, dtype = inputs["a"].float(), inputs["b"].float(), inputs["a"].dtype
    term_by_term = sum(torch.outer(column, row) for column, row in zip(a.T, b, strict=True))
    assert oracle.compare({"d": term_by_term.to(dtype)})[0].wrong == 0
    assert oracle.compare({"d": (a[:, 1:] @ b[1:]).to(dtype)})[0].wrong > 0


@cases("attention")
def test_attention_reference_agrees_with_torchs_own(case):
    inputs, _ = set_up("attention", case)
    doubles = {name: tensor.double() for name, tensor in inputs.items()}
    q, k, v = (doubles[name].transpose(1, 2) for name in "qkv")
    mask = causal_lower_right(q.shape[2], k.shape[2]) if case.params["causal"] else None
    expected = scaled_dot_product_attention(q, k, v, mask).transpose(1, 2)
    torch.testing.assert_close(OPS["attention"].reference(case, doubles)["out"], expected)


def test_unwritten_element_is_found_and_placed():
    case = next(OPS["gemm"].cases(TAKES, False))
    inputs, oracle = set_up("gemm", case)
    tensors = lay_out(OPS["gemm"].arguments(case), inputs, CPU)
    tensors["d"][:, :-1] = (tensors["a"] @ tensors["b"])[:, :-1]

    [deviation] = oracle.compare(tensors)

    assert (deviation.wrong, deviation.not_finite, deviation.first_wrong) == (1, 1, (0, 63))
    assert math.isfinite(deviation.error)
