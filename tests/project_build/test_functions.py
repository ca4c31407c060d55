"""How a worker reports a Python function that fails."""

import ctypes

import pytest

from harness.platforms.base import KernelError
from harness.results.checks import Check
from harness.results.folder import OutputFolder
from harness.results.units import Selection
from harness.runtime.entry import PythonFunction
from harness.runtime.outcome import Outcome
from harness.runtime.protocol import Buffer, Call
from harness.test.classify import classify_case

MATRIX = Buffer("bf16", (40, 70), (70, 1), 0, 5600)
ARGUMENTS = {"x": MATRIX, "axis": -1, "scaled": MATRIX, "total": Buffer("bf16", (40,), (1,), 0, 80)}
RAISES = "def f(x):\n    raise ValueError('no luck')\n"


@pytest.fixture
def failure_of(tmp_path):
    def of(source, file="glue.py", name="f", unused=()):
        (path := tmp_path / file).write_text(source)
        memory = ctypes.create_string_buffer(MATRIX.end)
        call = Call([*ARGUMENTS.values()], (0, 0), None, [*ARGUMENTS], ["scaled", "total"], unused)
        try:
            function = PythonFunction(str(path), name, on_gpu=False)
            function.bind(call, lambda start: ctypes.addressof(memory) + start)()
            function.deliver()
        except KernelError as error:
            return Outcome(error.code, error.message)
        pytest.fail("the function ran")

    return of


@pytest.mark.parametrize(
    ("source", "code", "words"),
    [
        (
            "def f(x): return x, x",
            "error",
            "returns bfloat16 [40, 70] on cpu for total, which must be bfloat16 [40]",
        ),
        (RAISES, "error", "line 2 of the function's file: ValueError: no luck"),
        (
            "def f(y): pass",
            "load-error",
            "the function takes `y`, but can only get x, axis, scaled",
        ),
        ("", "load-error", "the `entry` file does not define `f`"),
        (
            "\n\nimport json.gone",
            "load-error",
            "line 3 of the `entry` file: ModuleNotFoundError: No module named 'json.gone'",
        ),
    ],
)
def test_failure_is_explained(failure_of, source, code, words):
    outcome = failure_of(source)
    assert outcome.code == code
    assert words in outcome.describe()


@pytest.mark.parametrize(
    ("parameters", "shown", "expected"),
    [
        ("x, **rest", "sorted(rest)", "[]"),
        ("x, axis=7", "axis", "7"),
        ("x, axis", "axis", "-1"),
    ],
)
def test_argument_that_a_case_does_not_use_is_passed_only_if_required(
    failure_of, parameters, shown, expected
):
    """So a function from before `softcap` was an argument still gets what it got then."""
    outcome = failure_of(f"def f({parameters}): raise ValueError({shown})", unused=["axis"])
    assert outcome.message.endswith(f"ValueError: {expected}")


def test_extension_from_a_newer_system_blames_nobody(failure_of):
    said = "/lib/libc.so.6: version `GLIBC_2.38' not found (required by ext.so)"
    assert failure_of(f"raise ImportError({said!r})").code == "no-worker"


def test_module_that_is_missing_is_named_with_no_line_of_ours(library, tmp_path, failure_of):
    kernel = "op: gemm\nentry: gone.inner:f\ntargets: [cpu]\ntakes: {dtype: fp32}\n"
    library.adopt(suite=None).write({"kernels/mm/kernel.yaml": kernel})
    library.run("build", "--out", out := tmp_path / "out")
    units = OutputFolder(out, Selection()).read_manifest().get_units()
    [unit] = (unit for unit in units if unit.is_kernel)
    glue = (out / unit.library_path("head")).read_text()

    outcome = failure_of(glue, name=unit.libraries["head"].call)

    assert outcome.code == "load-error"
    assert outcome.message == "ModuleNotFoundError: No module named 'gone'"


@pytest.mark.parametrize(
    ("before", "after"),
    [("@torch.inference_mode()", ""), ("import functools", "f = functools.partial(f)\n")],
)
def test_error_that_base_has_too_is_the_same_on_another_line_and_wrapped(failure_of, before, after):
    base = failure_of(f"import torch\n{RAISES}", "base.py")
    head = failure_of(f"import torch\n\n{before}\n{RAISES}{after}", "head.py")

    result = classify_case(Check("test", "k", "cpu", "i", "c"), head, base)

    assert result.status == "known"
    assert "(line 5 of the function's file: ValueError: no luck)" in result.message
