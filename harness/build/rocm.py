"""Finds ROCm: the machine's own, or else one that is put together from packages."""

import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from harness.errors import InputError, UnavailableError
from harness.system import process
from harness.system.text import one_line

RocmSource = Callable[[], Path]  # The root of one from packages.


class Rocm(NamedTuple):
    root: Path
    clang: Path
    clang_version: str
    banner: str  # It names the commit, which AMD's builds of one version differ in.
    hip_version: str

    def tool(self, name: str) -> Path:
        if not (program := self.clang.with_name(name)).is_file():
            raise UnavailableError("no-compiler", f"{program} was not found")
        return program


def find_rocm(packages: RocmSource) -> Rocm:
    choice = os.environ.get("KERNEL_HARNESS_ROCM", "").lower() or "auto"
    if choice not in ("auto", "packages"):
        raise InputError(f"KERNEL_HARNESS_ROCM must be 'auto' or 'packages', not '{choice}'")
    return _examine((choice == "auto" and _own_root()) or packages())


def _own_root() -> Path | None:
    if named := os.environ.get("ROCM_PATH"):
        if not _clang(Path(named)):
            message = f"ROCM_PATH is {named}, which lacks llvm/bin/clang++ or HIP's headers"
            raise UnavailableError("no-compiler", message)
        return Path(named).resolve()
    hipcc = shutil.which("hipcc")
    places = *([Path(hipcc).resolve().parents[1]] if hipcc else []), Path("/opt/rocm")
    return next((root.resolve() for root in places if _clang(root)), None)


def _clang(root: Path) -> Path | None:
    """None too for a ROCm that can only run code."""
    programs = (root / folder / "bin/clang++" for folder in ("llvm", "lib/llvm"))
    has_headers = (root / "include/hip/hip_version.h").is_file()
    return next((path for path in programs if has_headers and path.is_file()), None)


def _examine(root: Path) -> Rocm:
    clang = _clang(root)
    assert clang
    banner = process.run([str(clang), "--version"], timeout=60).output.partition("\n")[0]
    if not (version := re.search(r"clang version ([0-9.]+)", banner)):
        raise UnavailableError("no-compiler", f"{clang} does not work: {one_line(banner)}")
    header = (root / "include/hip/hip_version.h").read_text(errors="replace")
    hip = re.findall(r"#define HIP_VERSION_(?:MAJOR|MINOR) +(\d+)", header)
    return Rocm(root, clang, version[1], banner, ".".join(hip))
