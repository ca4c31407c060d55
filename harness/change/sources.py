"""Fetches the pins that a run needs, for each side."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from harness.change.sides import NoBaselineError, Sides
from harness.codes import Code
from harness.config.pins import CompilerPin, Pin, is_installed, value_of
from harness.errors import HarnessError, InputError, UnavailableError
from harness.fetch.fetcher import Fetcher, Source
from harness.results.checks import Check, Result, Side
from harness.results.provenance import ResolvedPin
from harness.results.units import Unit


class FetchedPins(NamedTuple):
    sources: dict[tuple[Side, str], Source | HarnessError]

    def results(self) -> Iterator[Result]:
        for (side, name), source in self.sources.items():
            check = Check("fetch", side=side, pin=name)
            if isinstance(source, Source):
                yield Result.of(check, Code.FETCHED).with_figures(pin=source.resolved)
            elif isinstance(source, InputError):
                yield Result(check, "known", source.code, source.message)
            else:
                yield Result(check, "incomplete", source.code, source.message)

    def source(self, side: Side, name: str) -> Source:
        source = self.sources[side, name]
        if isinstance(source, InputError):
            raise NoBaselineError(f"the pin {name} is invalid")
        if isinstance(source, HarnessError):
            raise UnavailableError(Code.NO_SOURCE, f"{name} was not fetched")
        return source

    def is_same_on_both_sides(self, names: Iterable[str]) -> bool:
        """Compares the fetched trees, since a tag and its commit are the same value."""

        def tree(side: Side, name: str) -> Path | None:
            source = self.sources.get((side, name))
            return source.tree if isinstance(source, Source) else None

        return all(tree("head", n) and tree("head", n) == tree("base", n) for n in names)

    def resolved(self, side: Side) -> dict[str, ResolvedPin]:
        return {
            name: source.resolved
            for (owner, name), source in self.sources.items()
            if owner == side and isinstance(source, Source)
        }


def fetch_pins(sides: Sides, units: Sequence[Unit], fetcher: Fetcher) -> FetchedPins:
    """Fetches the pins that the units use, and also each moved pin, to show that it exists."""
    by_value: dict[Pin, Source | HarnessError] = {}
    sources: dict[tuple[Side, str], Source | HarnessError] = {}
    for side, project in reversed(sides.projects().items()):
        used = {
            name
            for unit in units
            for name in project.pins_of(*unit.cell)
            if not (unit.in_project_build and is_installed(project.pins[name]))
        }
        # A compiler is a large download, and a machine may lack one that it does not use.
        moved = (n for n in sides.moved_pins() if not isinstance(sides.head.pins[n], CompilerPin))
        used.update(moved if side != "anchor" else ())
        for name in sorted(used.intersection(project.pins)):
            pin = project.pins[name]
            value = value_of(pin)
            source = by_value[value] = by_value.get(value) or _fetch(pin, fetcher)
            if isinstance(source, InputError):
                if side != "base" or pin.is_from_flag:
                    raise source
                source = _bad_base_pin(source, pin, sides.head.pins.get(name))
            sources[side, name] = source
    return FetchedPins(sources)


def _bad_base_pin(error: InputError, base: Pin, head: Pin | None) -> HarnessError:
    """Returns the error for a bad pin on base. It does not block, as this change may repair it.

    But a wrong hash may mean a damaged download, so it blocks unless the change corrects the hash.
    """
    if error.code == Code.BAD_PIN or (head and head.revision == base.revision):
        return error
    advice = "If the downloaded file is right, correct the pin's hash in a separate change."
    return UnavailableError(Code.DAMAGED_DOWNLOAD, f"{error.message} {advice}")


def _fetch(pin: Pin, fetcher: Fetcher) -> Source | HarnessError:
    try:
        # A mirror can answer wrongly once, so try twice before calling the pin bad.
        with contextlib.suppress(InputError):
            return fetcher.fetch(pin)
        return fetcher.fetch(pin)
    except HarnessError as error:
        return error
    except OSError as error:
        return UnavailableError.from_os(error)
