"""Downloads the pinned packages of a private index, since the build's pip has no credentials."""

import contextlib
import functools
import os
import sys
import sysconfig
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from harness.config.pins import Pin, ReleasePin, is_installed
from harness.system import credentials
from harness.system.cache import Cache
from harness.system.files import hash_value
from harness.system.secrets import without_credentials
from harness.upstream.pip_settings import read_pip_settings


def private_packages(pins: Iterable[Pin], cache: Cache, offline: bool) -> list[Path]:
    """For those of the pins that the project's build installs."""
    installed = [pin for pin in pins if isinstance(pin, ReleasePin) and is_installed(pin)]
    return private_releases(installed, cache, offline)


def private_releases(installed: Sequence[ReleasePin], cache: Cache, offline: bool) -> list[Path]:
    """Returns folders of files for pip. Without credentials, an earlier step may have made them."""
    if not installed:
        return []
    settings, folders = read_pip_settings(), []
    indexes = [url for url in (settings.index_url, *settings.extra_index_urls) if url]
    can_download = not offline and any(credentials.with_credentials(u) != u for u in indexes)
    fit = sys.version_info[:2], sysconfig.get_platform(), list(map(without_credentials, indexes))
    for pin in installed:
        name = f"files-{pin.project}-{pin.version}-{hash_value(fit)[:32]}"
        if can_download:
            folder = cache.ensure("sources", name, functools.partial(_download, pin))
            if not any(folder.iterdir()):  # The package is public, or is yet to be published.
                cache.remove(folder)
        if (folder := cache.path("sources", name)).is_dir():
            folders.append(folder)
    return folders


def for_installers(folders: Sequence[Path], variables: Mapping[str, str]) -> dict[str, str]:
    """Returns the variables that offer the folders to pip and uv, after the user's own."""
    if not folders:
        return {}
    ours, own = [folder.as_uri() for folder in folders], variables.get("PIP_FIND_LINKS", "").split()
    own = own or list(map(without_credentials, read_pip_settings().find_links))
    of_uv = variables.get("UV_FIND_LINKS") or without_credentials(os.getenv("UV_FIND_LINKS", ""))
    return {
        "PIP_FIND_LINKS": " ".join([*own, *ours]),
        "UV_FIND_LINKS": ",".join(filter(None, [of_uv, *ours])),
    }


def _download(pin: ReleasePin, folder: Path) -> None:
    """Takes the release's files that this Python can install."""
    from packaging.tags import sys_tags  # These are slow to import, and few projects need them.
    from packaging.utils import parse_wheel_filename

    from harness.upstream.index import Index
    from harness.upstream.releases import Releases, version_of

    supported = set(sys_tags())
    with contextlib.closing(Index()) as index:
        for listing in index.listings(pin.project, only_private=True):
            if listing.failure:
                raise listing.failure
            for link in Releases(pin.project, listing.links).files.get(version_of(pin), ()):
                if not link.is_wheel or supported & parse_wheel_filename(link.filename)[3]:
                    index.download(link, folder / Path(link.filename).name)
