"""Finds the pins in a folder, and tells which are fixed and which float."""

import os
import posixpath
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace
from packaging.version import VERSION_PATTERN

from harness.errors import UnavailableError
from harness.pin_formats.entry import ANY_HASH, FULL_HASH, VERSION_TAG, Entry, Traced
from harness.pin_formats.submodules import submodule_entries
from harness.pin_formats.table import read_entries, selectors, worth_reading
from harness.pin_formats.textfile import TextFile
from harness.system.git import GITLINK, Git
from harness.system.repository import Repository
from harness.system.secrets import without_credentials
from harness.system.snapshot import WorkingTree
from harness.system.text import one_line, printable
from harness.system.urls import canonical, check_url, located
from harness.upstream.refs import look_up
from harness.upstream.remote import Remote

PinState = Literal["pinned", "floating", "unresolved"]

_STAGED = re.compile(r"\d{6} \w+ \d\t")
_LOOKUP_SECONDS = 5  # For all upstreams together.


class DiscoveredPin(Struct, frozen=True, kw_only=True):
    name: str
    url: str | None
    ref: str | None
    file: str
    form: str
    state: PinState
    guessed: bool = False  # The state comes from the ref's spelling, and not from the upstream.
    package: str | None = None
    compiler: str | None = None
    line: int | None = None
    entry: str | None = None  # The `entry:` value that selects this pin.
    branch: str | None = None  # A first guess for `track:`.
    is_lower_bound: bool = False  # A `floating` range, whose lower bound a pin file can hold.


class DuplicatePin(Struct, frozen=True):
    upstream: str
    agree: bool
    places: list[str]


class UnreadFile(Struct, frozen=True):
    file: str
    cause: str


class Discovery(Struct, frozen=True):
    pins: list[DiscoveredPin]
    twice: list[DuplicatePin]
    unread: list[UnreadFile]


def discover(folder: Path, offline: bool) -> Discovery:
    repository = Repository.around(folder)
    tree = WorkingTree(repository.top if repository else folder)
    paths = list(_files(folder, is_tracked=repository is not None))
    if tree.top != folder:  # The folder's submodules are declared at the top of the repository.
        paths.insert(0, os.path.relpath(tree.top / ".gitmodules", folder))
    pins, unread = list[DiscoveredPin](), list[UnreadFile]()
    for path in paths:
        try:
            if posixpath.basename(path) == ".gitmodules":
                pins += _submodules(tree, folder, path)
            elif content := worth_reading(f"{folder}/{path}"):
                pins += _in_file(TextFile(content), path, f"{folder.name}/{path}")
        except (ValueError, OSError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            unread.append(UnreadFile(one_line(path), one_line(without_credentials(str(cause)))))
    pins.sort(key=lambda found: (found.package is not None, found.file))
    pins = [_fit_to_show(found) for found in (pins if offline else _check_guesses(pins, folder))]
    return Discovery(pins, list(_duplicates(pins)), unread)


def _files(folder: Path, is_tracked: bool) -> Iterator[str]:
    """Lists the files that git does not ignore, including those in checked-out submodules."""
    listing = "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--stage"
    entries = Git(folder).must(*listing).data.split(b"\0")[:-1] if is_tracked else []
    if not entries:
        yield from _walk(folder)
    for entry in dict.fromkeys(map(os.fsdecode, entries)):
        staged = _STAGED.match(entry)
        path = entry[staged.end() :] if staged else entry
        if not entry.startswith(f"{GITLINK} "):
            yield path
        elif (folder / path / ".git").exists() and not (folder / path).is_symlink():
            yield from (f"{path}/{inner}" for inner in _files(folder / path, is_tracked))


def _walk(folder: Path) -> Iterator[str]:
    for place, folders, names in os.walk(folder):
        if "pyvenv.cfg" in names:  # A virtualenv holds other people's packages.
            names = folders[:] = []
        folders[:] = sorted(set(folders) - {".git", "node_modules"})
        prefix = place[len(str(folder)) :].lstrip("/")
        yield from (posixpath.join(prefix, name) for name in sorted(names))


def _submodules(tree: WorkingTree, folder: Path, path: str) -> Iterator[DiscoveredPin]:
    for entry in submodule_entries(tree, os.path.relpath((folder / path).parent, tree.top)):
        place = tree.top / str(entry.variable)
        if place.is_relative_to(folder):
            yield _found(entry, str(place.relative_to(folder)))


def _in_file(file: TextFile, path: str, longer_path: str) -> Iterator[DiscoveredPin]:
    entries = read_entries(file.text, longer_path)
    for entry, selector in zip(entries, selectors(entries), strict=True):
        if entry.evident:
            yield replace(_found(entry, path), line=file.line_at(entry.ref_offset), entry=selector)


def _found(entry: Entry, file: str) -> DiscoveredPin:
    ref, url = entry.ref, entry.url or (entry.archive and entry.archive.url)
    guessed = False
    if (ref and not ref.known) or (url and not _is_known(url)):
        state: PinState = "unresolved"
    elif entry.archive and entry.archive.checksum:
        state = "pinned"
    elif not ref or entry.is_range:
        state = "floating"
    elif entry.package or entry.compiler:
        # A script may replace a placeholder, such as ==PREV_VERSION.
        state = "pinned" if _is_version(ref.text) else "unresolved"
    elif FULL_HASH.fullmatch(ref.text):
        state = "pinned"
    else:
        looks_fixed = ANY_HASH.fullmatch(ref.text) or VERSION_TAG.fullmatch(ref.text)
        state, guessed = "pinned" if looks_fixed else "floating", True
    return DiscoveredPin(
        name=entry.name,
        url=url.text if url else None,
        ref=ref.text if ref else None,
        file=file,
        form=entry.form,
        state=state,
        guessed=guessed,
        package=entry.package,
        compiler=entry.compiler,
        branch=entry.branch,
        is_lower_bound=entry.bound is not None,
    )


def _is_version(text: str) -> bool:
    return bool(re.fullmatch(VERSION_PATTERN, text, re.VERBOSE | re.IGNORECASE))


def _is_known(url: Traced) -> bool:
    """Ignores credentials: a `$TOKEN` in a URL does not change which repository it names."""
    credentials = re.match(r"[\w+]+://[^/]*@", url.text)
    return url.slice(credentials.end() if credentials else 0).known


def _check_guesses(pins: list[DiscoveredPin], folder: Path) -> Iterator[DiscoveredPin]:
    """Replaces each guessed state with the true state, if the upstream answers in time."""
    deadline = time.monotonic() + _LOOKUP_SECONDS

    def list_refs(url: str) -> dict[str, str] | None:
        try:
            seconds_left = max(deadline - time.monotonic(), 0.001)
            return Remote(check_url(located(url, folder))).names(seconds_left)
        except (ValueError, UnavailableError):
            return None

    urls = list(dict.fromkeys(found.url for found in pins if found.guessed and found.url))
    with ThreadPoolExecutor(16) as pool:
        refs_by_url = dict(zip(urls, pool.map(list_refs, urls), strict=True))
    for found in pins:
        refs = refs_by_url[found.url] if found.guessed and found.url else None
        if refs is None:
            yield found
        else:
            yield replace(found, state=_state_among(refs, str(found.ref)), guessed=False)


def _state_among(refs: dict[str, str], ref: str) -> PinState:
    if resolved := look_up(ref, refs):
        return "pinned" if resolved.kind == "tag" else "floating"
    return "pinned" if ANY_HASH.fullmatch(ref) else "unresolved"


def _fit_to_show(found: DiscoveredPin) -> DiscoveredPin:
    texts = {key: getattr(found, key) for key in ("name", "url", "ref", "file", "entry", "branch")}
    return replace(found, **{k: printable(without_credentials(v)) for k, v in texts.items() if v})


def _duplicates(pins: list[DiscoveredPin]) -> Iterator[DuplicatePin]:
    by_upstream = defaultdict(list)
    for found in pins:
        if found.state == "pinned" and (found.package or found.compiler or found.url):
            by_upstream[found.package or found.compiler or canonical(str(found.url))].append(found)
    for upstream, members in by_upstream.items():
        if len(members) > 1:
            refs = sorted((str(found.ref) for found in members), key=len)
            is_short = ANY_HASH.fullmatch(refs[0])
            agree = all(r == refs[-1] or (is_short and refs[-1].startswith(r)) for r in refs)
            places = [f"{m.file}:{m.line}" if m.line else m.file for m in members]
            yield DuplicatePin(upstream, agree, places)
