"""The memory that an entry point takes from torch's allocator on a GPU."""

import pytest

from tests.support.gpus import RUNNABLE, needs_gpu
from tests.support.repositories import HEADER

pytestmark = [pytest.mark.gpu, needs_gpu]

ENTRY = """\
kept = []

def matmul(a, b):
    {}
    return a @ b
"""


@pytest.mark.parametrize(
    ("statement", "code"),
    [("a.new_empty(1 << 30)", "more-memory"), ("kept.append(a.clone())", "leak")],
)
def test_scratch_memory_and_a_leak_block(library, statement, code):
    description = f"op: gemm\nentry: mylib:matmul\ntargets: [{RUNNABLE[0]}]\ntakes: {{dtype: fp32}}"
    files = {"kernels/mm/kernel.yaml": description, "mylib/__init__.py": ENTRY.format("pass")}
    library.adopt(files, build=f"cat csrc/tiny/{HEADER}", suite=None)
    library.write({"mylib/__init__.py": ENTRY.format(statement)})

    ran = library.check("--case=m33-n17-k65", f"--target={RUNNABLE[0]}")

    assert (ran.code, ran.codes) == (1, {code})
