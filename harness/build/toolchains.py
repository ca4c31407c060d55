"""Compilers: how each is found, told apart from other builds of it, and called."""

import os
import re
import shlex
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

from harness.build.cuda import Cuda, find_cuda, find_readers
from harness.build.rocm import Rocm, find_rocm
from harness.config.pins import ReleasePin
from harness.config.targets import Target
from harness.errors import InputError, UnavailableError
from harness.system import process
from harness.system.files import hash_file, hash_value
from harness.system.gpus import Platform

GIB = 1024**3
T = TypeVar("T")

# Variables that change what a compiler produces.
COMPILER_VARIABLES = (
    "CPATH",
    "CPLUS_INCLUDE_PATH",
    "LIBRARY_PATH",
    "COMPILER_PATH",
    "GCC_EXEC_PREFIX",
    "NVCC_PREPEND_FLAGS",
    "NVCC_APPEND_FLAGS",
)


class Kit(NamedTuple):
    """A vendor's toolkit, as a tree in the sandbox."""

    name: str
    root: Path
    include: tuple[str, ...]  # Relative to `root`.


class Packages(Protocol):
    """Supplies what the machine lacks."""

    def toolkit(self, name: str, wheels: Sequence[ReleasePin]) -> Path: ...

    def rocm(self) -> Path: ...


class Toolchain(NamedTuple):
    """Paths in its flags are the sandbox's, so that they are the same on every machine."""

    command: tuple[str, ...]
    description: str
    identity: str
    compile_flags: tuple[str, ...]
    link_flags: tuple[str, ...]
    peak_memory: int
    kit: Kit | None
    quote: Callable[[str], str] = str  # Makes a macro's value reach the preprocessor as it is.
    # The compile lists only the files of its host pass. With these, it preprocesses for the GPU.
    device_pass: tuple[str, ...] = ()


class _Host(NamedTuple):
    command: tuple[str, ...]
    description: str
    identity: str


class Toolchains:
    """Examines each compiler once, when it is first needed."""

    def __init__(self, packages: Packages) -> None:
        self._hosts: dict[str, _Host] = {}
        self.cuda: Callable[[], Cuda] = _once(lambda: find_cuda(packages.toolkit))
        self.cuda_readers: Callable[[], Path] = _once(lambda: find_readers(packages.toolkit))
        self.rocm: Callable[[], Rocm] = _once(lambda: find_rocm(packages.rocm))

    def for_target(self, target: Target, cuda_headers: bool = False) -> Toolchain:
        return _MAKERS[target.platform](self, target, cuda_headers)

    def host(self, variable: str) -> _Host:
        command = os.environ.get(variable, "").strip() or "g++"
        if command not in self._hosts:
            self._hosts[command] = _examine_host(variable, command)
        return self._hosts[command]


def _once(find: Callable[[], T]) -> Callable[[], T]:
    """A failure is remembered too, since it may have taken a download to show."""
    found: list[T | UnavailableError] = []

    def recall() -> T:
        if not found:
            try:
                found.append(find())
            except UnavailableError as error:
                found.append(error)
        if isinstance(found[0], UnavailableError):
            raise found[0]
        return found[0]

    return recall


def _gxx(toolchains: Toolchains, target: Target, cuda_headers: bool) -> Toolchain:
    host = toolchains.host("CXX")
    cuda = toolchains.cuda() if cuda_headers else None
    headers = (f"-isystemcuda/{folder}" for folder in cuda.include) if cuda else ()
    return Toolchain(
        command=host.command,
        description=host.description,
        identity=host.identity,
        compile_flags=("-std=c++17", "-O2", "-fPIC", "-fvisibility=hidden", *headers),
        link_flags=("-shared",),
        peak_memory=GIB,
        kit=cuda and Kit("cuda", cuda.root, cuda.include),
    )


def _nvcc(toolchains: Toolchains, target: Target, cuda_headers: bool) -> Toolchain:
    host, cuda = toolchains.host("NVCC_CCBIN"), toolchains.cuda()
    generate = f"-gencode=arch=compute_{target.architecture},code=sm_{target.architecture}"
    programs = [_fingerprint(path) for path in (cuda.nvcc, *cuda.back_ends)]
    return Toolchain(
        command=(str(cuda.nvcc),),
        description=f"nvcc {cuda.version} with {host.description}",
        identity=hash_value([cuda.version, programs, host.identity]),
        compile_flags=("-std=c++17", "-O3", generate, "-Xcompiler=-fPIC,-fvisibility=hidden"),
        link_flags=("-shared", generate, *(["-Lcuda/lib"] if cuda.from_wheels else [])),
        peak_memory=7 * GIB // 2,  # An sm90 GEMM peaks at 3.4 GB.
        kit=Kit("cuda", cuda.root, cuda.include),
        quote=lambda value: value.replace(",", r"\,"),  # nvcc splits its options at commas.
    )


def _hip(toolchains: Toolchains, target: Target, cuda_headers: bool) -> Toolchain:
    """g++ supplies the C++ library. conda-forge's clang would look for it under another triple."""
    host, rocm = toolchains.host("CXX"), toolchains.rocm()
    common = f"--target={os.uname().machine}-linux-gnu", "--rocm-path=rocm"
    language = "-x", "hip", f"--offload-arch={target.name}"
    return Toolchain(
        command=(str(rocm.clang),),
        description=f"clang {rocm.clang_version} with HIP {rocm.hip_version}",
        identity=hash_value([rocm.banner, _fingerprint(rocm.clang), host.identity]),
        compile_flags=(*common, *language, "-std=c++17", "-O3", "-fPIC", "-fvisibility=hidden"),
        link_flags=(*common, "-shared", "-Lrocm/lib", "-lamdhip64"),
        peak_memory=2 * GIB,
        kit=Kit("rocm", rocm.root, ("include",)),
        device_pass=("--offload-device-only", "-E"),
    )


_MAKERS: dict[Platform, Callable[[Toolchains, Target, bool], Toolchain]] = {
    "cpu": _gxx,
    "cuda": _nvcc,
    "hip": _hip,
}


def _examine_host(variable: str, command: str) -> _Host:
    try:
        name, *arguments = shlex.split(command)
    except ValueError as error:
        raise InputError(f"{variable} is not a command: {error}") from None
    if Path(name).is_dir():  # NVCC_CCBIN may name the compiler's folder.
        name = f"{name}/g++"
    if not (program := shutil.which(name)):
        advice = "Install it (`apt install g++`)" if command == "g++" else f"Check {variable}"
        raise UnavailableError("no-compiler", f"{name} was not found. {advice}.")
    words = (str(Path(program).absolute()), *arguments)
    banner = process.run([*words, "-v"], timeout=60, env={"LC_ALL": "C"}).output
    if not (version := re.search(r"(gcc|clang) version ([0-9.]+)", banner)):
        raise UnavailableError("no-compiler", f"{command} is neither g++ nor clang++")
    facts = re.findall(r"^(?:Target:|Configured with:|.* version ).*", banner, re.MULTILINE)
    variables = [os.environ.get(variable) for variable in COMPILER_VARIABLES]
    identity = hash_value([facts, arguments, _fingerprint(Path(program)), variables])
    return _Host(words, f"{'g++' if version[1] == 'gcc' else 'clang++'} {version[2]}", identity)


def _fingerprint(program: Path) -> str | int | None:
    """A wrapper script is hashed. For a large binary, the version and the size must do."""
    if not program.is_file():
        return None
    size = program.stat().st_size
    return hash_file(program) if size < 4 << 20 else size
