"""Finds the file that a release pin names, and unpacks it. None of its code is run."""

import contextlib
from pathlib import Path

from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import InvalidVersion, Version
from unearth import Link

from harness.config.pins import ReleasePin
from harness.errors import InputError
from harness.fetch.archive import unpack
from harness.fetch.index import Index, listed_sha256
from harness.fetch.pip_settings import read_pip_settings


def download_release(pin: ReleasePin, destination: Path) -> str:
    """Unpacks into `destination`, works beside it, and returns the archive's sha256."""
    archive = destination.with_name("archive")
    with contextlib.closing(Index(read_pip_settings())) as index:
        link, sha256 = _download(index, pin, archive)
    try:
        unpack(archive, destination, is_wheel=link.is_wheel)
    except ValueError as error:
        raise InputError(f"{pin.origin}: {link.filename}: {error}", "bad-archive") from None
    finally:
        archive.unlink()
    return sha256


def _download(index: Index, pin: ReleasePin, archive: Path) -> tuple[Link, str]:
    wanted = _version(pin)
    versions: set[Version] = set()
    others: dict[str, str] = {}  # The release's files that have another hash.
    failure = None
    for listing in index.listings(pin.project):
        failure = failure or listing.failure
        files = {link: v for link in listing.links if (v := _version_of(link, pin.project))}
        versions.update(files.values())
        kinds = {_kind(link) for link in files if pin.like and listed_sha256(link) == pin.like}
        candidates = [link for link in files if files[link] == wanted]
        for link in sorted(candidates, key=lambda link: _preference(link, kinds)):
            sha256 = listed_sha256(link)
            if not sha256 or pin.sha256 in (None, sha256):
                sha256 = index.download(link, archive)
            if pin.sha256 in (None, sha256):
                return link, sha256
            others[link.filename] = sha256

    release = f"{pin.project} {pin.version}"
    if others:
        found = "; ".join(f"{name} has {sha256}" for name, sha256 in list(others.items())[:3])
        message = f"{pin.origin}: no file of {release} has the sha256 {pin.sha256}. {found}."
        raise InputError(message, "wrong-sha256")
    if failure:
        raise failure
    newest = ", ".join(map(str, sorted(versions)[-5:]))
    hint = f"The newest are {newest}." if versions else "No version of it is listed."
    raise InputError(f"{pin.origin}: the package index has no {release}. {hint}", "bad-pin")


def _kind(link: Link) -> str:
    return "-".join(link.filename.split("-")[-3:]) if link.is_wheel else "sdist"


def _preference(link: Link, pinned_kinds: set[str]) -> tuple[bool, bool, int, str]:
    """With no hash to go by: the kind that was pinned, a pure wheel, the sdist, the rest."""
    rank = 0 if link.filename.endswith("-any.whl") else 2 if link.is_wheel else 1
    return _kind(link) not in pinned_kinds, link.is_yanked, rank, link.filename


def _version(pin: ReleasePin) -> Version:
    try:
        return Version(pin.version)
    except InvalidVersion:
        raise InputError(f"{pin.origin}: '{pin.version}' is not a version", "bad-pin") from None


def _version_of(link: Link, project: str) -> Version | None:
    parse = parse_wheel_filename if link.is_wheel else parse_sdist_filename
    try:
        name, version, *_ = parse(link.filename)
    except ValueError:
        return None
    return version if name == canonicalize_name(project) else None
