"""Finds where the user's project has each upstream that a shipped kernel is built from."""

import posixpath
from collections.abc import Collection, Iterator, Mapping
from pathlib import PurePosixPath
from typing import NamedTuple

from harness.config.bundled import Catalog, KnownUpstream
from harness.config.kernels import GENERATED, Kernel, Location
from harness.config.pins import GitPin, Pin, ReleasePin


class Wire(NamedTuple):
    """Where an upstream's tree lies: in a pin's whole tree, or else in the project."""

    pin: str | None
    top: str = "."
    subdir: str = "."  # The pin's, to which a kernel's paths are relative.

    def locate(self, path: str) -> Location:
        return Location(self.pin, posixpath.relpath(f"{self.top}/{path}", self.subdir))


def wires_for(
    kernel: Kernel, pins: Mapping[str, Pin], files: Collection[str], catalog: Catalog
) -> dict[str, Wire | None]:
    """Maps each of the kernel's pins to a pin or to the project's own files, or else to None."""
    needed = dict[str, set[str]]()
    for instance in kernel.instances.values():
        for pin, path in instance.locations:
            if pin and pin != GENERATED:
                needed.setdefault(pin, set()).add(path)
    wires = {
        name: next(_candidates(catalog.upstreams[name], paths, pins, files), None)
        for name, paths in sorted(needed.items())
    }
    installed = {name for instance in kernel.instances.values() for name in instance.package_pins}
    return wires | {name: _package(catalog.upstreams[name], pins) for name in sorted(installed)}


def _package(upstream: KnownUpstream, pins: Mapping[str, Pin]) -> Wire | None:
    releases = (pin for pin in pins.values() if isinstance(pin, ReleasePin))
    return next((Wire(pin.name) for pin in releases if pin.project in upstream.packages), None)


def _candidates(
    upstream: KnownUpstream, paths: set[str], pins: Mapping[str, Pin], files: Collection[str]
) -> Iterator[Wire]:
    for pin in pins.values():
        source = (pin.url, None) if isinstance(pin, GitPin) else (None, pin.project)
        if folder := upstream.folder_in(*source):
            wire = Wire(pin.name, folder, pin.subdir)
            if not any(wire.locate(path).path.startswith("..") for path in paths):
                yield wire
    ending = f"/{upstream.landmark}"
    tops = [f"./{file}".removesuffix(ending) for file in files if f"./{file}".endswith(ending)]
    for top in sorted(tops, key=len):
        wire = Wire(None, top)
        wanted = (wire.locate(path).path for path in paths)
        if all(any(PurePosixPath(file).is_relative_to(path) for file in files) for path in wanted):
            yield wire


def kernels_that_fit(
    shipped: Mapping[str, Kernel], pins: Mapping[str, Pin], files: Collection[str], catalog: Catalog
) -> list[str]:
    """Returns the kernels that need no new pin, and that a bump of the project's pins reaches."""

    def fits(kernel: Kernel) -> bool:
        wires = wires_for(kernel, pins, files, catalog).values()
        return all(wires) and any(wire and wire.pin for wire in wires)

    return [name for name, kernel in shipped.items() if fits(kernel)]
