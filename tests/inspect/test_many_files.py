"""A pattern in `libraries` that matches several objects, cubins or code objects."""

import pytest

from harness.fetch.fetcher import Fetcher
from harness.platforms.cuda.toolchain import find_cuda
from harness.platforms.rocm.toolchain import find_rocm
from harness.platforms.toolchain import Toolchains
from tests.support.command import call

pytestmark = pytest.mark.upstream

SOURCE = """\
struct __attribute__((aligned(16))) Four { float x, y, z, w; };
#include "lib.py"
__attribute__((global)) void NAME(const Four *from, Four *to) { Four v = *from; STORE; }
"""
WHOLE = "#define STORE *to = v"
BYTEWISE = "#define STORE for (int i = 0; i < 16; ++i) ((volatile char *)to)[i] = ((char *)&v)[i]"


@pytest.mark.parametrize("target", ["sm90", "gfx942"])
def test_every_match_is_inspected_also_from_a_built_folder(consumer, cache, tmp_path, target):
    toolchains = Toolchains(Fetcher(cache, offline=False))
    if target == "sm90":
        compiler = f"{toolchains.once(find_cuda).nvcc} -arch=sm_90a"
        kinds = {"first.cubin": "-cubin", "second.o": "-c"}
    else:
        flags = "-x hip -O2 --offload-arch=gfx942 -nogpuinc -nogpulib --offload-device-only"
        compiler = f"{toolchains.once(find_rocm).clang} {flags} --no-gpu-bundle-output"
        kinds = {"first.hsaco": "", "second.co": ""}
    compiles = (
        f"{compiler} -I$HARNESS_PIN_TINY -DNAME={file.partition('.')[0]} {flag} k.cu -o out/{file}"
        for file, flag in kinds.items()
    )
    command = " && ".join(["mkdir out", *compiles, "g++ -shared -x c++ /dev/null -o out/host.so"])
    more = f"  targets: {target}\n  libraries: {{all: 'out/*'}}\n"
    consumer.adopt({"k.cu": SOURCE}, WHOLE, command, None, more).bump(BYTEWISE)
    assert consumer.run("build", f"--target={target}", "--out", tmp_path / "out").code == 0

    ran = call("inspect", tmp_path / "out", "--json")

    assert (ran.code, ran.codes) == (1, {"lost-vectorisation"})
    findings = ran.results("inspect")[0]["figures"]["findings"]
    assert {each["kernel"].partition("(")[0] for each in findings} == {"first", "second"}


def test_kernel_that_keeps_its_host_code_and_loses_the_target_blocks(library):
    source = "__global__ void %s(float *x) { *x %s= 3; }\nvoid run_%s() { %s<<<1, 1>>>(0); }"
    files = {f"{name}.cu": source % (name, sign, name, name) for name, sign in ("a*", "b+")}
    build = """\
build:
  command: |
    nvcc -c -arch=sm_80 a.cu && nvcc -c -arch=sm_$(cat arch) b.cu
  targets: [sm80]
  pins: []
  libraries: {ops: "*.o"}
"""
    library.commit(files | {"arch": "80", "harness.yaml": build})
    library.write({"arch": "90"})

    ran = library.check("--no-run", "--target=sm80")

    assert (ran.code, ran.codes) == (1, {"lost-kernel"})
    assert "head still has b, but no longer has its machine code for sm80" in ran.message
