"""The C++ of a symbol computes what Python does, and its guards hold only on its path."""

import math
import random
import subprocess

import pytest

from harness.build.aot.request import GlueError
from harness.build.aot.symbols import Symbol, Trace, code_of
from tests.support.command import ROOT

FUNCTIONS = [
    lambda a, b: (a // b, a % b, -a // 7, 100 % b),
    lambda a, b: (a / b, a // 2.5, a % 2.5, math.ceil(a / b), math.floor(a / b)),
    lambda a, b: (abs(a) ** 2, abs(b) ** -0.5, 2 ** (b % 5)),
    lambda a, b: (a & -16, a | b, 5 ^ a, abs(a) << 3, a >> 2, 3 - a * b),
    lambda a, b: (a < b, a >= 0, 3 > a, a == b, a != 4, (a > 0) + (b > 0)),  # noqa: SIM300
    lambda a, b: (a // 0.1, ~a, *divmod(a, b), a.bit_length(), round(a / 2), math.trunc(a / b)),
    lambda a, b: (min(a, b), max(a, 0), a if b % 2 else -a, sum(range(b % 3))),
]
PAIRS = [(a, b) for a in random.Random(0).sample(range(-60, 60), 8) for b in (-7, -2, 1, 4, 9)]
STAND_IN = """\
using cudaStream_t = void *;
using cudaError_t = int;
const char *cudaGetErrorString(int);
int cudaMemsetAsync(void *, int, long, void *);
"""


def test_each_trace_gives_pythons_values_wherever_its_guards_hold(tmp_path):
    lines, expected = [], []
    for function in FUNCTIONS:
        trace = Trace(specialises=False)
        results = function(Symbol(trace, "a", 12), Symbol(trace, "b", 4))
        prints = "".join(f'printf(" %.12g", double({code_of(each)}));' for each in results)
        lines.append(f'if ({" && ".join(trace.guards) or "true"}) {{ {prints} }} puts("");')
    for a, b in PAIRS:
        expected += [function(a, b) for function in FUNCTIONS]
    pairs = ", ".join(f"{{{a}, {b}}}" for a, b in PAIRS)
    loop = f"int64_t pairs[][2] = {{{pairs}}}; for (auto [a, b] : pairs) {{ {' '.join(lines)} }}"
    (tmp_path / "cuda_runtime.h").write_text(STAND_IN)
    (tmp_path / "main.cpp").write_text(f'#include "aot/launch.h"\nint main() {{ {loop} }}')
    flags = "-std=c++17", "-I.", f"-I{ROOT}/harness/include"
    subprocess.run(["g++", *flags, "main.cpp"], cwd=tmp_path, check=True)

    printed = subprocess.check_output(tmp_path / "a.out", text=True).splitlines()

    taken = [(line, values) for line, values in zip(printed, expected, strict=True) if line]
    assert 6 * len(PAIRS) < len(taken) < 7 * len(PAIRS)  # Only the last function branches.
    for line, values in taken:
        assert list(map(float, line.split())) == pytest.approx(list(map(float, values)))


def test_symbol_is_no_key():
    with pytest.raises(GlueError, match="call int"):
        {}[Symbol(Trace(specialises=False), "a", 1)]


def test_symbol_as_text_has_its_value_and_ties_the_trace_to_it():
    size = Symbol(trace := Trace(specialises=False), "k", 4096)
    assert (isinstance(size, int), isinstance(size / 2, float), trace.guards) == (True, True, {})
    assert (f"K={size}", str((size,))) == ("K=4096", "(4096,)")
    assert list(trace.guards) == ["k == int64_t(4096)"]


def test_number_beyond_64_bits_is_refused():
    with pytest.raises(GlueError, match="64 bits"):
        Symbol(Trace(specialises=False), "n", 16) << 60
