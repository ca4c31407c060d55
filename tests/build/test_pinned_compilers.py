"""Each side is built by the compiler that its pin names."""

import json
from pathlib import Path

import pytest

from harness.fetch.fetcher import Fetcher
from harness.platforms.rocm.toolchain import find_rocm
from harness.platforms.toolchain import Toolchains
from tests.inspect.device_project import BYTEWISE, COPY, bump

pytestmark = pytest.mark.upstream

OWN_BUILD = """\
build:
  targets: sm90
  pins: cuda
  command: "{}"
"""


def compilers(ran):
    [unit] = json.loads(Path(ran.json["out"], "manifest.json").read_text())["units"]
    return [unit["libraries"][side]["compiler"].split()[1] for side in ("base", "head")]


def image(version):
    return {"Dockerfile": f"FROM nvidia/cuda:{version}-devel-ubuntu24.04\n"}


def test_bump_of_an_image_shows_what_only_the_new_compiler_does(project):
    source = f"#if __CUDACC_VER_MINOR__ == 2\n{BYTEWISE}#else\n{COPY}#endif\n"
    bump(project, "sm90", COPY, source)
    project.commit({**image("13.0.2"), "pins/cuda.yaml": "compiler: cuda\nfile: Dockerfile"})
    project.write(image("13.2.1"))

    ran = project.check("--no-run", "--target=sm90")

    assert compilers(ran) == ["13.0.88", "13.2.78"]
    assert (ran.code, ran.codes) == (1, {"lost-vectorisation"})
    assert project.build("--target=sm90", "--pin=cuda=13.0.77").code == 2
    unfit = project.build("--target=sm90", NVCC_APPEND_FLAGS="-include=no/such.h")
    assert (unfit.code, unfit.codes) == (3, {"no-compiler"})


def test_own_build_gets_the_pinned_compiler_and_must_compile_with_it(project):
    project.git("rm", "-r", "kernels")
    refuses = "#if __CUDACC_VER_MINOR__ == 2\n#error too new\n#endif\n"
    config = OWN_BUILD.format("nvcc -E k.cu >k.i && test -f $CUDA_HOME/lib64/libcudart.so")
    pin = "compiler: cuda\nversion: 13.0.2"
    project.commit({"harness.yaml": config, "k.cu": refuses, "pins/cuda.yaml": pin})

    ran = project.build("--target=sm90", "--pin=cuda=13.2.1")
    assert (ran.code, ran.codes) == (1, {"build-error"})
    assert "base builds, head does not" in ran.message

    project.commit({"harness.yaml": OWN_BUILD.format("$CUDACXX --version")})
    assert project.build("--target=sm90", "--pin=cuda=13.2.1").codes == {"unread-pin"}


def test_release_of_rocm_is_found_beside_the_usual_one_and_never_replaced(project, cache, tmp_path):
    rocm = Toolchains(Fetcher(cache, offline=False)).once(find_rocm).root
    for release in ("6.4.0", "6.4.1"):
        (folder := tmp_path / f"rocm-{release}").mkdir()
        for part in rocm.iterdir():
            (folder / part.name).symlink_to(part)
    bump(project, "gfx942", COPY, COPY + "\n")
    project.commit({"pins/rocm.yaml": "compiler: rocm\nversion: '6.4'"})
    usual = {"ROCM_PATH": str(tmp_path / "rocm-6.4.1"), "KERNEL_HARNESS_CACHE": str(tmp_path / "c")}

    ran = project.build("--target=gfx942", "--pin=rocm=6.4.1", **usual)
    assert (ran.code, ran.compiles) == (0, 2)
    ran = project.build("--target=gfx942", "--pin=rocm=7.0.2", **usual)
    assert (ran.code, "no-compiler" in ran.codes) == (3, True)


@pytest.mark.shipped
@pytest.mark.parametrize(
    ("target", "compiler", "releases", "expected"),
    [
        ("sm90", "cuda", ("12.8.1", "13.5.1"), ["12.8.93", "13.5.79"]),
        ("sm90", "cuda", ("13.0.0", "13.0.2"), ["13.0.48", "13.0.88"]),
        ("gfx942", "clang", ("19.1.7", "22.1.0"), ["19.1.7", "22.1.0"]),
    ],
)
def test_old_and_new_releases_build_and_are_read(project, target, compiler, releases, expected):
    bump(project, target, COPY, COPY + "\n")
    project.commit({"pins/cc.yaml": f"compiler: {compiler}\nversion: {releases[0]}"})

    ran = project.check("--no-run", f"--target={target}", f"--pin=cc={releases[1]}")

    assert (ran.code, compilers(ran)) == (0, expected)
    [inspected] = ran.results("inspect")
    assert all({"base", "head"} <= kernel.keys() for kernel in inspected["figures"]["kernels"])
