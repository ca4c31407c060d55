"""Downloads the CUDA release that a pin names.

NVIDIA's package `cuda-toolkit` has one release for each of CUDA's, which holds no code. Its
requirements say which version of nvcc and of the runtime belong to the release.
"""

import re
from collections.abc import Mapping
from pathlib import Path

from harness.codes import Code
from harness.errors import UnavailableError
from harness.platforms.toolchain import Packages, PinnableCompiler, Wheel
from harness.system import conda, progress

_NVCC, _RUNTIME = "nvidia-cuda-nvcc", "nvidia-cuda-runtime"
_WHEELS = _NVCC, _RUNTIME, "nvidia-nvvm", "nvidia-cuda-crt", "nvidia-cuda-cccl"
_INCOMPLETE_NVCC, _NEXT_NVCC = "13.0.48", "13.0.88"  # Of CUDA 13.0.0 and 13.0.1.
_REQUIREMENT = re.compile(r"^Requires-Dist: ([\w-]+?)(?:-cu\d+)?==(\d+(?:\.\d+)*)", re.MULTILINE)


def _toolkit(version: str, packages: Packages, release: Path | None) -> Path:
    assert release
    metadata = "".join(file.read_text() for file in release.glob("*.dist-info/METADATA"))
    parts = dict(_REQUIREMENT.findall(metadata))
    major = int(re.split(r"\D", version)[0])
    needed = _WHEELS if major >= 13 else (_NVCC, _RUNTIME)
    if major < 12 or not parts.keys() >= set(needed):
        message = f"CUDA {version} has no packages with nvcc. Pin a release from 12.0 on"
        raise UnavailableError(Code.NO_COMPILER, message)
    wanted = {name: parts[name] for name in needed}

    def install(root: Path) -> None:
        with progress.task(f"download CUDA {version}"):
            if major >= 13:
                _from_wheels(wanted, packages, root)
            else:  # The wheels of CUDA 12 have ptxas, but no nvcc.
                _from_conda(wanted, root)

    return packages.toolchain(f"cuda-{wanted[_NVCC]}", wanted, install)


def _from_wheels(versions: Mapping[str, str], packages: Packages, root: Path) -> None:
    """Lays the wheels out like NVIDIA's installation, which a project's build expects."""
    (unpacked := root.with_name("wheels")).mkdir()
    for name, version in versions.items():
        packages.unpack_wheel(Wheel(name, version, None), unpacked)
    for folder in unpacked.glob("nvidia/cu*/*"):
        folder.rename(root / folder.name)
    if versions[_NVCC] == _INCOMPLETE_NVCC:
        _complete(packages, root)
    (root / "lib64").symlink_to("lib")
    (root / "lib/libcudart.so").symlink_to(min(root.glob("lib/libcudart.so.*")).name)


def _complete(packages: Packages, root: Path) -> None:
    """These wheels have cicc where nvcc does not look, and lack the stubs that a link needs."""
    (root / "nvvm/bin").symlink_to("../bin")
    (later := root.with_name("later")).mkdir()
    packages.unpack_wheel(Wheel(_NVCC, _NEXT_NVCC, None), later)
    (later / "nvidia/cu13/bin/crt").rename(root / "bin/crt")


def _from_conda(versions: Mapping[str, str], root: Path) -> None:
    wanted = f"cuda-nvcc-impl =={versions[_NVCC]}", f"cuda-cudart-dev =={versions[_RUNTIME]}"
    conda.install(f"nvcc {versions[_NVCC]}", wanted, root)
    target = next(root.glob("targets/*")).relative_to(root)
    (root / "include").symlink_to(target / "include")
    (root / "lib64").symlink_to(target / "lib")


CUDA = PinnableCompiler(
    _toolkit,
    package="cuda-toolkit",
    path_folder="bin",
    home_variables=("CUDA_HOME", "CUDA_PATH"),
    program_variable="CUDACXX",
    program="bin/nvcc",
    header="include/cuda_runtime.h",
)
