"""Triton kernels, compiled ahead of time by the real Triton."""

import pytest

from harness.platforms import TARGETS
from tests.support.command import ROOT, harness
from tests.support.examples import Example

pytestmark = pytest.mark.upstream

EXAMPLE = ROOT / "examples/triton-ahead-of-time"
DESCRIPTION, SOURCE = "kernels/matmul/kernel.yaml", "kernels/matmul/matmul.py"
MATMUL = (EXAMPLE / SOURCE).read_text()
TAIL_DROPPED = MATMUL.replace("range(0, k, tile)", "range(0, k - k % 8, tile)")
needs_sm90 = pytest.mark.skipif(not TARGETS["sm90"].runs_here(), reason="needs an H100 or H200")
ON_EACH_VENDOR = [
    pytest.param(["--target=gfx942", "--emulate"], id="gfx942"),
    pytest.param(["--target=sm90"], id="sm90", marks=[pytest.mark.gpu, needs_sm90]),
]

# Two launches with scratch memory between them, a constant that depends on a size, and a refusal.
SOFTMAX_OP = """\
import torch

CASES = [{"dtype": "fp32", "rows": [1, 3], "columns": [5, 100, 5000], "negate": [False, True]}]
TIMED = []


def inputs(rows, columns, negate, dtype):
    return {"x": torch.randn(rows, columns, dtype=dtype), "sign": -1.0 if negate else 1.0}


def reference(x, sign):
    return (sign * x).softmax(-1)
"""
SOFTMAX = """\
import torch
import triton
from steps import add_up, divide


def softmax(x, sign, out, WARPS):
    rows, columns = x.shape
    if columns > 4096:
        raise NotImplementedError(f'{columns} > "4096" ??/')
    sums, block = torch.zeros(rows, device=x.device), triton.next_power_of_2(columns)
    add_up[(rows, triton.cdiv(columns, 64))](x, sums, columns, sign, num_warps=WARPS)
    divide[lambda meta: (rows * meta["block"] // block,)](x, sums, out, columns, sign, block)
"""
STEPS = """\
import triton
import triton.language as tl


@triton.jit
def add_up(x, sums, columns, sign):
    at = tl.program_id(1) * 64 + tl.arange(0, 64)
    powers = tl.exp(sign * tl.load(x + tl.program_id(0) * columns + at, at < columns))
    tl.atomic_add(sums + tl.program_id(0), tl.sum(tl.where(at < columns, powers, 0)))


@triton.jit
def divide(x, sums, out, columns, sign, block: tl.constexpr):
    at, inside = tl.program_id(0) * columns + tl.arange(0, block), tl.arange(0, block) < columns
    powers = tl.exp(sign * tl.load(x + at, inside))
    tl.store(out + at, powers / tl.load(sums + tl.program_id(0)), inside)
"""


@pytest.fixture
def example(tmp_path):
    example = Example(tmp_path / "example", EXAMPLE.name)
    # As a plain requirement, Triton is only installed, and not fetched as a pin as well.
    description = (EXAMPLE / DESCRIPTION).read_text().replace("[triton]", "[triton==3.6.0]")
    example.commit({DESCRIPTION: description, "pins/triton.yaml": None})
    return example


@pytest.mark.parametrize("tier", ["smoke", pytest.param("pr", marks=pytest.mark.shipped)])
@pytest.mark.parametrize("flags", ON_EACH_VENDOR)
def test_sound_kernel_passes_and_a_seeded_fault_fails(example, flags, tier):
    ran = example.run("check", f"--tier={tier}", *flags)
    assert ran.code == 0
    assert {result["code"] for result in ran.results("test")} == {"right"}

    example.write({SOURCE: TAIL_DROPPED})
    ran = example.run("check", "--tier=smoke", *flags)
    assert (ran.code, ran.codes) == (1, {"wrong"})
    assert "fp16-m1-n1-k1" in [reason["smallest"] for reason in ran.json["reasons"]]
    assert [line for line in ran.began("trace") if "(base)" in line] == []


def test_variants_are_inspected_even_if_a_new_case_fails_on_base(example, monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")  # It must not reach the compiler.
    example.commit({SOURCE: MATMUL.replace("    grid =", "    assert k != 131072\n    grid =")})
    narrow = MATMUL.replace("@triton.jit", '@triton.jit(do_not_specialize_on_alignment=["d"])')
    description = (example.root / DESCRIPTION).read_text() + "cases: [fp16-m1-n8-k131072]"
    example.write({SOURCE: narrow, DESCRIPTION: description})

    ran = example.run("check", "--target=sm90", "--no-run")

    assert (ran.code, ran.codes) == (1, {"lost-vectorisation"})
    assert "matmul_aligned_" in ran.message


@pytest.mark.shipped
def test_slow_trace_is_confirmed_and_blocks(example):
    example.write({SOURCE: MATMUL + "\nimport time\nwhile time.process_time() < 40: pass\n"})

    ran = example.run("build", "--target=sm90")

    assert (ran.code, ran.codes) == (1, {"slow-compile"})
    assert sum("again, to confirm" in line for line in ran.began("trace")) == 2


@pytest.mark.parametrize("flags", ON_EACH_VENDOR)
def test_custom_op_with_scratch_memory_imports_its_kernels_from_a_pin(example, upstream, flags):
    description = """\
op: softmax.py
aot: glue.py:softmax
packages: [triton==3.6.0]
include: ["tiny:python"]
defines: {WARPS: 1}
targets: [sm90, gfx942]
"""
    files = {"kernel.yaml": description, "softmax.py": SOFTMAX_OP, "glue.py": SOFTMAX}
    pin = f'git: {upstream.root}\ncommit: "{upstream.commit({"python/steps.py": STEPS})}"\n'
    example.commit(
        {f"kernels/soft/{n}": text for n, text in files.items()} | {"pins/tiny.yaml": pin}
    )
    wrong = upstream.commit({"python/steps.py": STEPS.replace("powers, 0)", "powers, sign < 0)")})

    ran = example.run("check", "--kernel=soft", "--tier=smoke", f"--pin=tiny={wrong}", *flags)

    assert ran.codes == {"wrong"}
    results = {result["check"]["case"]: result for result in ran.results("test")}
    assert {case for case in results if results[case]["status"] == "passed"} == {
        f"fp32-rows{rows}-columns{columns}" for rows in (1, 3) for columns in (5, 100)
    }
    assert '> "4096" ??/' in results["fp32-rows1-columns5000"]["message"]

    again = harness("test", ran.json["out"], "--case=fp32-rows2-columns300", *flags, "--json")
    assert (again.code, "untraced" in again.codes) == (3, True)


def test_pin_that_is_installed_and_never_imported_is_unused(example):
    description = (example.root / DESCRIPTION).read_text().replace("[triton", "[six, idna, triton")
    pins = {f"pins/{n}.yaml": f"pypi: {n}\nfile: requirements.txt" for n in ("six", "idna")}
    pins["requirements.txt"] = "six==1.16.0\nidna==3.7"
    example.commit({DESCRIPTION: description, SOURCE: f"import idna\n{MATMUL}"} | pins)

    ran = example.run("build", "--target=sm90")

    assert [r["figures"].get("pins") for r in ran.results("build")][-1] == ["idna"]


MISTAKES = {
    "returns": ("def gemm(a, b, d)", "def gemm(a, b)", "must take `d`, and write the output"),
    "exits": ("    grid =", "    raise SystemExit\n    grid =", "matmul.py:20: SystemExit"),
    "divides": ("triton.cdiv(m, 64)", "(m + 63) / 64", "must have whole numbers"),
    "converts": (
        "    sums = tl.zeros",
        "    m = m.to(tl.int64)\n    sums = tl.zeros",
        "-m1-n64",
    ),
    "reads": ("    grid =", "    a.max()\n    grid =", "matmul.py:20: AttributeError: a tensor"),
    "idles": ("    grid =", "    return\n    grid =", "launches no Triton or CuTe DSL kernel"),
    "misspells": ("tile=64", "tile=64, num_wraps=4", "no parameter or option num_wraps"),
    "miscompiles": ("tl.zeros(", "tl.zeroes(", "'zeroes'\"), in `sums = "),
}


def test_mistakes_in_the_function_are_build_errors_that_name_their_cause(example):
    description = (example.root / DESCRIPTION).read_text()
    for name, (old, new, _) in MISTAKES.items():
        files = {DESCRIPTION: description, SOURCE: MATMUL.replace(old, new)}
        example.write({path.replace("matmul/", f"{name}/"): text for path, text in files.items()})

    ran = example.run("build", "--target=sm90", *(f"--kernel={name}" for name in MISTAKES))

    messages = {reason["check"]["kernel"]: reason["message"] for reason in ran.json["reasons"]}
    assert ran.codes == {"build-error"}
    assert {name: text for name, text in messages.items() if MISTAKES[name][2] not in text} == {}
    assert messages.keys() == MISTAKES.keys()
