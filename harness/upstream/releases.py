"""A package's releases, as the indexes list them."""

import copy
import datetime
import functools
from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.tags import Tag, sys_tags
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from harness.codes import Code
from harness.config.pins import ReleasePin
from harness.errors import InputError

if TYPE_CHECKING:  # unearth is slow to import.
    from unearth import Link


class Releases:
    def __init__(self, project: str, links: Iterable["Link"]) -> None:
        files = defaultdict(list)
        for link in links:
            if version := _version_in_name(link, project):
                files[version].append(link)
        self.files: dict[Version, list[Link]] = dict(sorted(files.items()))
        self._wanted = SpecifierSet()

    def without_excluded(self, ranges: Iterable[str]) -> "Releases":
        """Returns a view whose `allowed` leaves out the releases that a `!=` excludes."""
        view, clauses = copy.copy(self), SpecifierSet(",".join(ranges))
        view._wanted = SpecifierSet(",".join(str(c) for c in clauses if c.operator == "!="))
        return view

    def best_first(self, version: Version, like: str | None) -> list["Link"]:
        """Sorts a version's files: a pure wheel, then the sdist, this machine's wheel, and others.

        Files of the same kind as the file with the sha256 `like` come before all others.
        """
        every = (link for links in self.files.values() for link in links)
        kinds = {_kind(link) for link in every if like and listed_sha256(link) == like}

        def preference(link: "Link") -> tuple[bool, bool, int, int, str]:
            rank = 0 if link.filename.endswith("-any.whl") else 2 if link.is_wheel else 1
            return _kind(link) not in kinds, link.is_yanked, rank, _misfit(link), link.filename

        return sorted(self.files.get(version, []), key=preference)

    def why_yanked(self, version: Version, sha256: str | None = None) -> str | None:
        """Returns the reason if the file with that sha256, or else every file, was yanked."""
        files = self.files.get(version, [])
        files = [link for link in files if sha256 and listed_sha256(link) == sha256] or files
        # By file name, so that a copy in a find-links folder counts as yanked too.
        yanked = {link.filename: link.yank_reason for link in files if link.is_yanked}
        if not files or any(link.filename not in yanked for link in files):
            return None
        return next((reason for reason in yanked.values() if isinstance(reason, str)), "")

    def allowed(self) -> list[Version]:
        """Lists the final releases that are not yanked, oldest first."""
        final = (v for v in self.files if not v.is_prerelease and v in self._wanted)
        return [version for version in final if self.why_yanked(version) is None]

    def is_installable(self, version: Version, python: str) -> bool:
        """Whether the release is not yanked, and has a file that supports this Python version."""
        is_supported = any(_supports(link, python) for link in self.files[version])
        return is_supported and self.why_yanked(version) is None

    def published(self, version: Version) -> datetime.datetime | None:
        times = (link.upload_time for link in self.files.get(version, []))
        return min(filter(None, times), default=None)


def version_of(pin: ReleasePin) -> Version:
    try:
        return Version(pin.version)
    except InvalidVersion:
        raise InputError(f"{pin.origin}: '{pin.version}' is not a version", Code.BAD_PIN) from None


def listed_sha256(link: "Link") -> str | None:
    listed = (link.hash_option or {}).get("sha256")
    return listed[0].lower() if listed else None


def _supports(link: "Link", python: str) -> bool:
    try:
        return SpecifierSet(link.requires_python or "").contains(python, prereleases=True)
    except InvalidSpecifier:  # pip ignores it too.
        return True


def _misfit(link: "Link") -> int:
    """Is lowest for the wheel that pip would install here."""
    ranks, tags = _tag_ranks(), parse_wheel_filename(link.filename)[3] if link.is_wheel else ()
    return min((ranks[tag] for tag in tags if tag in ranks), default=len(ranks))


@functools.cache
def _tag_ranks() -> dict[Tag, int]:
    return {tag: rank for rank, tag in enumerate(sys_tags())}


def _kind(link: "Link") -> str:
    return "-".join(link.filename.split("-")[-3:]) if link.is_wheel else "sdist"


def _version_in_name(link: "Link", project: str) -> Version | None:
    parse = parse_wheel_filename if link.is_wheel else parse_sdist_filename
    try:
        name, version, *_ = parse(link.filename)
    except ValueError:
        return None
    return version if name == canonicalize_name(project) else None
