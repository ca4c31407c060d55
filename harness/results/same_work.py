"""The timed cases in which both sides give the GPU the same work. `inspect` tells `bench`."""

from pathlib import Path

from msgspec import Struct

from harness.results.stored import FORMAT, read_stored
from harness.results.units import Unit

SUFFIX = ".same-work.json"


class SameWork(Struct, kw_only=True):
    format: int = FORMAT
    libraries: list[str]  # The hashes of base's and head's.
    cases: dict[str, int | None]  # With the number of multiprocessors, if that matters.

    @classmethod
    def of(cls, unit: Unit, cases: dict[str, int | None]) -> "SameWork":
        return cls(libraries=_hashes(unit), cases=cases)

    @staticmethod
    def path_of(unit: Unit) -> str:
        return f"inputs/{unit.kernel}.{unit.target}.{unit.instance}{SUFFIX}"


def read_same_work(root: Path, unit: Unit, multiprocessors: int) -> set[str]:
    """A file that is missing, damaged or stale only means that every case is timed in full."""
    try:
        stored = read_stored(root / SameWork.path_of(unit), SameWork)
    except ValueError:
        return set()
    cases = stored.cases if stored.libraries == _hashes(unit) else {}
    return {case for case, needed in cases.items() if needed in (None, multiprocessors)}


def _hashes(unit: Unit) -> list[str]:
    return [library.sha256 for side, library in sorted(unit.libraries.items()) if side != "anchor"]
