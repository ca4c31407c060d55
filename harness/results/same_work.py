"""The timed cases in which both sides give the GPU the same work. `inspect` tells `bench`."""

from pathlib import Path

import msgspec
from msgspec import Struct

from harness.results.folder import OutputFolder
from harness.results.stored import FORMAT, read_stored
from harness.results.units import Unit


class _SameWork(Struct, kw_only=True):
    format: int = FORMAT
    libraries: list[str]  # The hashes of base's and head's.
    cases: dict[str, int | None]  # With the number of multiprocessors, if that matters.


def write_same_work(folder: OutputFolder, unit: Unit, cases: dict[str, int | None]) -> None:
    stored = _SameWork(libraries=_hashes(unit), cases=cases)
    folder.add(_path(unit), msgspec.json.encode(stored))


def read_same_work(root: Path, unit: Unit, multiprocessors: int) -> set[str]:
    """A file that is missing, damaged or stale only means that every case is timed in full."""
    try:
        stored = read_stored(root / _path(unit), _SameWork)
    except ValueError:
        return set()
    cases = stored.cases if stored.libraries == _hashes(unit) else {}
    return {case for case, needed in cases.items() if needed in (None, multiprocessors)}


def _path(unit: Unit) -> str:
    return f"inputs/{unit.kernel}.{unit.target}.{unit.instance}.same-work.json"


def _hashes(unit: Unit) -> list[str]:
    return [library.sha256 for side, library in sorted(unit.libraries.items()) if side != "anchor"]
