"""The time that an entry point compiles for, before its first call returns."""

import pytest

from tests.support.repositories import HEADER

GEMM = "op: gemm\nentry: mylib:matmul\ntargets: [cpu]\ntakes: {dtype: fp32}\n"
# Its compiler is a child process, which works for as long as the upstream's README says.
JIT = """\
import os, pathlib, subprocess, sys

def matmul(a, b):
    cached = pathlib.Path(os.environ["TRITON_CACHE_DIR"], "mm")
    if not cached.exists():
        seconds = pathlib.Path("csrc/tiny/README").read_text().replace("tiny", "0")
        work = f"import time\\nwhile time.process_time() < {float(seconds)}: pass"
        subprocess.run([sys.executable, "-c", work], check=True)
        cached.touch()
    return a @ b
"""


def compiling_for(library, seconds):
    files = {"kernels/mm/kernel.yaml": GEMM, "mylib/__init__.py": JIT}
    library.adopt(files, build=f"cat csrc/tiny/{HEADER}", suite=None)
    library.bump({"README": str(seconds)})
    return lambda case="m1-n1-k1": library.check(f"--case={case}")


def test_small_growth_is_measured_with_empty_caches_and_is_a_note(library):
    ran = compiling_for(library, 3)()

    assert ran.code == 0
    assert "JIT compile time grew, 0 s -> 3 s" in ran.notes["cost-grew"]["message"]


@pytest.mark.shipped
def test_large_growth_blocks_and_another_case_that_the_cache_serves_still_does(library):
    check = compiling_for(library, 11)
    assert [(ran.code, ran.codes) for ran in (check(), check("m2-n2-k2"))] == [
        (1, {"slow-compile"})
    ] * 2
