"""Which tags are releases, and in what order. Pure."""

import re
from collections import Counter
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple

from packaging.version import InvalidVersion, Version

# A bare number is no version: some projects tag every pull request that CI runs on.
_VERSIONED = re.compile(
    r"(?P<series>(?:[A-Za-z][\w-]*?[-_/])??(?:[vV](?=\d)|(?=\d+\.\d)))(?P<version>.+)"
)
_NUMBERS = re.compile(r"\d+(?:[._]\d+)*")


class Release(NamedTuple):
    version: Version
    series: str  # The `rocm-` of `rocm-6.4.1`. Versions compare only within one.
    tag: str


def releases_among(tags: Iterable[str], pattern: str | None) -> list[Release]:
    """Oldest first. With a pattern, every tag that matches is one."""
    found = (_release(tag, pattern) for tag in tags if not pattern or fnmatchcase(tag, pattern))
    return sorted(filter(None, found))


def newest(releases: list[Release], series: str | None) -> Release | None:
    """The last final one. With no series given: `v`, plain numbers, or else the longest."""
    final = [release for release in releases if not release.version.is_prerelease]
    sizes = Counter(release.series for release in final)
    if series not in sizes:
        series = max(sizes, key=lambda name: (name == "v", name == "", sizes[name]), default=None)
    return next((release for release in reversed(final) if release.series == series), None)


def _release(tag: str, pattern: str | None) -> Release | None:
    try:
        if match := _VERSIONED.fullmatch(tag):
            version = Version(match["version"])
            if pattern or not version.is_devrelease:
                return Release(version, "" if pattern else match["series"].lower(), tag)
    except InvalidVersion:
        pass
    if not pattern:
        return None
    numbers = _NUMBERS.search(tag)
    return Release(Version(numbers[0].replace("_", ".") if numbers else "0"), "", tag)
