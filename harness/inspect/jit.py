"""Compares the device code that each side's entry point compiled while its cases ran."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from msgspec.structs import replace

from harness.codes import Code
from harness.config import values
from harness.errors import UnavailableError
from harness.inspect.classify import LibraryCode, classify_code
from harness.inspect.reader import Unresolved, read_code
from harness.platforms.toolchain import Disassembler, Toolchains, UnreadableError
from harness.results.checks import Result, Side
from harness.results.units import Unit, Work, tests_of
from harness.runtime.batch import after_all
from harness.runtime.jit_code import folder_of
from harness.system.cache import Cache
from harness.system.files import hash_file, hash_value

_SIDES: tuple[Side, Side] = "head", "base"


class JitInspection:
    """Inspects the device code that the tests copy into `folder`."""

    def __init__(
        self, work: Sequence[Work], folder: Path, toolchains: Toolchains, cache: Cache
    ) -> None:
        self._subject = [item.unit for item in work], folder, toolchains, cache
        self._background = ThreadPoolExecutor(1)
        # Pass the tests' results to `note`. It then fills the cache while the tests' processes end.
        self.note = after_all(tests_of(work), lambda: self._background.submit(self._inspect))

    def results(self) -> list[Result]:
        """Looks at the folder again, since shrinking may have added code."""
        self._background.shutdown()
        return self._inspect()

    def close(self) -> None:
        self._background.shutdown()

    def _inspect(self) -> list[Result]:
        return list(inspect_jit_code(*self._subject))


def inspect_jit_code(
    units: Sequence[Unit], top: Path, toolchains: Toolchains, cache: Cache
) -> Iterator[Result]:
    """Yields a result for each unit whose head compiled device code."""
    for unit in (unit for unit in units if _paths(unit, "head", top)):
        check = unit.jit_check()
        try:
            tools = unit.hardware.platform.disassembler(toolchains)
        except UnavailableError as error:  # A GPU runner may have no network, and never needed it.
            yield Result(check, "skipped", error.code, f"the JIT's device code: {error.message}")
            continue
        with ThreadPoolExecutor() as threads:
            reading = [threads.submit(_read, unit, side, top, tools, cache) for side in _SIDES]
        head, base = (each.result() for each in reading)
        if isinstance(head, str):
            yield Result(check, "skipped", Code.UNREADABLE_CODE, head)
        elif head.code.kernels:
            yield replace(classify_code(unit, base, head, {}, values.today()), check=check)


def _read(
    unit: Unit, side: Side, top: Path, tools: Disassembler, cache: Cache
) -> LibraryCode | str:
    """Returns the side's device code, or the reason for having none."""
    # Each worker has copied what it loaded, so many files are the same.
    if not (by_hash := {hash_file(path): path for path in _paths(unit, side, top)}):
        return unit.missing.get(side, f"{side} compiled no device code at run time")
    files = {path.stem: path for path in by_hash.values()}
    try:
        code = read_code(files, hash_value([[*by_hash], [*files]]), unit.hardware, tools, cache)
    except UnreadableError as error:
        return f"the device code that {side} compiled at run time cannot be read: {error}"
    # The code has run, so none of its symbols is unresolved.
    return LibraryCode(replace(code, imports=[]), Unresolved(frozenset(), ()))


def _paths(unit: Unit, side: Side, top: Path) -> list[Path]:
    return sorted(folder_of(top, Path(unit.library_path(side))).glob("*"))
