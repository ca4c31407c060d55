"""Compilers: how each is found, told apart from other builds of it, and called."""

import os
import re
import shlex
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from harness.build.cuda import Cuda, WheelSource, find_cuda
from harness.config.targets import Target
from harness.errors import InputError, UnavailableError
from harness.system import process
from harness.system.files import hash_file, hash_value

GIB = 1024**3

# Variables that change what a compiler produces.
_VARIABLES = (
    "CPATH",
    "CPLUS_INCLUDE_PATH",
    "LIBRARY_PATH",
    "COMPILER_PATH",
    "GCC_EXEC_PREFIX",
    "NVCC_PREPEND_FLAGS",
    "NVCC_APPEND_FLAGS",
)


class Toolchain(NamedTuple):
    """Paths in its flags are the sandbox's, so that they are the same on every machine."""

    command: tuple[str, ...]
    description: str
    identity: str
    compile_flags: tuple[str, ...]
    link_flags: tuple[str, ...]
    peak_memory: int
    cuda: Cuda | None
    quote: Callable[[str], str] = str  # Makes a macro's value reach the preprocessor as it is.


class _Host(NamedTuple):
    command: tuple[str, ...]
    description: str
    identity: str


class Toolchains:
    """Examines each compiler once, when it is first needed."""

    def __init__(self, wheels: WheelSource) -> None:
        self._wheels = wheels
        self._hosts: dict[str, _Host] = {}
        self._cuda: Cuda | UnavailableError | None = None

    def for_target(self, target: Target, cuda_headers: bool = False) -> Toolchain:
        return _MAKERS[target.toolchain](self, target, cuda_headers)

    def host(self, variable: str) -> _Host:
        command = os.environ.get(variable, "").strip() or "g++"
        if command not in self._hosts:
            self._hosts[command] = _examine_host(variable, command)
        return self._hosts[command]

    def cuda(self) -> Cuda:
        if self._cuda is None:
            try:
                self._cuda = find_cuda(self._wheels)
            except UnavailableError as error:
                self._cuda = error
        if isinstance(self._cuda, UnavailableError):
            raise self._cuda
        return self._cuda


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
        cuda=cuda,
    )


def _nvcc(toolchains: Toolchains, target: Target, cuda_headers: bool) -> Toolchain:
    host, cuda = toolchains.host("NVCC_CCBIN"), toolchains.cuda()
    arch = target.name.removeprefix("sm") + "a" * target.exact
    generate = f"-gencode=arch=compute_{arch},code=sm_{arch}"
    programs = [_fingerprint(path) for path in (cuda.nvcc, *cuda.back_ends)]
    return Toolchain(
        command=(str(cuda.nvcc),),
        description=f"nvcc {cuda.version} with {host.description}",
        identity=hash_value([cuda.version, programs, host.identity]),
        compile_flags=("-std=c++17", "-O3", generate, "-Xcompiler=-fPIC,-fvisibility=hidden"),
        link_flags=("-shared", generate, *(["-Lcuda/lib"] if cuda.from_wheels else [])),
        peak_memory=7 * GIB // 2,  # An sm90 GEMM peaks at 3.4 GB.
        cuda=cuda,
        quote=lambda value: value.replace(",", r"\,"),  # nvcc splits its options at commas.
    )


_MAKERS: dict[str, Callable[[Toolchains, Target, bool], Toolchain]] = {"g++": _gxx, "nvcc": _nvcc}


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
    variables = [os.environ.get(variable) for variable in _VARIABLES]
    identity = hash_value([facts, arguments, _fingerprint(Path(program)), variables])
    return _Host(words, f"{'g++' if version[1] == 'gcc' else 'clang++'} {version[2]}", identity)


def _fingerprint(program: Path) -> str | int | None:
    """A wrapper script is hashed. For a large binary, the version and the size must do."""
    if not program.is_file():
        return None
    size = program.stat().st_size
    return hash_file(program) if size < 4 << 20 else size
