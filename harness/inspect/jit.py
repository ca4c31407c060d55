"""Compares the device code that each side's entry point compiled while its cases ran."""

import contextlib
import functools
import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from msgspec.structs import replace

from harness.codes import Code
from harness.config import values
from harness.errors import UnavailableError
from harness.inspect.classify import LibraryCode, classify_code
from harness.inspect.reader import Unresolved, read_code
from harness.platforms.base import Target
from harness.platforms.code import DeviceCode
from harness.platforms.toolchain import Toolchains, UnreadableError
from harness.results.checks import Result, Side
from harness.results.units import Unit
from harness.runtime.jit_code import kept_files
from harness.system import capacity
from harness.system.cache import Cache
from harness.system.files import hash_file

_SIDES: tuple[Side, Side] = "head", "base"


class JitInspection:
    """Inspects the device code that the tests copy into `folder`. The units have one target."""

    def __init__(
        self, units: Sequence[Unit], folder: Path, toolchains: Toolchains, cache: Cache
    ) -> None:
        self._units, self._folder, self._toolchains, self._cache = units, folder, toolchains, cache
        self._threads, self._hash = ThreadPoolExecutor(capacity.cores()), functools.cache(hash_file)
        self._readings = dict[str, Future[DeviceCode]]()  # By the file's hash.

    def note(self, _results: Sequence[Result]) -> None:
        """Call it as the tests' results arrive, so that little is left to read at the end."""
        self._start_readings()

    def results(self) -> Iterator[Result]:
        """Yields a result for each unit whose head compiled device code."""
        self._start_readings()
        for unit in (unit for unit in self._units if self._readings_of(unit, "head")):
            check = unit.jit_check()
            try:
                head, base = (self._code(unit, side) for side in _SIDES)
            except UnavailableError as error:  # A GPU runner may have no network for the tools.
                message = f"the JIT's device code: {error.message}"
                yield Result(check, "skipped", error.code, message)
                continue
            if isinstance(head, str):
                yield Result(check, "skipped", Code.UNREADABLE_CODE, head)
            elif head.code.kernels:
                yield replace(classify_code(unit, base, head, {}, values.today()), check=check)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)

    def _start_readings(self) -> None:
        with contextlib.suppress(OSError):  # `_code` will meet the error again.
            for unit, side in itertools.product(self._units, _SIDES):
                self._readings_of(unit, side)

    def _code(self, unit: Unit, side: Side) -> LibraryCode | str:
        """Returns the side's device code, or the reason for having none."""
        if not (readings := self._readings_of(unit, side)):
            return unit.missing.get(side, f"{side} compiled no device code at run time")
        try:
            kernels = [
                replace(kernel, file=name)
                for reading, name in readings.items()
                for kernel in reading.result().kernels
            ]
        except UnreadableError as error:
            return f"the device code that {side} compiled at run time cannot be read: {error}"
        # The code has run, so none of its symbols is unresolved.
        code = DeviceCode(sorted(kernels, key=lambda kernel: kernel.name), imports=[])
        return LibraryCode(code, Unresolved(frozenset(), ()))

    def _readings_of(self, unit: Unit, side: Side) -> dict[Future[DeviceCode], str]:
        """Starts to read each new file. Returns the side's readings, each with its file's name.

        Every worker copies what it has loaded, so many files are equal. Those share one reading.
        """
        names = dict[Future[DeviceCode], str]()
        for name, path in kept_files(self._folder, Path(unit.library_path(side))):
            if (sha256 := self._hash(path)) not in self._readings:
                self._readings[sha256] = self._threads.submit(self._read, path, unit.hardware)
            names[self._readings[sha256]] = name
        return names

    def _read(self, path: Path, target: Target) -> DeviceCode:
        tools = target.platform.disassembler(self._toolchains)
        return read_code({"": path}, self._hash(path), target, tools, self._cache)
