"""Reads a library: its device code, and the symbols that nothing defines. No code is run."""

import contextlib
import functools
import io
import os
import re
import shutil
import struct
import tarfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from harness.platforms.base import Target
from harness.platforms.code import DeviceCode, DeviceKernel
from harness.platforms.elf import elf_kind
from harness.platforms.names import demangle
from harness.platforms.toolchain import Disassembler, UnreadableError, output_of
from harness.results.provenance import Library
from harness.system import capacity
from harness.system.cache import Cache
from harness.system.files import hash_files
from harness.system.temporary import temporary_folder

_PACKAGE = Path(__file__).parents[1]
_READERS = "inspect/*.py", "platforms/**/*.py"  # Editing these files invalidates the cached code.


@contextlib.contextmanager
def members_of(path: Path, library: Library) -> Iterator[dict[str, Path]]:
    """Yields the files in the library's archive by name, or else its own file with no name."""
    if not library.members:
        yield {"": path}
        return
    with temporary_folder() as scratch, tarfile.open(path) as archive:
        files = [Path(scratch, str(n), Path(name).name) for n, name in enumerate(library.members)]
        for member, file in zip(archive, files, strict=True):
            file.parent.mkdir()
            with archive.extractfile(member) or io.BytesIO() as source, file.open("wb") as copy:
                shutil.copyfileobj(source, copy)
        yield dict(zip(library.members, files, strict=True))


def read_code(
    files: Mapping[str, Path], sha256: str, target: Target, tools: Disassembler, cache: Cache
) -> DeviceCode:
    subject = "code", sha256, target.name, _hash_of_readers(), str(tools.program.stat().st_size)
    try:
        return msgspec.json.decode("".join(cache.recall(*subject) or ()), type=DeviceCode)
    except msgspec.DecodeError:
        code = _read(files, target, tools)
    cache.note([msgspec.json.encode(code).decode()], *subject)
    return code


@functools.cache
def _hash_of_readers() -> str:
    ours = (path.relative_to(_PACKAGE) for pattern in _READERS for path in _PACKAGE.glob(pattern))
    return hash_files(_PACKAGE, sorted(ours))


def _read(files: Mapping[str, Path], target: Target, tools: Disassembler) -> DeviceCode:
    from elftools.common.exceptions import ELFError  # Slow to import, and unused on a cache hit.
    from elftools.elf.elffile import ELFFile

    def read_file(name: str) -> tuple[list[Any], list[DeviceKernel]]:
        try:
            with files[name].open("rb") as file:
                tables = ELFFile(file).iter_sections("SHT_DYNSYM")
                symbols = [symbol for table in tables for symbol in table.iter_symbols()]  # type: ignore[attr-defined]
            kernels = target.platform.read_kernels(files[name], target.name, tools)
        except (ELFError, struct.error, msgspec.DecodeError, LookupError, ValueError) as error:
            which = f" of {name}" if name else ""
            cause = f"{type(error).__name__}: {error}"
            raise UnreadableError(f"unknown file format{which} ({cause})") from None
        return symbols, [replace(kernel, file=name or kernel.file) for kernel in kernels]

    symbols, found = list[Any](), list[DeviceKernel]()
    for its_symbols, its_kernels in _disassemblers().map(read_file, files):
        symbols += its_symbols
        found += its_kernels
    # Each source file that uses a template has its own copy of the kernel.
    kernels = list({(each.file, each.symbol, each.sha256): each for each in found}.values())
    names = demangle([kernel.symbol for kernel in kernels], tools)
    kernels = [replace(kernel, name=names[kernel.symbol]) for kernel in kernels]
    imports = {s.name for s in symbols if s.name and s["st_shndx"] == "SHN_UNDEF"}
    return DeviceCode(sorted(kernels, key=lambda kernel: kernel.name), sorted(imports))


@functools.cache
def _disassemblers() -> ThreadPoolExecutor:
    """All libraries share one pool, which bounds how many disassemblers run at once."""
    return ThreadPoolExecutor(capacity.cores())


def registered_in(files: Iterable[Path], symbols: Collection[str]) -> set[str]:
    """Host code registers each kernel by its name, whichever GPUs it was compiled for."""
    from elftools.elf.elffile import ELFFile  # Slow to import, and few bumps lose a kernel.

    found = set[str]()
    for path in files:
        with path.open("rb") as file:
            constants = (s for s in ELFFile(file).iter_sections() if s.name.startswith(".rodata"))
            content = b"".join(b"\0" + section.data() for section in constants)
        found |= {symbol for symbol in symbols if f"\0{symbol}\0".encode() in content}
    return found


class Unresolved(NamedTuple):
    symbols: frozenset[str]
    absent_libraries: tuple[str, ...]  # These might define the symbols. The driver is often one.


def unresolved(files: Iterable[Path], tools: Disassembler) -> Unresolved:
    """Leaves out versioned symbols, because the linker found those in some library."""
    shared = [file for file in files if elf_kind(file).is_host_library]
    siblings = (str(file.parent) for file in shared if shared[1:])
    folders = *siblings, os.environ.get("LD_LIBRARY_PATH"), str(tools.libraries or "")
    variables = {"LD_LIBRARY_PATH": os.pathsep.join(filter(None, folders)), "LC_ALL": "C"}
    output = "".join(output_of("ldd", "-r", file, env=variables) for file in shared)
    symbols = re.findall(r"^undefined symbol: ([^\s,]+)\t", output, re.MULTILINE)
    # An extension module gets these from the interpreter that imports it.
    symbols = [symbol for symbol in symbols if not re.match(r"_?Py[A-Z_]", symbol)]
    return Unresolved(frozenset(symbols), tuple(re.findall(r"(\S+) => not found", output)))
