"""Chooses the reader for a file. A new pin format needs one module, and one row in KINDS."""

import codecs
import os
import re
import stat
import string
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from msgspec.structs import replace

from harness.pin_formats import cmake, data, lines, python, requirements, scripts
from harness.pin_formats.entry import Entry
from harness.system.snapshot import MAX_BYTES
from harness.system.urls import canonical

FormatReader = Callable[[str, str], Iterable[Entry]]  # From a file's text and path.
_SMALL = 256  # Bytes. A smaller file is as quick to parse as to search for hints.
_NORMALISE = bytes.maketrans(
    string.ascii_uppercase.encode() + b"':", string.ascii_lowercase.encode() + b'"='
)
_HEX_AS_ZERO = bytes(
    ord("0") if chr(byte) in string.hexdigits else byte if chr(byte) == "/" else ord(" ")
    for byte in range(256)
)
_LONE_HASH = b" " + b"0" * 40 + b" "  # Not part of a URL, or of a longer checksum.


class Kind(NamedTuple):
    names: str  # A pattern for the file's name, in lower case.
    readers: tuple[FormatReader, ...]  # The first reader that finds anything is used.
    # `worth_reading` skips a file that has none of these patterns. They see the text in lower case,
    # with no blanks, `"` for `'`, and `=` for `:`. Start each with a fixed word, for speed.
    hints: tuple[bytes, ...] = ()


_FORGE = rb"/git(?:hub|lab)\.com/[\w.-]++/[\w.-]++/?"
_URLS = (
    rb'git(?:\+\w{1,9}=//|@\w|=//|(?<=\.git)["\r\n#])',
    rb'/(?:archive/|releases/download/|%b")' % _FORGE,
)
_IN_PYTHON = (*_URLS, rb'commit\w{0,40}+"?(?:=str)?="', rb'repo(?!rt)\w{0,40}+"?="[\w+]{0,12}=?/')
_IN_DATA = (
    *_URLS,
    _FORGE + rb"[\r\n#]",
    *(word + rb'\w{0,40}+["?]?=' for word in (b"commit", b"repo", b"git", b"branch")),
)
_IN_SCRIPTS = (*_IN_DATA, b"clone", b"remoteadd", rb"install[^\n]{0,400}==")
_IN_CMAKE = (b"git", b"url", b"cpm", b"commit")
_PLAIN = lines.read_one_ref, lines.read_archive_lines
KINDS = [  # The first row that matches the file's name is used.
    Kind(r"cmakelists\.txt(\.in)?|.*\.cmake(\.in)?", (cmake.read,), _IN_CMAKE),
    Kind(r".*\.(bzl|bazel)|workspace(\.bzlmod)?", (python.read,), (b"url", b"remote", b"commit")),
    Kind(r"setup\.py", (python.read,)),
    Kind(r".*\.py", (python.read,), _IN_PYTHON),
    Kind(r".*\.ya?ml", (data.read_yaml,), _IN_DATA),
    Kind(r".*\.jsonc?", (data.read_json,), _IN_DATA),
    Kind(r".*\.toml", (requirements.read_toml,)),
    Kind(r".*\.(sh|bash|zsh|env|mk|mak)|(gnu)?makefile.*", (scripts.read,), _IN_SCRIPTS),
    Kind(r".*(docker|container)file.*(?<!\.md)|.*\.docker", (scripts.read_dockerfile,)),
    Kind(r".*(requirements|constraints).*\.(txt|in)", (requirements.read,)),
    Kind(r".*\.txt", (*_PLAIN, requirements.read_exact), (b";http", rb"==\d", rb"git\+", rb"\A#")),
    Kind(r".*\.(commit|rev|ref|tag|pin)|\.?[^.]+", _PLAIN, (b";http",)),
]
_NAMES = re.compile("|".join(f"(?P<kind{n}>{kind.names})" for n, kind in enumerate(KINDS)))
_GUESSES = (*_PLAIN, scripts.read, requirements.read)


def format_of(path: str) -> Kind | None:
    folder, _, name = path.lower().rpartition("/")
    if folder.endswith("requirements") and name.endswith((".txt", ".in")):
        name = "requirements.txt"  # Such as requirements/test.txt.
    match = _NAMES.fullmatch(name)
    return KINDS[int(match.lastgroup.removeprefix("kind"))] if match and match.lastgroup else None


def read_entries(text: str, path: str, *, guess: bool = False) -> list[Entry]:
    """Returns the file's entries in order. Raises ValueError if the file cannot be parsed.

    With `guess`, several formats are tried on a file whose name does not tell its format.
    """
    kind = format_of(path)
    readers = kind.readers if kind else ()
    if guess and (not readers or lines.read_one_ref in readers):
        readers += _GUESSES
    try:
        found = next(filter(None, (list(reader(text, path)) for reader in readers)), [])
    except RecursionError:
        raise ValueError("the file is nested too deeply") from None
    return sorted(_distinct(found), key=lambda entry: entry.offset)


def _distinct(entries: list[Entry]) -> list[Entry]:
    """Merges the entries that share one written ref, unless their upstreams differ."""
    places: dict[int, list[Entry]] = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: not entry.evident):
        place = entry.ref.offset if entry.ref else None
        places[id(entry) if place is None else place].append(entry)
    distinct = []
    for uses in places.values():
        variable = next((entry.variable for entry in uses if entry.variable), None)
        by_upstream: dict[str | None, list[Entry]] = defaultdict(list)
        for entry in uses:
            url = canonical(entry.url.text) if entry.url else None
            upstream = entry.package or entry.compiler or url
            by_upstream[upstream or next(iter(by_upstream), None)].append(entry)
        distinct += [
            replace(first, variable=variable, sharers=tuple(sharers))
            for first, *sharers in by_upstream.values()
        ]
    return distinct


def selectors(entries: list[Entry]) -> list[str]:
    """Returns a unique `entry:` value for each entry: its name, its variable, or `name#N`."""
    shared = Counter(entry.name.lower() for entry in entries if entry.evident)
    names = [
        entry.name
        if entry.evident and shared[entry.name.lower()] == 1
        else entry.variable or entry.name
        for entry in entries
    ]
    totals, seen = Counter(map(str.lower, names)), Counter[str]()
    picked = []
    for name in names:
        seen[name.lower()] += 1
        picked.append(name if totals[name.lower()] == 1 else f"{name}#{seen[name.lower()]}")
    return picked


def worth_reading(file: str) -> bytes | None:
    """Returns a file's content, or None if a quick search shows that it holds no pin."""
    if not (kind := format_of(file)):
        return None
    try:
        status = os.lstat(file)
    except FileNotFoundError:  # Git still lists a deleted file.
        return None
    if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_BYTES:
        return None
    with open(file, "rb", buffering=0) as opened:  # noqa: PTH123 - Path() is slow in a hot loop.
        content = opened.read()
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if is_wide or not kind.hints or len(content) < _SMALL:
        return content
    plain = content.translate(_NORMALISE, b" \t")
    if any(re.search(hint, plain) for hint in kind.hints):
        return content
    return content if _LONE_HASH in b" %b " % content.translate(_HEX_AS_ZERO) else None
