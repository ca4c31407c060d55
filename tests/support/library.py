"""A library that has its own build, its own tests and a submodule, before any harness comes."""

from tests.support.command import call
from tests.support.repositories import GitFolder

BUILD = "g++ -shared -fPIC -Icsrc/tiny/include csrc/mm.cpp -o mylib/libmm.so"
SUITE = 'pytest -p no:cacheprovider tests --junitxml="$HARNESS_JUNIT"'

SOURCE = """\
#include <tiny/gemm.h>
extern "C" void mm(int m, int n, int k, float *a, float *b, float *d) {
  tiny::gemm(m, n, k, a, b, d);
}
"""

PACKAGE = """\
import ctypes, pathlib

library = ctypes.CDLL(str(pathlib.Path(__file__).with_name("libmm.so")))

def dot(a, b):
    Floats, result = ctypes.c_float * len(a), ctypes.c_float()
    library.mm(1, 1, len(a), Floats(*a), Floats(*b), ctypes.byref(result))
    return result.value

def matmul(a, b):
    d = a.new_empty(a.shape[0], b.shape[1])
    library.mm(*d.shape, a.shape[1], *(ctypes.c_void_p(t.data_ptr()) for t in (a, b, d)))
    return d
"""

ENTRY_KERNEL = "op: gemm\nentry: entry.py:matmul\ntargets: [cpu]\ntakes: {dtype: fp32}\n"

TESTS = """\
import pytest
import mylib

@pytest.mark.parametrize("k", range(1, 9))
def test_dot(k):
    assert mylib.dot([1] * k, [2] * k) == 2 * k
"""


def settings(build=BUILD, suite=SUITE, more=""):
    suites = f"suites:\n  unit:\n    command: |\n      {suite}\n" if suite else ""
    return {"harness.yaml": f"build:\n  command: |\n    {build}\n{more}{suites}"}


class Library(GitFolder):
    def __init__(self, root, upstream):
        super().__init__(root)
        self.upstream = upstream
        self.set_gitlink("csrc/tiny", upstream.first)
        self.commit(
            {
                ".gitmodules": f'[submodule "tiny"]\npath = csrc/tiny\nurl = {upstream.root}\n',
                "Makefile": f"all:\n\t{BUILD}\n",
                "csrc/mm.cpp": SOURCE,
                "mylib/__init__.py": PACKAGE,
                "tests/test_dot.py": TESTS,
            }
        )

    def adopt(self, files=None, **options):
        self.commit(settings(**options) | {"pins/tiny.yaml": "file: csrc/tiny\n"} | (files or {}))
        return self

    def bump(self, files):
        self.set_gitlink("csrc/tiny", commit := self.upstream.commit(files))
        return commit

    def stage(self, files):
        self.write(files)
        self.git("add", "--", *files)

    def run(self, *arguments, **options):
        return call("-C", self.root, *arguments, **options)

    def check(self, *arguments, **options):
        return self.run("check", "--json", "--tier=smoke", *arguments, **options)
