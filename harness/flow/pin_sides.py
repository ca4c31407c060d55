"""Both sides' pins. The `pins` commands need no more than that, and so check nothing out."""

import functools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from harness.config.earlier_pins import pin_at, pins_at
from harness.config.pins import Pin
from harness.config.project import Project, read_project
from harness.errors import UnavailableError
from harness.flow.place import Place, with_flags
from harness.pins.change import Change, Earlier
from harness.system.cache import Cache


class PinSides(NamedTuple):
    place: Place
    project: Project  # Head.
    base_pins: dict[str, Pin]
    head_commit: str | None = None
    base_commit: str | None = None

    def base_of(self, name: str) -> Pin | None:
        if name in self.base_pins:
            return self.base_pins[name]
        # Giving a pin's file another name must not shed its past.
        pin = self.project.pins[name]
        for old in (old for old in self.base_pins.values() if old.name not in self.project.pins):
            if old.upstream == pin.upstream or (old.holder and old.holder == pin.holder):
                return old
        if pin.holder and self.base_commit:
            return pin_at(self.project.pin_files[name], self.place.at(self.base_commit))
        return None

    def change(self, name: str, cache: Cache, offline: bool) -> Change:
        past = functools.partial(self._past, name, cache, offline)
        return Change(self.project.pins[name], self.base_of(name), past)

    def _past(self, name: str, cache: Cache, offline: bool, *, whole: bool) -> Iterator[Earlier]:
        from harness.flow.past import values_held

        pin_file = self.project.pin_files[name]
        return values_held(pin_file, self.place, self.base_commit, cache, offline, whole=whole)


def find_pin_sides(
    place: Place, base_ref: str | None, pins: Mapping[str, str], base_pins: Mapping[str, str]
) -> PinSides:
    """With no ref, base is the usual one if this clone has it. A scheduled job's clone may not."""
    tree = read_project(place.folder, place.now(), kernels=False)
    project = replace(tree, pins=with_flags(tree.pins, pins, "--pin"))
    head_commit = place.head_commit()
    try:
        commit = place.base_commit(head_commit, base_ref)
    except UnavailableError:
        commit = None
    if not commit and head_commit and place.repository and place.repository.has_edits():
        commit = head_commit
    old = pins_at(place.at(commit)) if commit else tree.pins if pins or base_pins else {}
    sides = PinSides(place, project, old, head_commit, commit)
    known = {name: pin for name in project.pins if (pin := sides.base_of(name))}
    return sides._replace(base_pins=with_flags(known, base_pins, "--base-pin"))
