"""Follows a wrapper wheel to the packages that hold its code."""

from collections.abc import Collection, Iterator
from email.parser import BytesHeaderParser
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from harness.config.pins import ReleasePin, check_version, is_same_version
from harness.errors import UnavailableError
from harness.pins.upstreams import Upstreams
from harness.upstream.releases import listed_sha256, version_of

_MOST_PACKAGES = 32  # A release is untrusted, and each package costs a download.


class UnpackedPackage(NamedTuple):
    version: str
    tree: Path


def with_wrapped(pin: ReleasePin, upstreams: Upstreams) -> dict[str, UnpackedPackage]:
    """Returns the pin's own package, and then each package that it wraps, by name."""
    found = {pin.project: UnpackedPackage(pin.version, upstreams.unpack(pin))}
    # A `subdir` says that the code is in the pin's own package.
    waiting = [(pin.project, pin.holder.extras if pin.holder else ())] if pin.subdir == "." else []
    for wrapper, extras in waiting:
        for name, version, its_extras in _wrapped(pin.project, found[wrapper], extras):
            if name not in found and len(found) < _MOST_PACKAGES:
                origin = f"{wrapper} {found[wrapper].version} requires {name}"
                inner = ReleasePin(
                    name=name, origin=origin, project=name, version=version, sha256=None
                )
                tree = upstreams.unpack(_for_this_machine(inner, upstreams))
                found[name] = UnpackedPackage(version, tree)
                waiting.append((name, its_extras))
    return found


def _wrapped(
    family: str, package: UnpackedPackage, extras: Collection[str]
) -> Iterator[tuple[str, str, tuple[str, ...]]]:
    """Yields the name, version and extras of each exact requirement that is part of the wrapper.

    If the wheel has code too, a part must have its version, and a name that starts with `family`.
    """
    is_empty = all(path.suffix in (".dist-info", ".pth") for path in package.tree.iterdir())
    for file in package.tree.glob("*.dist-info/METADATA"):
        for line in BytesHeaderParser().parsebytes(file.read_bytes()).get_all("Requires-Dist", ()):
            try:
                required = Requirement(str(line))
                [version] = (
                    check_version(s.version) for s in required.specifier if s.operator == "=="
                )
                marker = required.marker
                applies = not marker or any(marker.evaluate({"extra": e}) for e in ("", *extras))
            except (ValueError, KeyError):  # It is not exact, or not valid.
                continue
            name = canonicalize_name(required.name)
            is_part = name.startswith(family) and is_same_version(version, package.version)
            if applies and (is_empty or is_part):
                yield name, version, tuple(required.extras)


def _for_this_machine(pin: ReleasePin, upstreams: Upstreams) -> ReleasePin:
    """Chooses the wheel that pip would. Wheels for two platforms would differ in most files."""
    try:
        links = upstreams.releases(pin).best_first(version_of(pin), None)
    except UnavailableError:  # The cache may have the wheel from an earlier run.
        return pin
    best = next((link for link in links if link.is_wheel), None)
    return replace(pin, sha256=listed_sha256(best)) if best else pin
