"""What every platform needs to find and call its compiler and its disassembler."""

import functools
import os
import re
import shlex
import shutil
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

from harness.codes import Code
from harness.errors import InputError, UnavailableError, ask_once
from harness.system import process
from harness.system.files import hash_file, hash_value
from harness.system.text import one_line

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
    """A vendor's toolkit. It appears in the build's sandbox under `name`."""

    name: str
    root: Path
    include: tuple[str, ...]  # Relative to `root`.


class Wheel(NamedTuple):
    project: str
    version: str
    sha256: str | None  # None takes this machine's wheel.


class Packages(Protocol):
    """Downloads the tools that the machine lacks."""

    def toolchain(self, name: str, contents: object, install: Callable[[Path], object]) -> Path:
        """Returns a cached folder. `install` fills the folder if these `contents` are new."""

    def compiled(self, name: str, contents: object, make: Callable[[Path], object]) -> Path:
        """Like `toolchain`, for a tool that is made without the network."""

    def unpack_wheel(self, wheel: Wheel, folder: Path) -> None: ...


class PinnableCompiler(NamedTuple):
    """A compiler that a pin can name with `compiler:`."""

    # Returns the toolkit of a version. It gets the unpacked release of `package`, if there is one.
    toolkit: Callable[[str, Packages, Path | None], Path]
    package: str | None  # The package on the index that has the same releases as the compiler.
    home_variables: tuple[str, ...]  # They tell a project's build where the toolkit is.
    program_variable: str  # It tells CMake where the compiler is.
    program: str  # This and the next two are relative to the toolkit.
    path_folder: str  # Goes first on PATH.
    header: str  # Every compile of device code reads it.


class Toolchain(NamedTuple):
    """Paths in the flags are relative to the sandbox, so they are the same on every machine."""

    command: tuple[str, ...]
    description: str
    identity: str
    compile_flags: tuple[str, ...]
    link_flags: tuple[str, ...]
    peak_memory: int
    kit: Kit | None
    quote: Callable[[str], str] = str  # Escapes a macro's value for the command line.
    # Flags that preprocess for the GPU, if a compile lists only the files that its host pass read.
    # The name of the dependency file follows them.
    device_pass: tuple[str, ...] = ()


class HostCompiler(NamedTuple):
    command: tuple[str, ...]
    description: str
    identity: str
    glibc: tuple[int, ...]  # The version of its headers. Empty if its C library is another one.

    def for_older_runners(self, *compile_flags: str) -> tuple[str, ...]:
        """Returns the link flags that let a library load on a system older than this one."""
        if self.glibc < (2, 38):
            return ()
        # -lgcc links g++ 13's bfloat16 conversions statically. The unwinder stays shared.
        return *compile_flags, "harness/older_runners.cpp", "-lgcc"


class Toolchains:
    """Finds each compiler once, when it is first needed."""

    def __init__(self, packages: Packages) -> None:
        self.packages, self._lock = packages, threading.Lock()
        self._found = dict[object, Any]()
        self.host = functools.cache(_examine_host)

    def host_and(
        self, variable: str, find: Callable[..., T], *arguments: object
    ) -> tuple[HostCompiler, T]:
        """Examines the host's compiler and a vendor's toolkit at the same time."""
        found = process.meanwhile(lambda: self.host(variable), lambda: self.once(find, *arguments))
        return self.host(variable), found

    def once(self, find: Callable[..., T], *arguments: object) -> T:
        """`find` gets the Packages, and then `arguments`."""
        with self._lock:
            key = find, *filter(None, arguments)
            return ask_once(self._found, key, lambda: find(self.packages, *arguments))


def _examine_host(variable: str) -> HostCompiler:
    """Finds the compiler that this environment variable names, or else g++."""
    command = os.environ.get(variable, "").strip() or "g++"
    try:
        name, *arguments = shlex.split(command)
    except ValueError as error:
        raise InputError(f"{variable} is not a command: {error}") from None
    if Path(name).is_dir():  # NVCC_CCBIN may name the compiler's folder.
        name = f"{name}/g++"
    if not (program := shutil.which(name)):
        advice = "Install it (`apt install g++`)" if command == "g++" else f"Check {variable}"
        raise UnavailableError(Code.NO_COMPILER, f"{name} was not found. {advice}.")
    words = (str(Path(program).absolute()), *arguments)
    list_macros = "-E", "-dM", "-xc++", "-include", "features.h", os.devnull
    banner = process.run([*words, "-v", *list_macros], timeout=60, env={"LC_ALL": "C"}).output
    if not (version := re.search(r"(gcc|clang) version ([0-9.]+)", banner)):
        raise UnavailableError(Code.NO_COMPILER, f"{command} is neither g++ nor clang++")
    facts = re.findall(r"^(?:Target:|Configured with:|.* version ).*", banner, re.MULTILINE)
    variables = [os.environ.get(variable) for variable in COMPILER_VARIABLES]
    identity = hash_value([facts, arguments, fingerprint(Path(program)), variables])
    family = "g++" if version[1] == "gcc" else "clang++"
    minor = re.search(r"#define __GLIBC_MINOR__ (\d+)", banner)
    glibc = (2, int(minor[1])) if minor else ()
    return HostCompiler(words, f"{family} {version[2]}", identity, glibc)


def fingerprint(program: Path) -> str | int | None:
    """Returns the hash of a small file, such as a wrapper script, or the size of a large binary."""
    if not program.is_file():
        return None
    size = program.stat().st_size
    return hash_file(program) if size < 4 << 20 else size


class UnreadableError(Exception):
    """The library may be fine, but its device code cannot be read."""


class Disassembler(NamedTuple):
    """The programs that read device code."""

    program: Path
    demangler: Sequence[str]
    libraries: Path | None = None  # The vendor's runtime folder, if the loader does not search it.


def output_of(*command: str | Path, **options: Any) -> str:
    """Runs a tool, and returns its output. `options` go to `process.run`."""
    finished = process.run(list(map(str, command)), timeout=600, **options)
    if finished.returncode:
        cause = one_line(finished.output) or process.describe_exit(finished.returncode)
        raise UnreadableError(f"{Path(command[0]).name} failed: {cause}")
    return finished.stdout


def gnu_demangler() -> list[str]:
    if not (program := shutil.which("c++filt")):
        raise UnavailableError(Code.NO_COMPILER, "c++filt was not found. Install binutils.")
    return [program, "--no-recurse-limit"]
