"""The cases in which both sides give the GPU the same work. `inspect` tells `test` and `bench`."""

from pathlib import Path

from msgspec import Struct

from harness.results.checks import Stage
from harness.results.stored import FORMAT, read_stored
from harness.results.units import Unit

SUFFIX = ".same-work.json"
Cases = dict[str, int | None]  # Each with the number of multiprocessors, if that matters.


class SameWork(Struct, kw_only=True):
    format: int = FORMAT
    libraries: list[str]  # The hashes of base's and head's.
    cases: Cases  # The timed cases that are the same over many calls in a row.
    tested: Cases = {}  # The tested cases, if they are all the same.

    @classmethod
    def of(cls, unit: Unit, timed: Cases, tested: Cases) -> "SameWork":
        return cls(libraries=_hashes(unit), cases=timed, tested=tested)

    @staticmethod
    def path_of(unit: Unit) -> str:
        return f"inputs/{unit.kernel}.{unit.target}.{unit.instance}{SUFFIX}"


def read_same_work(root: Path, unit: Unit, stage: Stage, multiprocessors: int) -> set[str]:
    """A file that is missing, damaged or stale only means that every case is run in full."""
    try:
        stored = read_stored(root / SameWork.path_of(unit), SameWork)
    except ValueError:
        return set()
    if stored.libraries != _hashes(unit):
        return set()
    cases = stored.cases if stage == "bench" else stored.tested
    return {case for case, needed in cases.items() if needed in (None, multiprocessors)}


def _hashes(unit: Unit) -> list[str]:
    return [library.sha256 for side, library in sorted(unit.libraries.items()) if side != "anchor"]
