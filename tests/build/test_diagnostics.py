"""The line that says why a build failed."""

from pathlib import Path

import pytest

from harness.build.diagnostics import diagnose, diagnose_script
from harness.system import process
from tests.support.repositories import GEMM_H, HEADER

SECTION = "/usr/bin/ld: a.o:(.text._ZN7library" + "6kernel" * 200 + "+0x1c)"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (f"{SECTION}: undefined reference to `cuInit'", "undefined symbol cuInit"),
        (f"{SECTION}: multiple definition of `f(int)'; b.o: first", "duplicate symbol f(int)"),
        ("ld.lld: error: undefined symbol: ns::f(int)", "undefined symbol ns::f(int)"),
        ("nvlink error   : Undefined reference to '_ZN2ns1fEi' in 'a.o'", "undefined symbol ns::f"),
        ("ptxas fatal   : Unresolved extern function '_Z1gv'", "undefined symbol g()"),
        ("ld: required symbol `kh_gemm' not defined", "undefined symbol kh_gemm"),
    ],
)
def test_linkers_error_starts_with_its_symbol(line, expected):
    assert diagnose(process.Finished(1, b"", line)).line.startswith(expected)
    through_pip = process.Finished(1, f"  error: subprocess-exited\n      {line}".encode(), "")
    assert diagnose_script(through_pip, Path("/a/b")).line.startswith(expected)


def test_symbol_of_a_deep_template_is_demangled_and_shortened(project):
    nested = "int"
    for depth in range(150):
        nested = f"Layout<{nested}, {depth}>"
    declared = "template <class, int> struct Layout;\ntemplate <class> void launch(float *);\n"
    call = GEMM_H.replace("/*AFTER*/", f"launch<{nested}>(d);")
    project.bump({HEADER: declared + call})
    message = project.build().message
    assert "head does not: undefined symbol void launch<Layout<Layout<" in message
    assert message.endswith("(float*)")


@pytest.mark.parametrize("before", [0, 12])
def test_error_survives_in_a_log_that_is_too_long_to_keep(tmp_path, before):
    noise = "{{ yes 'b.h:1:2: warning: unused' || true; }} | head -n {}"
    lines = [noise.format(millions * 40_000) for millions in (before, 20)]
    script = f"echo first; {lines[0]}; echo 'a.cu:7:1: error: the cause'; {lines[1]}; echo last"
    log = process.script(script, tmp_path, {}, 60).stdout
    assert (log[:6], log[-5:], len(log) < 17 << 20) == ("first\n", "last\n", True)
    assert "a.cu:7:1: error: the cause\n" in log
    assert "only the errors were kept" in log
