"""What a change does to the repository's files, as far as that can explain a test that is gone."""

from typing import NamedTuple


class SourceEdits(NamedTuple):
    """Paths are from the top of the repository."""

    changed: list[str] = []
    deleted: list[str] = []  # Some of those.
    dropped_names: dict[str, list[str]] = {}  # That a file of tests had, and has no more.
    moves_pins: bool = False
