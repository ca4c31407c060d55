"""The references and the limits, held against torch's own kernels."""

import itertools
import math

import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention

from harness.ops import OPS, softmax
from harness.ops.softmax import exactly
from harness.ops.takes import named
from harness.ops.tiers import Testing, generate
from harness.runtime.damage import region, sketch
from harness.runtime.discrete import ExpectedSteps
from harness.runtime.inputs import make_inputs
from harness.runtime.oracle import Oracle

CPU = torch.device("cpu")
DTYPES = {"dtype": ("fp32", "fp16", "bf16")}
MASKS = {"dtype": ("fp32",), "head_dim": (8,), "causal": (False, True), "window": (False, True)}


def smoke(name, takes):
    takes = takes | {"features": OPS[name].features}
    cases = generate(OPS[name], takes, Testing(), "smoke", 0, "cpu")
    cases = [case for case in cases if "k32771" not in case.id]  # There, one term is too little.
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.id)


def set_up(text, op="gemm", **takes):
    [case] = named(OPS[op], {"features": OPS[op].features, **takes}, text)
    inputs = make_inputs(case, CPU)
    return case, inputs, Oracle(case, inputs, {})


@smoke("gemm", DTYPES)
def test_sound_gemm_passes_and_one_that_drops_a_term_fails(case):
    inputs = make_inputs(case, CPU)
    oracle = Oracle(case, inputs, {})

    def term_by_term(terms):
        a, b = inputs["a"].float(), inputs["b"].float()
        product = sum(a[..., p, None] * b[..., None, p, :] for p in range(terms))
        return (case.alpha * product + case.beta * inputs.get("c", a.new_zeros(())).float()).to(
            inputs["a"].dtype
        )

    assert oracle.compare({"d": term_by_term(case.k)})[0].wrong == 0
    assert oracle.compare({"d": term_by_term(case.k - 1)})[0].wrong > 0


def torchs_attention(case, q, k, v):
    """One sequence at a time, with a mask that is spelt out element by element."""
    pieces = []
    for queries, keys, values in zip(
        q.split(case.queries, 1), k.split(case.keys, 1), v.split(case.keys, 1), strict=True
    ):
        rows, columns = queries.shape[1], keys.shape[1]
        left = math.inf if case.left is None else case.left
        right = 0 if case.causal else math.inf if case.right is None else case.right
        pairs = itertools.product(range(rows), range(columns))
        seen = [-left <= j - (i + columns - rows) <= right for i, j in pairs]
        mask = torch.tensor(seen, dtype=torch.bool).view(rows, columns)
        heads_first = (tensor.transpose(1, 2) for tensor in (queries, keys, values))
        out = scaled_dot_product_attention(*heads_first, mask, scale=case.scale, enable_gqa=True)
        pieces.append(out.transpose(1, 2))
    return torch.cat(pieces, 1)


@smoke("attention_backward", MASKS)
@pytest.mark.parametrize("scores_at_once", [softmax.MAX_SCORES, 1])
def test_attention_references_agree_with_torch_and_autograd(case, scores_at_once, monkeypatch):
    monkeypatch.setattr(softmax, "MAX_SCORES", scores_at_once)
    doubles = {name: tensor.double() for name, tensor in make_inputs(case, CPU).items()}
    leaves = [doubles[name].clone().requires_grad_() for name in "qkv"]

    out = torchs_attention(case, *leaves)
    gradients = torch.autograd.grad(out, leaves, doubles["dout"])

    torch.testing.assert_close(case.forward(doubles, exactly)["out"], out)
    torch.testing.assert_close(tuple(case.reference(doubles, exactly).values()), gradients)


def test_pages_are_shuffled_and_all_that_holds_no_key_is_poisoned():
    takes = {"dtype": ("fp32",), "head_dim": (4,), "page_size": (8,)}
    case, inputs, _ = set_up("fp32-d4-b1-h1-q1_1_1-k43_0_8-page8", "attention", **takes)
    table, k = inputs["block_table"].tolist(), inputs["k"]
    used = [*table[0], table[2][0]]

    assert len(set(used)) == 7
    assert sorted(table[0]) not in (table[0], table[0][::-1])
    assert all(k[page].isnan().all() == (page not in used) for page in range(len(k)))
    assert {*table[1], *table[2][1:]}.isdisjoint(used)
    assert (k[table[0][-1], 3:] == 256).all()
    assert (case.bytes_read - 4 * (3 * 4 + 18 + 3)) == 4 * 2 * 4 * (43 + 8)


def test_unwritten_elements_are_counted_and_placed():
    _, inputs, oracle = set_up("fp32-m5-n64-k8", dtype=("fp32",))
    d = inputs["a"] @ inputs["b"]
    d.view(torch.int32)[2:4, 63] = -1

    [deviation] = oracle.compare({"d": d})

    assert (deviation.wrong, deviation.unwritten, deviation.first_wrong) == (2, 2, (2, 63))
    assert deviation.region == "[2:4, 63]"
    assert (deviation.shape, [row[-2:] for row in deviation.map]) == (
        (5, 64),
        ["..", "..", ".#", ".#", ".."],
    )
    assert deviation.error < deviation.limit


def test_late_row_under_a_causal_mask_is_held_to_its_own_size():
    """Its damage is smaller than one rounding of the first row."""
    takes = {"dtype": ("bf16",), "head_dim": (64,), "causal": (True,)}
    case, inputs, oracle = set_up("bf16-d64-b1-h1-q1024-k1024-causal", "attention", **takes)
    exact = case.reference({name: tensor.double() for name, tensor in inputs.items()}, exactly)
    outputs = {"out": exact["out"].bfloat16(), "lse": exact["lse"].float()}
    assert not any(deviation.wrong for deviation in oracle.compare(outputs))

    outputs["out"] = outputs["out"].clone()
    outputs["out"][0, 1000] += float(exact["out"].abs().max()) * 2**-8

    assert oracle.compare(outputs)[0].region == "[0, 1000, 0, :]"


@pytest.mark.parametrize(("lse", "wrong"), [(math.inf, 0), (-math.inf, 0), (0, 1), (math.nan, 1)])
def test_row_that_sees_no_key_has_an_infinite_lse(lse, wrong):
    takes = {"dtype": ("fp32",), "head_dim": (8,), "causal": (True,)}
    case, inputs, oracle = set_up("fp32-d8-b1-h1-q3-k2-causal", "attention", **takes)
    outputs = case.reference(inputs, exactly)
    outputs["lse"][0, 0, 0] = lse
    assert [deviation.wrong for deviation in oracle.compare(outputs)] == [0, wrong]


def test_whole_numbers_must_come_out_exact():
    _, inputs, oracle = set_up("fp32-m8-n8-k512-whole", dtype=("fp32",))
    d = inputs["a"] @ inputs["b"]
    assert oracle.compare({"d": d})[0].wrong == 0
    assert oracle.compare({"d": d.nextafter(d + 1)})[0].wrong >= (d != 0).sum()


def test_result_that_its_type_cannot_hold_is_no_reference():
    with pytest.raises(ValueError, match="which fp16 cannot hold"):
        set_up("fp16-m4-n4-k64-alpha100000", dtype=("fp16",))


@pytest.mark.parametrize(("dtype", "run"), [("bf16", 4), ("e4m3", 4), ("tf32", 2)])
def test_sparse_inputs_keep_half_of_each_run(dtype, run):
    _, inputs, _ = set_up(f"{dtype}-m9-n4-k64-sparse", dtype=(dtype,), sparse=(True,))
    a = inputs["a"].float()
    assert ((a.view(9, -1, run) != 0).sum(-1) == run // 2).all()
    assert (a.signbit() & (a == 0)).any()


@pytest.mark.parametrize(
    ("rows", "columns", "text"),
    [
        (slice(16, 32), slice(None), "[16:32, :]"),
        (slice(None), slice(7, None, 8), "[:, 7::8]"),
        ([0, 1, 9], 3, "[0:2 and 9, 3]"),
        ([0, 2, 5, 9, 30], 3, "[some of 0:31, 3]"),
    ],
)
def test_region_reads_as_slices(rows, columns, text):
    mask = torch.zeros(40, 64, dtype=torch.bool)
    mask[rows, columns] = True
    assert region(mask) == text


on_each_device = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
)


@on_each_device
def test_fp8_element_at_a_power_of_two_may_be_one_step_higher(device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs an NVIDIA GPU")
    case = OPS["gemm"](dtype="e4m3", dtype_d="e4m3", m=(64,), n=64, k=8)
    exact = torch.full((64, 64), 3.0, dtype=torch.float64, device=device)
    exact[0, :8] = torch.tensor([2.0**power for power in range(8)])
    expected = ExpectedSteps(case, "d", exact, exact, exact.new_zeros(64), 2)

    for factor, wrong in ((9 / 8, 0), (10 / 8, 8)):
        output = exact.where(exact == 3, exact * factor).to(torch.float8_e4m3fn)
        assert expected.compare(output).wrong == wrong


@on_each_device
def test_sketch_loses_no_element_of_a_large_mask(device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs an NVIDIA GPU")
    mask = torch.zeros(4, 800, 333, dtype=torch.bool, device=device)
    mask[0, 0, 0] = mask[2, :100] = mask[3, -1, -1] = True
    blank = "." * 32
    assert sketch(mask) == (
        "#" + blank[1:],
        *[blank] * 15,
        "#" * 32,
        *[blank] * 14,
        blank[1:] + "#",
    )


@pytest.mark.parametrize(
    "data", ["normal", "x3", "small", "positive", "outliers", "steep", "opposed"]
)
@pytest.mark.parametrize("op", ["attention", "attention_backward"])
def test_no_kind_of_data_lets_half_the_answer_pass(op, data):
    takes = {"dtype": ("bf16",), "head_dim": (128,)}
    case, inputs, oracle = set_up(f"bf16-d128-b1-h2-q70-k150-{data}", op, **takes)
    exact = case.reference({name: tensor.double() for name, tensor in inputs.items()}, exactly)
    assert all(d.wrong for d in oracle.compare({n: (t / 2).float() for n, t in exact.items()}))


def fused_gradients(case, inputs):
    """As flash-attention computes them: from out and lse, with p and ds rounded."""
    q, k, v, out, dout = (
        inputs[name].float().transpose(1, 2) for name in ("q", "k", "v", "out", "dout")
    )
    p = (q @ k.mT * case.softmax_scale - inputs["lse"][..., None]).exp()
    ds = (p * (dout @ v.mT - (dout * out).sum(-1, keepdim=True))).bfloat16().float()
    gradients = {
        "dq": ds @ k * case.softmax_scale,
        "dk": ds.mT @ q * case.softmax_scale,
        "dv": p.bfloat16().float().mT @ dout,
    }
    return {name: value.transpose(1, 2).bfloat16() for name, value in gradients.items()}


def test_roundings_of_out_that_all_queries_share_are_allowed_for():
    """With these inputs they add up, to nearly all of a limit that takes them for independent."""
    takes = {"dtype": ("bf16",), "head_dim": (96,)}
    text = "bf16-d96-b1-h1-q2056-k2049-positive-seed21"
    case, inputs, oracle = set_up(text, "attention_backward", **takes)
    assert max(each.margin for each in oracle.compare(fused_gradients(case, inputs))) < 0.5
