"""The compiler for AMD's GPUs."""

import subprocess
import sys

import pytest

from harness.fetch.fetcher import Fetcher
from harness.platforms.rocm import PLATFORM
from harness.platforms.toolchain import Toolchains
from tests.support.command import ROOT

SOURCE = """\
#include <hip/hip_runtime.h>
static_assert(warpSize == LANES);
__global__ void rotate(float *a) { a[threadIdx.x] = __shfl_down(a[threadIdx.x], 1); }
"""
FAIL_TO_INSTALL = """\
import sys
from pathlib import Path
from harness.errors import UnavailableError
from harness.system.conda import install
try:
    install("clang", ["clang"], Path("prefix"))
except UnavailableError as error:
    print(error.code, "rattler" in sys.modules)
"""


@pytest.fixture
def build(cache, monkeypatch):
    monkeypatch.setenv("KERNEL_HARNESS_ROCM", "packages")
    toolchains = Toolchains(Fetcher(cache, offline=False))

    def in_folder(folder, target, *flags):
        toolchain = PLATFORM.toolchain(target, toolchains, cuda_headers=False, pinned=None)
        folder.mkdir(exist_ok=True)
        (folder / "k.cpp").write_text(SOURCE)
        (folder / "rocm").symlink_to(toolchain.kit.root)
        (folder / "harness").symlink_to(ROOT / "harness/include")
        compiling = *toolchain.compile_flags, "-Werror", *flags, "-c", "k.cpp"
        variables = {"TMPDIR": str(folder), "PATH": "/usr/bin:/bin"}
        for arguments in (compiling, ("k.o", *toolchain.link_flags, "-o", "k.so")):
            subprocess.run([*toolchain.command, *arguments], cwd=folder, env=variables, check=True)
        return (folder / "k.so").read_bytes()

    return in_folder


@pytest.mark.upstream
@pytest.mark.parametrize(("target", "lanes"), [("gfx950", 64), ("gfx1100", 32), ("gfx1201", 32)])
def test_it_builds_for_newer_targets_with_their_wave_size(build, tmp_path, target, lanes):
    assert f"amdhsa--{target}".encode() in build(tmp_path, target, f"-DLANES={lanes}")


@pytest.mark.upstream
def test_debug_information_does_not_depend_on_the_folder(build, tmp_path):
    first, second = (build(tmp_path / name, "gfx942", "-DLANES=64", "-g") for name in "ab")
    assert b".debug_line" in first
    assert first == second


def test_rattler_runs_in_another_process_where_it_cannot_change_our_exit_code(tmp_path):
    channel = (tmp_path / "missing").as_uri()
    environment = {"KERNEL_HARNESS_CONDA_CHANNEL": channel, "PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-c", FAIL_TO_INSTALL]
    said = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    assert said == "unreachable False\n"
