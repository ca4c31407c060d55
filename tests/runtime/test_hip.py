"""The AMD path, as far as it goes with no AMD GPU: on a stand-in runtime, and on the real one."""

import subprocess
import sys

import pytest

from harness.fetch.fetcher import Fetcher
from harness.platforms.rocm.driver import HipDriver
from harness.platforms.rocm.toolchain import find_rocm
from harness.platforms.toolchain import Toolchains
from tests.inspect.device_project import COPY, GLUE, bump
from tests.support.command import HARNESS, ROOT, harness

pytestmark = pytest.mark.upstream

SELECT = """\
from harness.platforms import TARGETS
print([[gpu.selector for gpu in TARGETS[name].gpus()] for name in ("gfx90a", "gfx942")])
"""
KEEP = """\
import os
from harness.platforms import showing_only
from harness.platforms.rocm import PLATFORM as ROCM
os.environ.update(showing_only(["2"]))
print(*[gpu.name for gpu in ROCM.gpus()], ROCM.driver_version(), sep=", driver ")
"""
DRIVE = """\
import ctypes, time
from harness.platforms.rocm import PLATFORM as ROCM
from harness.platforms.rocm.driver import hip_runtime

device, block = ROCM.open_device(), ROCM.allocate_shared(64)
arena = device.attach(block.shared)
assert arena == block.memory.__cuda_array_interface__["data"][0]
ctypes.memset(arena, 7, 64)
device.copy(copy := device.allocate(64), arena, 64)

turn = device.time(lambda: time.sleep(0.01), 2, range(arena, arena + 32))
assert len(turn.seconds) == 2 and 0.01 <= min(turn.seconds) and sum(turn.seconds) < turn.span
assert ctypes.string_at(copy, 64) == b"\\7" * 64
assert ctypes.string_at(arena, 64) == bytes(32) + b"\\7" * 32
device.launch_when_busy(lambda _: ctypes.memset(arena, 9, 1), range(arena, arena + 64), 0.001)
assert ctypes.string_at(arena, 64) == b"\11" + bytes(31) + b"\7" * 32
device.write_word(arena + 4, 0x05050505)
assert ctypes.string_at(arena + 3, 6) == b"\\0\\5\\5\\5\\5\\0" and not ROCM.has_barrier()
assert ROCM.free_gpu_bytes() == 12 << 30
names = b"second", b"first"
for name in names:
    device.capture(lambda: hip_runtime().launch_kernel(name))()
print(device.kernels(lambda: [hip_runtime().launch_kernel(name) for name in names]))
"""
LOAD = """\
import os
from harness.platforms import TARGETS
from harness.runtime import protocol, worker

session = worker.Session(TARGETS["gfx942"], print)
session.handle(protocol.StartDevice(False))
if (reply := session.handle(protocol.Load(os.environ["LIBRARY"], "gemm"))).error:
    print(reply.error.effect.status, reply.message)
else:
    session._library.bind([protocol.Buffer("fp32", (1,), (1,), 0, 4)] * 8, (0, 0), int, 0)()
"""
FAIL = """\
from harness.platforms.rocm import PLATFORM as ROCM
from harness.platforms.rocm.driver import hip_runtime
from harness.runtime.coordinator import StoppedError, _as_outcomes

for size in (64, 1 << 62):
    try:
        with _as_outcomes():
            ROCM.allocate_shared(size)
    except StoppedError as error:
        print(error.outcome.code, hip_runtime().hipGetLastError(), error.outcome.message)
"""
VERSION = "from harness.platforms.rocm import PLATFORM; print(PLATFORM.driver_version())"


@pytest.fixture
def rocm(cache):
    return Toolchains(Fetcher(cache, offline=False)).once(find_rocm).root


@pytest.fixture
def install(rocm, tmp_path, monkeypatch):
    """Builds the stand-in as a major version of HIP, in a file under the test's folder."""
    for name in ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "HSA_ENABLE_IPC_MODE_LEGACY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    (tmp_path / "symbols").write_text("hip_4.2 { global: *; };")

    def as_version(major, file):
        (library := tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        flags = "-shared", "-fPIC", "-D__HIP_PLATFORM_AMD__", f"-isystem{rocm}/include"
        link = f"-Wl,-soname,libamdhip64.so.{major},--version-script={tmp_path}/symbols"
        source = ROOT / "tests/runtime/stand_in_hip.cpp"
        subprocess.run(["g++", *flags, f"-DMAJOR={major}", link, source, "-o", library], check=True)
        return library

    return as_version


@pytest.fixture
def stand_in(install):
    install(6, "libamdhip64.so")


@pytest.fixture
def load(tmp_path):
    """Has a worker load and call a library. Returns what the worker printed."""
    return lambda library: python(LOAD, LIBRARY=str(library), TMPDIR=str(tmp_path))


def calling(function, folder, *runtimes):
    """Links a library that calls one function of the runtime."""
    source = f"void {function}(void); int kh_gemm(void) {{ {function}(); return 0; }}"
    command = "g++", "-shared", "-fPIC", "-xc", "-", "-xnone", "-Wl,--no-as-needed", *runtimes
    subprocess.run([*command, "-o", folder / "k.so"], input=source, text=True, check=True)
    return folder / "k.so"


def python(script, **variables):
    return harness(command=[sys.executable, "-c", script], **variables).out.strip()


def test_each_target_gets_the_visible_gpus_of_its_architecture(stand_in):
    assert python(SELECT) == "[['0'], ['1', '2']]"
    assert python(SELECT, HIP_VISIBLE_DEVICES="2,0") == "[['0'], ['2']]"
    assert python(SELECT, HIP_VISIBLE_DEVICES="") == "[[], []]"
    assert python(KEEP) == "Instinct 2, driver HIP 6.3"


def test_device_shares_copies_times_replays_and_names_kernels(stand_in):
    assert python(DRIVE) == "replayed second\nreplayed first\n['first', 'second']"


def test_runtime_is_found_with_no_development_files_and_the_wheels_comes_first(install, tmp_path):
    install(6, "opt/lib/libamdhip64.so.6")
    assert python(VERSION, ROCM_PATH=str(tmp_path / "opt")) == "HIP 6.3"

    runtime = install(7, "site/_rocm_sdk_core/lib/libamdhip64.so.7")
    (tmp_path / "site/_rocm_sdk_core/__init__.py").touch()
    assert python(VERSION, LD_LIBRARY_PATH=str(runtime.parent)) == "HIP 7.3"
    with_wheel = f"import sys; sys.path.append('{tmp_path}/site'); {VERSION}"
    assert python(with_wheel, LD_LIBRARY_PATH=str(tmp_path / "opt/lib")) == "HIP 7.3"


def test_packaged_toolchains_library_runs_on_the_runtime_of_the_process(
    install, load, project, tmp_path
):
    bump(project, "gfx942", COPY, COPY)
    project.write({"kernels/mm/glue.cu": GLUE.replace("x->split_k < 0", "true")})
    project.build("--target=gfx942", "--out", tmp_path / "out")
    library = next((tmp_path / "out").rglob("*.so"))

    install(6, "libamdhip64.so.6")
    assert load(library) == "launched on HIP 6\nlaunched on HIP 6"
    install(7, "libamdhip64.so.7")  # The loader could still find HIP 6, as a second runtime.
    assert load(library) == "launched on HIP 7\nlaunched on HIP 7"


def test_library_that_the_runtime_cannot_serve_is_incomplete(install, load, rocm, tmp_path):
    old, new = rocm / "lib/libamdhip64.so", install(7, "libamdhip64.so.7")
    for function in ("hipGraphMemsetNodeGetParams", "hiprtcVersion"):  # Changed, and removed.
        said = load(calling(function, tmp_path, old))
        assert said.startswith("incomplete the library was linked with libamdhip64.so.6 and uses")
        assert all(words in said for words in (function, "HIP 7.3", "ROCM_PATH"))

    blas = calling("hipInit", tmp_path, old).rename(tmp_path / "libhipblas.so")
    said = load(calling("hipInit", tmp_path, old, f"-L{tmp_path}", "-lhipblas"))
    assert said.startswith("incomplete")
    assert blas.name in said

    install(6, "libamdhip64.so")
    said = load(calling("hipInit", tmp_path, new))
    assert said.startswith("incomplete the library was linked with libamdhip64.so.7, so")
    assert load(calling("hipMisspelt", tmp_path, old)).startswith("failed undefined symbol")


def test_failure_to_share_memory_names_its_remedy_and_no_error_is_left_for_torch(stand_in):
    unshared, too_large = python(FAIL, HSA_ENABLE_IPC_MODE_LEGACY="1").splitlines()
    assert unshared.startswith("no-worker 0 processes cannot share this GPU's memory")
    assert unshared.endswith("HSA_ENABLE_IPC_MODE_LEGACY=0")
    assert too_large.startswith("no-worker 0 there was no memory left")


def test_torch_without_rocm_is_incomplete_and_doctor_says_so(stand_in, project):
    bump(project, "gfx942", COPY, COPY)

    ran = project.check("--case=m8-n8-k8", command=HARNESS)  # A new process loads the stand-in.

    assert ran.code == 3
    assert "cannot use this GPU" in ran.message
    found = harness("doctor", "--json").json
    assert found["targets"]["gfx942"]["run"]["detail"] == "needs a ROCm build of torch"
    assert "never been run on an AMD GPU" in harness("doctor").out


def test_real_runtime_has_every_function_that_is_called(rocm):
    listed = subprocess.check_output(["nm", "-D", rocm / "lib/libamdhip64.so"], text=True)
    others = "hipInit hipGetDeviceCount hipGetDevicePropertiesR0600 hipDeviceGetPCIBusId"
    others += " hipGetErrorString hipGetLastError hipKernelNameRefByPtr hipRuntimeGetVersion"
    for name in (*HipDriver.functions.values(), *others.split()):
        assert f" T {name}@@" in listed


def test_own_rocm_comes_first_and_a_bad_one_is_named(rocm, project, tmp_path):
    bump(project, "gfx90a", COPY, COPY)
    empty = {"KERNEL_HARNESS_CACHE": str(tmp_path / "empty")}
    assert project.build("--target=gfx90a", ROCM_PATH=str(rocm), **empty).code == 0
    assert not (tmp_path / "empty/v1/toolchains").exists()

    ran = project.build("--target=gfx90a", ROCM_PATH=str(tmp_path))
    assert (ran.code, ran.codes) == (3, {"no-compiler"})
    channel = (tmp_path / "nothing").as_uri()
    ran = project.build("--target=gfx90a", KERNEL_HARNESS_CONDA_CHANNEL=channel, **empty)
    assert (ran.code, ran.codes) == (3, {"unreachable"})
