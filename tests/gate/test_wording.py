"""When another tool's failure is the one that base has."""

import random

import pytest

from harness.gate.junit_file import Fault
from harness.gate.wording import fails_alike
from tests.support.junit import FAIL, PASS, gate, suite

TORCH = """AssertionError: Tensor-likes are not close!

Mismatched elements: {} / 4096 ({}%)
Greatest absolute difference: {} at index ({}) (up to 1e-05 allowed)
Greatest relative difference: {} at index (1, 2) (up to 0.001 allowed)"""
GTEST = "/w/{}/test/gemm.cc:{}\nThe difference between got and want is {}, which exceeds 0.001"


def fault(message, detail="", tool="pytest"):
    return Fault("failure ", message, detail, tool=tool)


@pytest.mark.parametrize(
    ("base", "head", "is_known"),
    [
        (TORCH.format(3, 0.1, 0.002, "0, 1", 0.4), TORCH.format(4, 0.1, 0.003, "9, 63", "inf"), 1),
        (TORCH.format(900, 22.0, 5.0, "0, 1", 9), TORCH.format(1, 0.0, 0.002, "0, 1", 0.4), 1),
        (TORCH.format(3, 0.1, 0.002, "0, 1", 0.4), TORCH.format(900, 22.0, 0.002, "0, 1", 0.4), 0),
        (TORCH.format(3, 0.1, 0.002, "0, 1", 0.4), TORCH.format(3, 0.1, 7.5, "0, 1", 0.4), 0),
        (TORCH.format(3, 0.1, 0.002, "0, 1", 0.4), TORCH.format(3, 0.1, "nan", "0, 1", "nan"), 0),
        ("assert 0.0039 <= (2 * 0.0009)", "assert 0.0041 <= (2 * 0.0009)", 1),
        ("assert 0.0039 <= (2 * 0.0009)", "assert 1.5 <= (2 * 0.0009)", 0),
        ("assert tensor(0.02) < 0.01", "assert tensor(0.011) < 0.01", 1),
        ("assert tensor(2., device='cuda:0') < 1", "assert tensor(90., device='cuda:0') < 1", 0),
        ("assert 1.002 == 1.0 ± 1.0e-03", "assert 1.003 == 1.0 ± 1.0e-03", 1),
        ("assert 1.002 == 1.0 ± 1.0e-03", "assert 0.0 == 1.0 ± 1.0e-03", 0),
        ("assert 0.98 > 0.99", "assert 0.6 > 0.99", 0),
        ("cosine 0.98 is too low", "cosine 0.1 is too low", 0),
        ("3 of 1000 values differ", "1 of 1000 values differ", 1),
        ("3 of 1000 values differ", "1000 of 1000 values differ", 0),
        ("assert [1.0, 2.0] == [1.0, 3.0]", "assert [nan, nan] == [1.0, 3.0]", 0),
        ("RuntimeError: CUDA error: misaligned address", "RuntimeError: CUDA error: timeout", 0),
        ("it ended with exit code 2", "it ended with exit code 3", 0),
        ("returned non-zero exit status 1.", "died with <Signals.SIGSEGV: 11>.", 0),
        (
            "<A at 0x7f0012345678> after 1.2 s, pid 17",
            "<A at 0x55aa00000010> after 9 s, pid 912",
            1,
        ),
        ("no file /tmp/pytest-1/a/x.bin", "no file /tmp/pytest-27/b/x.bin", 1),
        (GTEST.format("base", 12, 0.002), GTEST.format("head", 40, 0.0021), 1),
        (GTEST.format("base", 12, 0.002), GTEST.format("base", 12, 3), 0),
    ],
)
def test_messages(base, head, is_known):
    assert fails_alike(fault(head), fault(base)) == is_known


def test_unseeded_tensors_in_a_message_do_not_make_a_failure_new():
    def message(dice):
        values = ", ".join(f"{dice.uniform(1, 2):.4f}" for _ in range(12))
        shown = f"{values[:40]}...{values[-dice.randrange(20, 40) :]}"
        return fault(f"assert False\n +  where False = allclose(tensor([{shown}]), ones)")

    dice = random.Random(0)
    assert all(fails_alike(message(dice), message(dice)) for _ in range(50))


def test_detail_counts_where_the_message_is_not_whole():
    first, second = (fault("assert False", f"def test():\n>   assert {x}\nE  no") for x in "ab")
    edited = fault("assert False", "# New.\ndef test():\n>   assert a\nE  no")
    assert (fails_alike(second, first), fails_alike(edited, first)) == (False, True)
    near, far = (fault("x == y", f"with expansion: {n} == 1", tool="") for n in (1.1, 500))
    assert not fails_alike(far, near)


def ctest(message, output=""):
    inside = f'<failure message="{message}"/><system-out>{output}</system-out>'
    case = f'<testcase name="b" classname="b" status="fail">{inside}</testcase>'
    return suite(a=PASS).replace("</testsuite>", f"{case}</testsuite>")


@pytest.mark.parametrize(
    ("base", "head", "code"),
    [
        (ctest("Failed", "max error 0.01 (3 ms)"), ctest("Failed", "max error 0.012 (9 ms)"), 0),
        (ctest("Failed", "max error 0.01"), ctest("Failed", "max error 8"), 1),
        (ctest("Failed"), ctest("SEGFAULT"), 1),
        (ctest(""), ctest(""), 3),
    ],
)
def test_ctest(tmp_path, base, head, code):
    assert gate(tmp_path, head, base).code == code


def many(number, inside, prefix="t"):
    return {f"{prefix}{n}": inside for n in range(number)}


def test_most_tests_failing_on_both_sides_proves_nothing_unless_they_are_waived(tmp_path):
    most, few = (suite(many(n, FAIL) | many(5, PASS, "p")) for n in (6, 5))
    assert gate(tmp_path, few, few).code == 0
    assert gate(tmp_path, most, most).codes == {"mostly-known"}
    (tmp_path / "w.yaml").write_text("waivers: {test: '*::t?', reason: r, expires: 2999-01-01}")
    assert gate(tmp_path, most, most, "--waivers", tmp_path / "w.yaml").code == 0


def test_one_runners_report_is_not_outweighed_by_anothers(tmp_path):
    files = {"cpu.xml": suite(many(50, PASS, "p")), "gpu.xml": suite(many(12, FAIL))}
    assert gate(tmp_path, files, files).codes == {"mostly-known"}


@pytest.mark.parametrize(
    ("message", "on_base", "code"),
    [
        ("RuntimeError: No HIP GPUs are available", True, 3),
        ("HTTPError: 503 Server Error", False, 3),
        ("HTTPError: 503 Server Error", True, 0),
        ("HTTPError: 404 Client Error", False, 1),
    ],
)
def test_machines_failure_is_neither_known_nor_blamed(tmp_path, message, on_base, code):
    head = suite(many(5, PASS), b=f'<failure message="{message}"/>')
    assert gate(tmp_path, head, head if on_base else suite(many(5, PASS), b=PASS)).code == code


@pytest.mark.parametrize("tag", ["rerun", "rerunFailure", "flakyError"])
def test_failed_attempt_is_shown_as_flaky(tmp_path, tag):
    ran = gate(tmp_path, suite(a=f'<{tag} message="no"/>', b=f"<{tag}/>{FAIL}"))
    assert ran.json["tests"] == {"flaky": ["tests.test_a::a"], "new": ["tests.test_a::b"]}
