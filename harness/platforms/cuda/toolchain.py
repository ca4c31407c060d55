"""Finds the CUDA tools that are installed, or else downloads NVIDIA's wheels."""

import functools
import os
import re
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from harness.codes import Code
from harness.errors import InputError, UnavailableError
from harness.platforms.toolchain import HostCompiler, Packages, Wheel
from harness.system import process
from harness.system.temporary import temporary_folder
from harness.system.text import one_line

WHEELS_VERSION = "13.2"
_WHEELS = {
    ("nvidia-cuda-nvcc", "13.2.86"): {
        "x86_64": "7d3f56c8d705bad35bbba69eb0470d90856fd5d4dc48c6a6173aaf1e9f887cf5",
        "aarch64": "909140a1f942b943982b2eff120e618c94e29d75d9e33f5cd074f0e64eb411e8",
    },
    ("nvidia-nvvm", "13.2.86"): {
        "x86_64": "a9244f3209922d655612c11ebb4117ea1f80983cb2b215c9cccded127282cebc",
        "aarch64": "a502dcc2859f17a925adba495c222d44a221b9eb10e7d111a7046dc2cc883b69",
    },
    ("nvidia-cuda-crt", "13.2.86"): {
        "x86_64": "e3ab08801bf9b1e6dc979275d25e816bb5000521b648e19c324d5eef0c79f1da",
        "aarch64": "3294669c379ef3382804bc077fec22a48753a743c75c83c1ee3c224bb049423f",
    },
    ("nvidia-cuda-runtime", "13.2.86"): {
        "x86_64": "3498247680dfddce31bad102af7e3e26fc795342a3cac64722bb0fa95e7f60f0",
        "aarch64": "37844957894bfdecf90243568d21a2cb251b66106915b71459a23c8e6ef2da69",
    },
    ("nvidia-cuda-cccl", "13.2.86"): {
        "x86_64": "35da671cf0cecd3539da214a11bb8e7634366c9e950da9c5feecf6c490a65b20",
        "aarch64": "05f2a2123cd7bc13b731d219d27e50281150a7985d5955bffcde0e966cefe0a2",
    },
}
_READERS = {
    ("nvidia-cuda-cuobjdump", "13.2.86"): {
        "x86_64": "d332c2ffe78e703ca0a3894be927f83124244e2acf0d792b8c12b4362d44d837",
        "aarch64": "9a025b92d5faca837f69841317760df9b27f3871bfa089d80cc428399743fd56",
    },
    ("nvidia-cuda-nvdisasm", "13.2.86"): {
        "x86_64": "53606e719ecae07a2335f95902d5a1393a0cc1c317499ee7ffcf628a44385f2c",
        "aarch64": "d02c627f7aecfcac4dd5e923e94adeaa6607c5fdae8df750b01ad948d38941d3",
    },
}


class CudaToolkit(NamedTuple):
    nvcc: Path
    version: str
    root: Path
    include: tuple[str, ...]  # Relative to `root`.
    back_ends: tuple[Path, ...]  # The programs that nvcc drives.
    from_wheels: bool


def find_cuda(packages: Packages, pinned: Path | None = None) -> CudaToolkit:
    if nvcc := (pinned / "bin/nvcc" if pinned else _installed_nvcc()):
        return _examine(nvcc, from_wheels=False)
    tree = _download(f"cuda-{WHEELS_VERSION}", _WHEELS, packages)
    return _examine(tree / "nvidia/cu13/bin/nvcc", from_wheels=True)


def find_readers(packages: Packages) -> Path:
    """Returns the folder of cuobjdump and nvdisasm, which an installed toolkit may lack."""
    nvcc = _installed_nvcc()
    if nvcc and all(nvcc.resolve().with_name(name).is_file() for name in ("cuobjdump", "nvdisasm")):
        return nvcc.resolve().parent
    return download_readers(packages)


def download_readers(packages: Packages) -> Path:
    return _download("cuda-readers", _READERS, packages) / "nvidia/cu13/bin"


def require_suitable_glibc(cuda: CudaToolkit, host: HostCompiler) -> None:
    """Raises UnavailableError if nvcc can compile nothing against this glibc's headers.

    We do not fall back on the wheels: their libraries may need a newer driver than the user has.
    """
    # glibc 2.41 added sinpi and 2.42 added rsqrt, which older CUDA headers declare differently.
    # Users often patch those headers, so only a compile can tell. Other machines skip its cost.
    release = tuple(map(int, cuda.version.split(".")))
    if host.glibc >= (2, 41) and release < (13, 2) and _clashes_with_glibc(cuda.nvcc, host):
        raise UnavailableError(
            Code.NO_COMPILER,
            f"nvcc {cuda.version} cannot compile against the headers of glibc 2.{host.glibc[1]}. "
            f"Install CUDA {WHEELS_VERSION} or newer, or set KERNEL_HARNESS_CUDA=wheels",
        )


def require_working(cuda: CudaToolkit, host: HostCompiler) -> None:
    """A pinned release that does not suit this machine must neither blame head nor excuse base."""
    if (finished := _compile_nothing(cuda.nvcc, host)).returncode:
        lines = finished.output.strip().splitlines() or [process.describe_exit(finished.returncode)]
        cause = one_line(next((line for line in lines if "error" in line), lines[-1]))
        advice = "Build on another system, or name another host compiler in NVCC_CCBIN"
        message = f"nvcc {cuda.version} compiles nothing with {host.description}: {cause}. {advice}"
        raise UnavailableError(Code.NO_COMPILER, message)


def _clashes_with_glibc(nvcc: Path, host: HostCompiler) -> bool:
    """Other errors do not count, since a kernel's flags may avoid them."""
    return bool(re.search(r"mathcalls\.h\(\d+\): error", _compile_nothing(nvcc, host).output))


@functools.cache
def _compile_nothing(nvcc: Path, _host: HostCompiler) -> process.Finished:
    with temporary_folder() as folder:
        flags = "-allow-unsupported-compiler", "-shared", "-Xcompiler=-fPIC", "-x", "cu", os.devnull
        return process.run([str(nvcc), *flags], cwd=folder, timeout=300)


def _installed_nvcc() -> Path | None:
    choice = os.environ.get("KERNEL_HARNESS_CUDA", "").lower() or "auto"
    if choice not in ("auto", "wheels"):
        raise InputError(f"KERNEL_HARNESS_CUDA must be 'auto' or 'wheels', not '{choice}'")
    if choice == "wheels":
        return None
    if named := os.environ.get("CUDACXX"):
        if not (found := shutil.which(named)):
            raise UnavailableError(Code.NO_COMPILER, f"CUDACXX is {named}, which is not a program")
        return Path(found).absolute()
    home = os.environ.get("CUDA_HOME")
    places = (home and f"{home}/bin/nvcc", "nvcc", "/usr/local/cuda/bin/nvcc")
    found = next(filter(None, map(shutil.which, filter(None, places))), None)
    return Path(found).absolute() if found else None


def _download(
    name: str, table: Mapping[tuple[str, str], Mapping[str, str]], packages: Packages
) -> Path:
    """Unpacks the wheels for this machine into one tree."""
    machine = os.uname().machine
    if not all(machine in hashes for hashes in table.values()):
        message = f"NVIDIA has no CUDA wheels for {machine}. Install the CUDA toolkit."
        raise UnavailableError(Code.NO_COMPILER, message)
    wheels = [Wheel(*release, hashes[machine]) for release, hashes in table.items()]

    def install(folder: Path) -> None:
        for wheel in wheels:
            packages.unpack_wheel(wheel, folder)

    return packages.toolchain(name, [wheel.sha256 for wheel in wheels], install)


def _examine(nvcc: Path, from_wheels: bool) -> CudaToolkit:
    """Asks nvcc where its parts are, because nvcc may be a wrapper script in another folder."""
    dry_run = process.run([str(nvcc), "--dryrun", "-E", "-x", "cu", os.devnull], timeout=60)
    version = re.findall(r"-D__CUDACC_VER_(?:MAJOR|MINOR|BUILD)__=(\d+)", dry_run.output)[:3]
    if not version or dry_run.returncode:
        cause = one_line(dry_run.output.strip().rpartition("\n")[2])
        raise UnavailableError(Code.NO_COMPILER, f"{nvcc} does not work: {cause}")

    settings = dict(re.findall(r"^#\$ (\w+)=(.*)$", dry_run.output, re.MULTILINE))
    root = Path(settings.get("TOP") or nvcc.parents[1]).resolve()
    words = shlex.split(f"{settings.get('INCLUDES', '')} {settings.get('SYSTEM_INCLUDES', '')}")
    folders = [Path(word.removeprefix("-I")).resolve() for word in words if word != "-isystem"]
    back_ends = Path(settings.get("CICC_PATH", root), "cicc"), root / "bin/ptxas"
    include = tuple(os.path.relpath(folder, root) for folder in folders)
    return CudaToolkit(nvcc, ".".join(version), root, include, back_ends, from_wheels)
