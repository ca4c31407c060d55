"""An entry that a pin format's reader finds, made of strings that know their place in the file."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from msgspec import Struct

MAX_LENGTH = 8192  # Variables that double each other would otherwise fill the memory.
PinFormat = Literal[
    "gitlink",
    "cmake",
    "cpm",
    "text",
    "dockerfile",
    "archive",
    "requirement",
    "cget",
    "variable",
    "pattern",
]

# Only a full SHA-1 marks a value as a commit. The 64 digits of a SHA-256 are usually a checksum.
FULL_HASH = re.compile(r"[0-9a-fA-F]{40}")
ANY_HASH = re.compile(r"[0-9a-fA-F]{7,40}(?:[0-9a-fA-F]{24})?")
VERSION_TAG = re.compile(
    r"(?=.{1,64}\Z)(?:[A-Za-z][\w.-]*?[-_/])?(?:v\d|[vVnr]?\d++[._-]\d)[\w.+-]*", re.ASCII
)


class Edit(NamedTuple):
    start: int
    end: int
    text: str


class _Piece(NamedTuple):
    text: str
    offset: int | None  # None if the file does not contain this text literally.
    known: bool = True


@dataclass(frozen=True, slots=True)
class Traced:
    pieces: tuple[_Piece, ...] = ()

    @classmethod
    def at(cls, text: str, offset: int | None = None) -> "Traced":
        return cls((_Piece(text, offset),))

    @classmethod
    def within(cls, text: str, file: str, start: int, end: int) -> "Traced":
        """Locates a parsed value between two offsets. A value that had escapes is not found."""
        offset = file.rfind(text, start, end)
        return cls.at(text, offset if offset >= 0 else None)

    @classmethod
    def unknown(cls, spelling: str) -> "Traced":
        """Stands for a value that only running the file would give."""
        return cls((_Piece(spelling, None, known=False),))

    @classmethod
    def join(cls, parts: Iterable["Traced"]) -> "Traced":
        pieces = list[_Piece]()
        length = 0
        for piece in (piece for part in parts for piece in part.pieces if piece.text):
            pieces.append(piece)
            if (length := length + len(piece.text)) > MAX_LENGTH:
                return cls.unknown(f"{pieces[0].text[:40]}...")
        return cls(tuple(pieces))

    @property
    def text(self) -> str:
        return "".join([piece.text for piece in self.pieces])

    @property
    def known(self) -> bool:
        return all(piece.known for piece in self.pieces)

    @property
    def offset(self) -> int | None:
        """The offset of the longest written piece, which is the piece a person would look for."""
        written = [piece for piece in self.pieces if piece.offset is not None]
        return max(written, key=lambda piece: len(piece.text)).offset if written else None

    def slice(self, start: int, end: int | None = None) -> "Traced":
        pieces, position = [], 0
        for text, offset, known in self.pieces:
            low = max(start - position, 0)
            high = len(text) if end is None else min(end - position, len(text))
            if low < high:
                moved = None if offset is None else offset + low
                pieces.append(_Piece(text[low:high], moved, known))
            position += len(text)
        return Traced(tuple(pieces))

    def group(self, match: re.Match[str], name: int | str) -> "Traced | None":
        """Returns one group of a match that was made on `self.text`."""
        return self.slice(*match.span(name)) if match[name] else None

    def substitute(
        self, pattern: re.Pattern[str], value_of: Callable[[re.Match[str]], "Traced | None"]
    ) -> "Traced":
        """Like `re.sub`. A match for which `value_of` returns None stays, marked as unknown."""
        if len(text := self.text) > MAX_LENGTH:
            return Traced.join([self])
        parts, position = [], 0
        for match in pattern.finditer(text):
            value = value_of(match) or self.unknown(match[0])
            parts += [self.slice(position, match.start()), value]
            position = match.end()
        return Traced.join([*parts, self.slice(position)]) if parts else self

    def edit(self, wanted: str) -> Edit | None:
        """Returns an edit of one written piece that turns the whole string into `wanted`."""
        text, position = self.text, 0
        edits = []
        for piece in self.pieces:
            before, after = text[:position], text[position + len(piece.text) :]
            position += len(piece.text)
            fits = wanted.startswith(before) and wanted[len(before) :].endswith(after)
            if fits and piece.offset is not None:
                middle = wanted[len(before) : len(wanted) - len(after)]
                edits.append(Edit(piece.offset, piece.offset + len(piece.text), middle))
        return max(edits, key=lambda edit: edit.end - edit.start, default=None)


class Archive(Struct, frozen=True):
    """A download that has the ref in its URL, and the values that must change with the ref."""

    url: Traced
    places: tuple[str, ...] = ()  # The repository or host of the URL and of each mirror.
    repeats: tuple[Traced, ...] = ()  # The ref again, with or without its "v": mirrors, file names.
    qualifiers: tuple[Traced, ...] = ()  # Each `refs/tags/` or `refs/heads/` in front of the ref.
    checksum: Traced | None = None
    top_folder: Traced | None = None  # The first part of `strip_prefix`.


class Entry(Struct, frozen=True, kw_only=True):
    """One place where a file names an upstream, or a revision of one."""

    name: str
    form: PinFormat
    offset: int
    ref: Traced | None  # None if the file names no revision.
    url: Traced | None = None  # Of the git repository.
    package: str | None = None
    compiler: str | None = None  # Set if the ref is the version of an image's compiler.
    variable: str | None = None  # The variable that holds the ref.
    is_range: bool = False
    bound: Traced | None = None  # The part of a range that is its lower bound: 4.6 in `>=4.6,<5`.
    extras: tuple[str, ...] = ()  # Of a requirement.
    branch: str | None = None  # The branch that the file says the pin follows.
    archive: Archive | None = None
    hashes: Traced | None = None  # A requirement's `--hash` options, from the first to the last.
    hash_gap: str = " "  # The whitespace in front of the last `--hash`.
    refuses_commit: str = ""  # Why a commit hash would not work here.
    refuses_bump: str = ""  # Why the ref cannot be edited safely at all.
    patched: bool = False
    unquoted: bool = False  # A bare YAML scalar, where a ref that looks like a number needs quotes.
    evident: bool = True  # False for a variable that only the user could know to be a pin.
    sharers: "tuple[Entry, ...]" = ()  # Other uses of the same variable, which a bump moves too.

    @property
    def ref_offset(self) -> int:
        """Where the ref is written, which may be far from where it is used."""
        return self.offset if not self.ref or self.ref.offset is None else self.ref.offset

    @property
    def value(self) -> Traced | None:
        """The revision that a pin would have. None for no ref, or a range with no lower bound."""
        return self.bound if self.is_range else self.ref

    def with_sharers(self) -> "tuple[Entry, ...]":
        return self, *self.sharers

    def places(self) -> tuple[str, ...]:
        """Returns the repositories or hosts that a build would download from."""
        if self.archive:
            return self.archive.places
        return (self.url.text,) if self.url else ()

    def answers_to(self, name: str) -> bool:
        return name.lower() in (self.name.lower(), (self.variable or "").lower())
