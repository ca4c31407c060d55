"""Reads a pin's value out of the file that the repository keeps it in."""

import os
import posixpath
import re
from pathlib import PurePosixPath
from typing import NamedTuple

from harness.codes import Code
from harness.config.pin_file import PinFile, PinKeys
from harness.config.pins import (
    CompilerPin,
    GitPin,
    Holder,
    Pin,
    ProjectFiles,
    ReleasePin,
    check_version,
    is_same_version,
)
from harness.config.values import check_ref, is_commit
from harness.errors import InputError, UnavailableError
from harness.pin_formats.entry import Entry
from harness.pin_formats.lines import read_pattern
from harness.pin_formats.submodules import submodule_entries
from harness.pin_formats.table import read_entries, selectors
from harness.pin_formats.textfile import TextFile
from harness.platforms import COMPILERS
from harness.system.snapshot import MissingSubmoduleError
from harness.system.text import some_of
from harness.system.urls import canonical, check_url, located, repository_name


class Held(NamedTuple):
    pin: Pin
    entries: list[Entry]  # The pin's entries. There are several if the file repeats the value.
    others: list[Entry]  # The file's other entries.


def read_held(pin_file: PinFile, files: ProjectFiles) -> Held:
    file = pin_file.keys.file
    assert file
    try:
        path = files.from_top(file)
        is_gitmodules = PurePosixPath(path).name == ".gitmodules"
        if not is_gitmodules and (text := files.snapshot.read(path)) is not None:
            return read_text(pin_file, files, TextFile(text))
        return _read_submodule(pin_file, files, path)
    except MissingSubmoduleError as error:
        advice = "Fetch that commit there" if files.earlier else "Run `git submodule update --init`"
        code = Code.BASE_LACKS_FILE if files.earlier else Code.STALE_SUBMODULE
        raise UnavailableError(code, f"{file} {error}. {advice}.") from None
    except ValueError as error:
        raise pin_file.document.error(f"{file}: {error}", "file") from None


def read_text(pin_file: PinFile, files: ProjectFiles, text: TextFile) -> Held:
    """Raises ValueError, with a message for the caller to put after the file's name."""
    keys, file = pin_file.keys, os.path.normpath(str(pin_file.keys.file))
    if re.search(r"(?m)^<{7} ", text.text):
        raise ValueError("the file has a merge conflict")
    if keys.pattern:
        entries = chosen = read_pattern(text.text, keys.pattern, pin_file.name)
        if not entries:
            raise ValueError("the pattern matches nothing")
    else:
        entries = read_entries(text.text, files.from_top(file), guess=True)
        chosen = _choose(entries, pin_file, files)
    if not all(_agree(chosen[0], entry) for entry in chosen):
        names = (name for name, e in zip(selectors(entries), entries, strict=True) if e in chosen)
        choose = f"Choose with `entry:` {some_of(names, 8)}"
        advice = "Narrow the pattern" if keys.pattern else choose
        raise ValueError(f"the file gives {pin_file.name} different values. {advice}")
    line = text.line_at(chosen[0].ref_offset)
    chosen_ids = set(map(id, chosen))
    others = [entry for entry in entries if id(entry) not in chosen_ids]
    # The build could use any entry with the same name, so the URLs of all such entries count.
    called = {entry.name.lower() for entry in chosen}
    sources = [*chosen, *(entry for entry in others if entry.name.lower() in called)]
    pin = _as_pin(sources, _holder(file, chosen), pin_file, files, f"{file}:{line}")
    return Held(pin, chosen, others)


def _agree(one: Entry, other: Entry) -> bool:
    if one.bound and other.bound:
        return is_same_version(one.bound.text, other.bound.text)
    return len({(ref := entry.value or entry.ref) and ref.text for entry in (one, other)}) == 1


def _holder(file: str, chosen: list[Entry]) -> Holder:
    """One exact requirement among the entries makes the pin exact."""
    first, is_bound = chosen[0], all(entry.bound for entry in chosen)
    ranges = dict.fromkeys(entry.ref.text for entry in chosen if entry.ref and is_bound)
    extras = dict.fromkeys(extra for entry in chosen for extra in entry.extras)
    return Holder(file, first.form, first.patched, first.name, tuple(ranges), tuple(extras))


def _read_submodule(pin_file: PinFile, files: ProjectFiles, path: str) -> Held:
    is_gitmodules = PurePosixPath(path).name == ".gitmodules"
    # The submodule may be nested in another submodule.
    owners = [posixpath.dirname(path)] if is_gitmodules else reversed(PurePosixPath(path).parents)
    listed: list[Entry] = []
    for owner in owners:
        listed += submodule_entries(files.snapshot, str(owner))
        if any(entry.variable == path for entry in listed):
            break
    chosen = [entry for entry in listed if entry.variable == path]
    if is_gitmodules:
        chosen = _choose(listed, pin_file, files)
    elif not chosen:
        moved = _of_upstream(listed, pin_file, files)
        if not (moved and files.earlier):
            hint = f". The submodule of this pin is at {moved[0].variable}" if moved else ""
            raise ValueError(f"there is no file and no submodule at this path{hint}")
        chosen = moved
    file = os.path.relpath(files.snapshot.top / str(chosen[0].variable), files.home)
    return Held(
        _as_pin(chosen[:1], _holder(file, chosen[:1]), pin_file, files, file), chosen[:1], []
    )


def _choose(entries: list[Entry], pin_file: PinFile, files: ProjectFiles) -> list[Entry]:
    """Finds the pin's entries by `entry:`, else by upstream, else by name (which a fork keeps)."""
    keys, url = pin_file.keys, pin_file.url(files)
    named = dict(zip(selectors(entries), entries, strict=True))
    listed = some_of((name for name, entry in named.items() if entry.evident), 8)
    if wanted := keys.entry:
        numbered = [entry for name, entry in named.items() if name.lower() == wanted.lower()]
        if found := [entry for entry in entries if entry.answers_to(wanted)] or numbered:
            return [entry for entry in found if entry.evident] or found
        hint = f". It has {listed}" if listed else ""
        raise ValueError(f"the file has no entry '{wanted}'{hint}")

    possible = [e for e in entries if _may_be(e, keys) and e.compiler in (None, keys.compiler)]
    evident = [entry for entry in possible if entry.evident]
    names = {pin_file.name, repository_name(url) if url else pin_file.name}
    for found in (
        _of_upstream(evident, pin_file, files),
        [entry for entry in evident if any(map(entry.answers_to, names))],
        [entry for entry in evident if entry.url and repository_name(entry.url.text) in names],
        evident if len(evident) == 1 else [],
        [entry for entry in possible if entry.form == "text"],
    ):
        if found:
            exact = [entry for entry in found if entry.ref and not entry.is_range]
            return exact or [entry for entry in found if entry.bound] or found
    if not keys.compiler and not evident and (images := [e for e in entries if e.compiler]):
        raise ValueError(f"the file pins only a compiler. Add `compiler: {images[0].compiler}`")
    if keys.compiler and not any(entry.compiler for entry in evident):
        advice = "Name a variable with `entry:`, or give a `pattern:`"
        raise ValueError(f"no image of {keys.compiler} was found in the file. {advice}")
    if not listed:
        advice = "Name a variable with `entry:`, or give a `pattern:`"
        raise ValueError(f"no pin was found in the file. {advice}")
    raise ValueError(f"cannot tell which entry is this pin. Choose with `entry:` {listed}")


def _may_be(entry: Entry, keys: PinKeys) -> bool:
    if keys.compiler:
        is_its_package = entry.package in (None, COMPILERS[keys.compiler].package)
        return entry.compiler in (None, keys.compiler) and is_its_package and not entry.url
    if keys.pypi:
        return not entry.url and entry.package in (None, keys.pypi)
    return not (keys.git and entry.package)


def _of_upstream(entries: list[Entry], pin_file: PinFile, files: ProjectFiles) -> list[Entry]:
    if compiler := pin_file.keys.compiler:
        return [entry for entry in entries if entry.compiler == compiler]
    if url := pin_file.url(files):
        return [e for e in entries if e.url and canonical(e.url.text) == canonical(url)]
    return [entry for entry in entries if entry.package and entry.package == pin_file.keys.pypi]


def _as_pin(
    sources: list[Entry], holder: Holder, pin_file: PinFile, files: ProjectFiles, origin: str
) -> Pin:
    """The first of `sources` gives the pin's value. The others only add URLs."""
    entry, keys = sources[0], pin_file.keys
    archive = next((each.archive for each in entry.with_sharers() if each.archive), None)
    digest = entry.hashes or (archive.checksum if archive else None)
    checksum = " ".join(digest.text.split()).lower() if digest else None
    fields = pin_file.pin_fields(origin)
    fields.update(holder=holder, checksum=checksum)

    def locate(url: str) -> str:
        return url if "$" in url else located(url, files.home)

    if entry.ref and not entry.ref.known:
        advice = "Name the file that sets the ref, or give a `pattern:`"
        raise ValueError(f"the ref of {entry.name}, {entry.ref.text}, cannot be followed. {advice}")
    if not (value := entry.value):
        bound = "one exact version, or a lower bound with `>=` that its range allows"
        advice = bound if entry.package else "one exact commit, tag or version first"
        raise ValueError(f"{entry.name} floats. Give it {advice}")
    try:
        if not _may_be(entry, keys):
            label = pin_file.document.label
            raise ValueError(f"{entry.name} does not match the upstream that {label} names")
        if keys.compiler:
            return CompilerPin.of(keys.compiler, check_version(value.text), fields)
        if project := entry.package or keys.pypi:
            version = check_version(value.text.removeprefix("v"))
            return ReleasePin(**fields, project=project, version=version, sha256=None)
        held_url = locate(check_url(entry.url.text)) if entry.url and entry.url.known else None
        ref = check_ref(value.text)
    except ValueError as error:
        raise InputError(f"{origin}: {error}", Code.BAD_PIN) from None
    if not (url := pin_file.url(files) or held_url):
        raise ValueError(f"the file has no URL for {entry.name}. Add `git: URL` or `pypi: PACKAGE`")
    places = (url for source in sources for each in source.with_sharers() for url in each.places())
    return GitPin(
        **fields,
        url=url,
        revision=ref.lower() if is_commit(ref.lower()) else ref,
        held_urls=tuple(dict.fromkeys(map(locate, places))),
        archive_url=archive.url.text if archive else None,
    )
