"""The device code that an entry point compiles at run time."""

import shutil
import subprocess
import sys
from contextlib import closing

import pytest
from msgspec.structs import replace

from harness.codes import Code
from harness.fetch.fetcher import Fetcher
from harness.inspect.jit import JitInspection
from harness.platforms import TARGETS
from harness.platforms.toolchain import Toolchains
from harness.results.checks import Result
from harness.results.provenance import Library
from harness.results.units import Unit
from tests.inspect.device_project import BYTEWISE, COPY
from tests.support.command import environment
from tests.support.examples import Example

# Stands for a worker, which needs a GPU.
WORKER = """\
import sys
from pathlib import Path
from harness.runtime.jit_code import JitCode
from harness.runtime.protocol import Buffer, Call

top, side, loaded = sys.argv[1:]
kept = JitCode(Path(top))
for rows in (1, 2):  # As two workers would, each for its own first case.
    Path(loaded).read_bytes()
    call = Call([Buffer("fp32", (rows, 8), (8, 1), 0, 64)], (0, 0), None)
    kept.keep(Path(f"libs/{side}/mm.sm90.default.py"), call)
"""


LIBRARY = Library("", {}, "the project's build", (), "")
UNIT = Unit("mm", "sm90", "default", "gemm", {}, {"base": LIBRARY, "head": LIBRARY}, role="entry")
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")


@pytest.fixture
def load(tmp_path):
    def into(top, side, source):
        (tmp_path / "k.cu").write_text(source.replace("inline void", "void"))
        subprocess.run(["nvcc", "-cubin", "-arch=sm_90a", "k.cu"], cwd=tmp_path, check=True)
        command = [sys.executable, "-c", WORKER, top, side, tmp_path / "k.cubin"]
        subprocess.run(command, env=environment(), check=True)

    return into


@pytest.mark.upstream
@needs_nvcc
def test_code_that_is_compiled_after_the_last_result_is_inspected_too(load, tmp_path, cache):
    (top := tmp_path / "kept").mkdir()
    toolchains, case = Toolchains(Fetcher(cache, offline=False)), "fp32-m8-n8-k8"
    with closing(JitInspection([UNIT], top, toolchains, cache)) as jit:
        load(top, "base", COPY)
        jit.note([Result.of(UNIT.check("test", case), Code.RIGHT)])
        load(top, "head", BYTEWISE)
        assert [result.code for result in jit.results()] == ["lost-vectorisation"]


@pytest.mark.upstream
@needs_nvcc
def test_what_each_side_loaded_is_compared(load, tmp_path, cache):
    (top := tmp_path / "kept").mkdir()

    def inspect():
        toolchains = Toolchains(Fetcher(cache, offline=False))
        units = [UNIT, replace(UNIT, kernel="other")]
        with closing(JitInspection(units, top, toolchains, cache)) as jit:
            return list(jit.results())

    load(top, "head", BYTEWISE)
    assert [result.code for result in inspect()] == ["no-base"]

    load(top, "base", COPY)
    [result] = inspect()
    assert (result.status, result.code) == ("failed", "lost-vectorisation")
    assert [kernel.state for kernel in result.figures.kernels] == ["identical", "changed"]
    assert result.check.report == "test.mm.sm90.jit"


@pytest.mark.gpu
@pytest.mark.upstream
@pytest.mark.skipif(not TARGETS["sm90"].runs_here(), reason="needs an H100 or H200")
def test_triton_kernel_that_loses_its_wide_accesses_is_blocked(tmp_path):
    example, path = Example(tmp_path / "example", "triton-kernel"), "norms/__init__.py"
    example.commit()
    narrow = '@triton.jit(do_not_specialize_on_alignment=["y"])'
    example.write({path: (example.root / path).read_text().replace("@triton.jit", narrow)})

    ran = example.run("check", "--target=sm90", "--case=fp16-rows37-columns1024")

    assert (ran.code, ran.codes) == (1, {"lost-vectorisation"})
    assert ran.json["reasons"][0]["check"]["rule"] == "jit"
