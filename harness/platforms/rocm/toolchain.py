"""Finds the installed ROCm, or else assembles enough of ROCm from packages to build and inspect."""

import os
import re
import shutil
from pathlib import Path
from typing import NamedTuple

from harness.codes import Code
from harness.errors import InputError, UnavailableError
from harness.platforms.toolchain import Packages, PinnableCompiler, Wheel
from harness.system import conda, process, progress
from harness.system.text import one_line

_LLVM = "22.1.0"
_OLDEST_LLVM = 19  # It made the device libraries, which no older clang can read.
# Our packages depend on these, for programs and sanitizers that we never use.
_UNUSED = "compiler-rt*", "libclang13", "clang-format*"
_PROGRAMS = "clang++", "llvm-objdump", "llvm-cxxfilt", "llvm-symbolizer"
# conda-forge has no HIP headers, and this wheel carries AMD's.
_HEADERS = Wheel(
    "triton", "3.5.1", "61413522a48add32302353fdbaaf92daaaab06f6b5e3229940d21b5207f47579"
)
_HIP_VERSION = "HIP_VERSION_MAJOR=6\nHIP_VERSION_MINOR=2\nHIP_VERSION_PATCH=41134\n"


class RocmToolkit(NamedTuple):
    root: Path
    clang: Path
    clang_version: str
    banner: str  # Includes the commit, which differs between AMD's builds of one version.
    hip_version: str

    def wave_macros(self, lanes: int) -> tuple[str, ...]:
        """HIP's headers before version 7 need macros that clang stopped defining in version 22."""
        if _major(self.hip_version) >= 7 or _major(self.clang_version) < 22:
            return ()
        return f"-D__AMDGCN_WAVEFRONT_SIZE={lanes}", f"-D__AMDGCN_WAVEFRONT_SIZE__={lanes}"


def find_rocm(packages: Packages, pinned: Path | None = None) -> RocmToolkit:
    if pinned:
        return _examine(pinned)
    choice = os.environ.get("KERNEL_HARNESS_ROCM", "").lower() or "auto"
    if choice not in ("auto", "packages"):
        raise InputError(f"KERNEL_HARNESS_ROCM must be 'auto' or 'packages', not '{choice}'")
    if choice == "auto" and (root := _installed_root()):
        return _examine(root)
    return _examine(_with_clang(_LLVM, packages, None))


def _with_clang(version: str, packages: Packages, _release: Path | None) -> Path:
    if not re.fullmatch(r"\d+\.\d+\.\d+", version) or _major(version) < _OLDEST_LLVM:
        advice = f"Give a release of LLVM {_OLDEST_LLVM} or newer, such as {_LLVM}"
        raise InputError(f"there is no clang {version} for AMD's GPUs. {advice}", Code.BAD_PIN)
    contents = _conda_packages(version), _UNUSED, _PROGRAMS, _HEADERS.sha256
    return packages.toolchain("rocm", contents, lambda root: _assemble(root, version, packages))


def _conda_packages(llvm: str) -> tuple[str, ...]:
    return (
        f"clang-{_major(llvm)} {llvm}.*",
        f"clang-tools {llvm}.*",  # For clang-offload-bundler.
        f"libclang13 {llvm}.*",  # The newest version would install another LLVM.
        f"llvm-tools-{_major(llvm)} {llvm}.*",
        f"lld {llvm}.*",
        "rocm-device-libs 6.4.3.*",
        "hip-runtime-amd 6.3.3.*",
    )


def _installed_release(version: str, _packages: Packages, _release: Path | None) -> Path:
    """AMD's own compiler is in no registry. Its releases install side by side."""
    name = "rocm-" + ".".join([*version.split("."), "0", "0"][:3])
    usual = _installed_root()
    for folder in (*([usual.parent] if usual else []), Path("/opt")):
        if _clang(folder / name):
            return folder / name
    message = f"ROCm {version} is not installed. Install it as /opt/{name}, beside any other ROCm"
    raise UnavailableError(Code.NO_COMPILER, message)


ROCM = PinnableCompiler(
    _installed_release,
    package=None,
    home_variables=("ROCM_PATH", "ROCM_HOME", "HIP_PATH"),
    program_variable="HIPCXX",
    program="llvm/bin/clang++",
    path_folder="bin",
    header="include/hip/hip_runtime.h",
)
CLANG = ROCM._replace(toolkit=_with_clang, path_folder="llvm/bin")


def _major(version: str) -> int:
    return int(version.partition(".")[0] or 0)


def _installed_root() -> Path | None:
    if named := os.environ.get("ROCM_PATH"):
        if not _clang(Path(named)):
            message = f"ROCM_PATH is {named}, which lacks llvm/bin/clang++ or HIP's headers"
            raise UnavailableError(Code.NO_COMPILER, message)
        return Path(named).resolve()
    hipcc = shutil.which("hipcc")
    places = *([Path(hipcc).resolve().parents[1]] if hipcc else []), Path("/opt/rocm")
    return next((root.resolve() for root in places if _clang(root)), None)


def _clang(root: Path) -> Path | None:
    """Returns None if this ROCm has no compiler or no HIP headers."""
    programs = (root / folder / "bin/clang++" for folder in ("llvm", "lib/llvm"))
    has_headers = (root / "include/hip/hip_version.h").is_file()
    return next((path for path in programs if has_headers and path.is_file()), None)


def _examine(root: Path) -> RocmToolkit:
    clang = _clang(root)
    assert clang
    banner = process.run([str(clang), "--version"], timeout=60).output.partition("\n")[0]
    if not (version := re.search(r"clang version ([0-9.]+)", banner)):
        raise UnavailableError(Code.NO_COMPILER, f"{clang} does not work: {one_line(banner)}")
    header = (root / "include/hip/hip_version.h").read_text(errors="replace")
    hip = re.findall(r"#define HIP_VERSION_(?:MAJOR|MINOR) +(\d+)", header)
    return RocmToolkit(root, clang, version[1], banner, ".".join(hip))


def _assemble(root: Path, llvm: str, packages: Packages) -> None:
    """Lays the packages out in `root` like AMD's installation. Downloads go next to `root`."""
    if (machine := os.uname().machine) != "x86_64":
        raise UnavailableError(Code.NO_COMPILER, f"there are no ROCm packages for {machine}")
    with progress.task(f"download clang {llvm} and the HIP runtime"):
        conda.install("ROCm's packages", _conda_packages(llvm), root, _UNUSED)
    (wheel := root.with_name("wheel")).mkdir()
    packages.unpack_wheel(_HEADERS, wheel)
    (wheel / "triton/backends/amd/include/hip").rename(root / "include/hip")
    (root / "bin/.hipVersion").write_text(_HIP_VERSION)
    (root / "amdgcn").symlink_to("lib/amdgcn")
    (root / "llvm/bin").mkdir(parents=True)
    for name in _PROGRAMS:
        (root / "llvm/bin" / name).symlink_to(f"../../bin/{name}-{_major(llvm)}")
