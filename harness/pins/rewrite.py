"""Edits only the bytes of a pin's value, then reads the result back to check the edit.

Every function raises ValueError if it has no safe edit.
"""

import base64
import contextlib
import hashlib
import itertools
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from harness.config.held_pins import Held
from harness.config.pins import is_same_version
from harness.config.values import is_commit
from harness.pin_formats.data import as_scalar, scalars
from harness.pin_formats.entry import Archive, Edit, Entry, Traced
from harness.pin_formats.ranges import allows, spelled_as_bound
from harness.pin_formats.textfile import TextFile

_ALGORITHMS = {32: "md5", 40: "sha1", 56: "sha224", 64: "sha256", 96: "sha384", 128: "sha512"}


class Download(NamedTuple):
    digest: Callable[[str], bytes]  # By the algorithm's name.
    top_folder: str | None


class Companions(NamedTuple):
    """Sources of the checksums and folder names that must change together with the ref."""

    download: Callable[[str], Download]
    hashes: Callable[[], Sequence[str]]  # The sha256 of each file of the new release.


def rewrite_pin_file(content: bytes, values: Mapping[str, str]) -> bytes:
    """Sets top-level keys in pins/NAME.yaml."""
    file = TextFile(content)
    written = scalars(file.text)
    if missing := values.keys() - written.keys():
        raise ValueError(f"`{min(missing)}` is not a top-level key of the file")
    content = file.edited(
        _edit(written[key].value, as_scalar(value) if written[key].unquoted else value)
        for key, value in values.items()
    )
    expected = {key: each.value.text for key, each in written.items()} | dict(values)
    actual = {key: each.value.text for key, each in scalars(TextFile(content).text).items()}
    if actual != expected:
        raise ValueError("the edited file would not have the intended values. Edit it by hand")
    return content


def rewrite_held(
    content: bytes, ref: str, read: Callable[[TextFile], Held], companions: Companions
) -> bytes:
    """Sets the ref in a project file that holds the pin, such as CMakeLists.txt."""
    file = TextFile(content)
    before = read(file)
    for entry in _uses(before):
        if entry.refuses_bump:
            raise ValueError(entry.refuses_bump)
        if entry.refuses_commit and is_commit(ref):
            raise ValueError(f"the file cannot take a commit hash: {entry.refuses_commit}")
    # Edit the ref first: only then does the file say which archive to download.
    edits = (edit for entry in _uses(before) for edit in _ref(entry, before.pin.revision, ref))
    file = TextFile(file.edited(_disjoint(edits)))
    edits = (edit for entry in _uses(read(file)) for edit in _companions(entry, companions))
    content = file.edited(_disjoint(edits))

    after = read(TextFile(content))
    is_respelled = after.entries[0].bound and is_same_version(after.pin.revision, ref)
    if not (after.pin.revision == ref or is_respelled) or len(after.entries) != len(before.entries):
        raise ValueError(f"the edited file would pin {after.pin.revision}. Edit it by hand")
    if shared := _bystanders(before) - _bystanders(after):
        other = min(name for name, _ in shared)
        raise ValueError(f"{other} shares the pin's value, and would move too")
    return content


def rewrite_for_trial(
    content: bytes, ref: str, read: Callable[[TextFile], Held], companions: Companions
) -> bytes:
    """Like `rewrite_held`, but a range only has to let an installer take `ref`."""
    file = TextFile(content)
    entries = read(file).entries
    ranges = [entry.ref for entry in entries if entry.ref and entry.bound and not entry.hashes]
    if len(ranges) == len(entries):
        if all(allows(each.text, Version(ref)) for each in ranges):
            return content
        with contextlib.suppress(ValueError):  # A range that is built from parts has no such edit.
            return file.edited(_disjoint(_edit(each, f"=={ref}") for each in ranges))
    return rewrite_held(content, ref, read, companions)


def _ref(entry: Entry, old: str, ref: str) -> Iterator[Edit]:
    if entry.ref and entry.bound:
        yield _edit(entry.bound, spelled_as_bound(entry.ref.text, Version(ref)))
        return
    if entry.ref and entry.ref.text == f"v{old}":  # A package's version may start with "v".
        old, ref = f"v{old}", f"v{ref}"
    if not entry.ref or entry.ref.text.lower() != old.lower():
        return  # This variable has only part of the ref. The entry with the whole ref edits it.
    edit = _edit(entry.ref, ref)
    is_whole = entry.unquoted and edit.text == ref
    yield edit._replace(text=as_scalar(ref)) if is_whole else edit
    if entry.archive:
        for repeat in entry.archive.repeats:
            is_verbatim = repeat.text == entry.ref.text
            yield _edit(repeat, ref if is_verbatim else re.sub(r"^v(?=\d)", "", ref))
        for qualifier in entry.archive.qualifiers:
            yield _edit(qualifier, "" if is_commit(ref) else "refs/tags/")


def _companions(entry: Entry, companions: Companions) -> Iterator[Edit]:
    if entry.hashes:
        option = entry.hashes.text[: len("--hash=")]
        options = (f"{option}sha256:{digest}" for digest in companions.hashes())
        yield _edit(entry.hashes, entry.hash_gap.join(options))
    if entry.archive and (entry.archive.checksum or entry.archive.top_folder):
        yield from _archive(entry.archive, companions)


def _archive(archive: Archive, companions: Companions) -> Iterator[Edit]:
    if not archive.url.known:
        raise ValueError(f"the URL {archive.url.text} cannot be evaluated to renew its checksum")
    download = companions.download(archive.url.text)
    if old := archive.checksum:
        yield _edit(old, _checksum_like(old.text, download))
    if archive.top_folder:
        if not download.top_folder:
            raise ValueError("the new archive has no single top folder for `strip_prefix`")
        yield _edit(archive.top_folder, download.top_folder)


def _checksum_like(old: str, download: Download) -> str:
    algorithm, dash, _ = old.partition("-")
    if dash and algorithm in _ALGORITHMS.values():  # Bazel's `integrity`.
        return f"{algorithm}-{base64.b64encode(download.digest(algorithm)).decode()}"
    if len(old) not in _ALGORITHMS:
        raise ValueError(f"the checksum {old} uses an unknown algorithm")
    digits = download.digest(_ALGORITHMS[len(old)]).hex()
    return digits.upper() if old.isupper() else digits


def _edit(value: Traced, wanted: str) -> Edit:
    if value.text == wanted:
        return Edit(0, 0, "")
    if not (edit := value.edit(wanted)):
        raise ValueError(f"{value.text} is built from parts, and editing one cannot give {wanted}")
    return edit


def _disjoint(edits: Iterator[Edit]) -> list[Edit]:
    ordered = sorted(set(edits))
    for one, other in itertools.pairwise(ordered):
        if other.start < one.end:
            raise ValueError(f"one value would have to become both {one.text} and {other.text}")
    return ordered


def _uses(held: Held) -> Iterator[Entry]:
    for entry in held.entries:
        has_checksum = any(each.archive and each.archive.checksum for each in entry.with_sharers())
        for each in entry.with_sharers():
            # Skip a bare variable: it would refuse over the checksum, which the archive renews.
            if each is entry or each.archive or each.url or not has_checksum:
                yield each


def _bystanders(held: Held) -> set[tuple[str, str]]:
    """Returns the name and value of the file's other pins, which a bump must not change."""

    def value(entry: Entry) -> str:
        return entry.archive.url.text if entry.archive else entry.ref.text if entry.ref else ""

    return {
        (entry.name, value(entry)) for entry in held.others if entry.evident and not entry.compiler
    }


def download(url: str, archive: Path) -> Download:
    from unearth import Link  # Slow to import, and most bumps download nothing.

    from harness.upstream.index import Index

    with contextlib.closing(Index()) as index:
        index.download(Link(url), archive)

    def digest(algorithm: str) -> bytes:
        with archive.open("rb") as file:
            return hashlib.file_digest(file, algorithm).digest()

    try:
        tops = {name.removeprefix("./").partition("/")[0] for name in _members(archive)} - {"", "."}
    except (tarfile.TarError, zipfile.BadZipFile, EOFError):
        raise ValueError(f"{url} is not an archive") from None
    top = tops.pop() if len(tops) == 1 else ""
    # The name will be written into a build file between quotes, so allow only safe characters.
    return Download(digest, top if re.fullmatch(r"[\w.+-]+", top, re.A) else None)


def _members(archive: Path) -> Iterator[str]:
    if zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as file:
            yield from file.namelist()
    else:
        with tarfile.open(archive) as tar:
            yield from (member.name for member in tar)
