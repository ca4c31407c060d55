"""Reads Dockerfiles, Makefiles and shell scripts: their variables, and the commands using them."""

import itertools
import posixpath
import re
from collections.abc import Iterator

from msgspec.structs import replace

from harness.pin_formats.archives import archive_entry, is_archive
from harness.pin_formats.entry import Entry, PinFormat, Traced
from harness.pin_formats.images import image_entry
from harness.pin_formats.requirements import requirement
from harness.pin_formats.textfile import blanked
from harness.pin_formats.variables import Variable, entries_among
from harness.system.urls import repository_name

_QUOTED = r""""(?:[^"\\\n]|\\[^\n])*+"?|'[^'\n]*+'"""
_NOISE = re.compile(rf"{_QUOTED}|(?P<blank>\\[ \t]*\n(?:[ \t]*#[^\n]*\n)*|(?<![^\s;])#[^\n]*)")
_EXPANSION = r"\$\((?:[^()\n]|\([^()\n]*+\))*+\)|\$\{(?:[^{}\n]|\{[^{}\n]*+\})*+\}"
_TOKEN = re.compile(rf"(?P<end>[\n;&|()])|(?:{_QUOTED}|{_EXPANSION}|[^\s;&|()])++")
_REFERENCE = re.compile(rf"""\$\w+|{_EXPANSION}|`[^`]*`|["']""")
_NAMED = re.compile(r"\$[{(]?(?P<name>\w+)(?::?[-=](?P<default>.*))?[})]|\$(?P<bare>\w+)")
_ASSIGNMENT = re.compile(r"([A-Za-z_][\w.-]*)(?::{0,2}|\?)=")
_DECLARES = {"arg", "env", "export", "override", "readonly", "local", "declare", "then", "else"}
_CHECKS_A_SUM = re.compile(r"sha\d*sum|md5sum|--checksum")


def read_dockerfile(text: str, _path: str) -> Iterator[Entry]:
    return _Script(text, "dockerfile").entries()


def read(text: str, _path: str) -> Iterator[Entry]:
    return _Script(text, "variable").entries()


class _Script:
    def __init__(self, text: str, form: PinFormat) -> None:
        self._text, self._form = blanked(text, _NOISE), form
        self._values: dict[str, Traced] = {}
        self._global: dict[str, Traced] | None = None
        self._assigned: list[Variable] = []
        self._clones: dict[str, Entry] = {}  # By folder.
        self._clone: Entry | None = None  # The clone that was last made or entered.
        self._fetched: Traced | None = None

    def entries(self) -> Iterator[Entry]:
        used = [entry for words in self._commands() for entry in self._run(words)]
        named = list(entries_among(self._assigned, self._form))
        # A variable's use says more than its name. So entries from commands come first, and win.
        holders = {entry.ref.offset: entry for entry in named if entry.ref and not entry.archive}
        paired = {entry.ref.offset for entry in named if entry.ref and entry.archive}
        for entry in used:
            place = entry.ref.offset if entry.ref else None
            if place is not None and (holder := holders.get(place)):
                name = entry.name if entry.compiler else holder.name
                entry = replace(entry, name=name, variable=holder.variable)
            if not (entry.archive and place in paired):
                yield entry
        yield from named

    def _commands(self) -> Iterator[list[Traced]]:
        words: list[Traced] = []
        for token in _TOKEN.finditer(self._text + "\n"):
            if not token["end"]:
                words.append(Traced.at(token[0], token.start()))
            elif words:
                yield words
                words = []

    def _run(self, words: list[Traced]) -> Iterator[Entry]:
        offset = words[0].offset or 0
        if self._form == "dockerfile" and words[0].text.upper() == "FROM":
            yield from self._images(words[1:], offset)
            return
        words = [self._expanded(word) for word in self._without_assignments(words)]
        texts = [word.text.lstrip("@") for word in words]
        if folder := _option(words, "cd", "pushd", "-C"):
            self._clone = self._clones.get(posixpath.basename(folder.text.rstrip("/")), self._clone)
        if "git" in texts:
            yield from self._git(words[texts.index("git") + 1 :], offset)
            return
        installs = "install" in texts and any("pip" in text for text in texts)
        for word in words:
            at = word.offset or offset
            if is_archive(word):
                yield from self._download(word, at)
            elif "git+" in word.text or (installs and "==" in word.text):
                yield from filter(None, [requirement(word, at)])

    def _images(self, words: list[Traced], offset: int) -> list[Entry]:
        """A FROM sees only the variables that were set before the first FROM."""
        of_stage = self._values
        self._global = dict(of_stage) if self._global is None else self._global
        self._values = self._global
        found = [image_entry(self._expanded(word), offset) for word in words]
        self._values = of_stage
        return list(filter(None, found))

    def _without_assignments(self, words: list[Traced]) -> list[Traced]:
        declares = words[0].text.lower() in _DECLARES
        rest = [word for word in words[1:] if word.text[0] != "-"] if declares else list(words)
        if len(rest) > 2 and re.fullmatch(r"(:{0,2}|\?)=", rest[1].text):  # Make's `A := b`.
            self._assign(rest[0].text, rest[2], rest[0].offset or 0)
            return []
        if len(rest) == 2 and words[0].text.upper() == "ENV" and "=" not in rest[0].text:
            self._assign(rest[0].text, rest[1], rest[0].offset or 0)
            return []
        while rest and (match := _ASSIGNMENT.match(rest[0].text)):
            word = rest.pop(0)
            self._assign(match[1], word.slice(match.end()), word.offset or 0)
        return rest

    def _assign(self, name: str, value: Traced, offset: int) -> None:
        value = self._expanded(value)
        if value.text and value != self._values.get(name):
            self._values[name] = value
            self._assigned.append(Variable(name, value, offset))

    def _expanded(self, word: Traced) -> Traced:
        def value_of(reference: re.Match[str]) -> Traced | None:
            if reference[0] in "\"'":
                return Traced()
            if not (named := _NAMED.fullmatch(word.text, *reference.span())):
                return None
            default = word.group(named, "default")
            value = self._values.get(named["name"] or named["bare"])
            return value or (default and self._expanded(default))

        return word.substitute(_REFERENCE, value_of)

    def _git(self, words: list[Traced], offset: int) -> Iterator[Entry]:
        texts = [word.text for word in words]
        plain = [word for word in words if not word.text.startswith("-")]
        checks_out = {"checkout", "reset", "switch"} & set(texts) and "--" not in texts
        if "clone" in texts or {"remote", "add"} <= set(texts):
            self._clone, ref = None, _option(words, "-b", "--branch")
            if url := next((word for word in plain if re.search(r"://|@.*:|^/", word.text)), None):
                name = repository_name(url.text)
                self._clone = Entry(name=name, form=self._form, offset=offset, ref=ref, url=url)
                folder = posixpath.basename(plain[-1].text.rstrip("/")).removesuffix(".git")
                self._clones[folder] = self._clone
                if ref:
                    yield replace(self._clone, refuses_commit="`git clone -b` takes only names")
        elif "fetch" in texts:
            self._fetched = plain[-1] if "origin" in texts[:-1] else None
        elif self._clone and checks_out and len(plain) > 1:
            ref = self._fetched if plain[-1].text == "FETCH_HEAD" else plain[-1]
            if ref and not ref.text.startswith("HEAD"):
                yield replace(self._clone, ref=ref, offset=offset)

    def _download(self, url: Traced, offset: int) -> Iterator[Entry]:
        entry = archive_entry("", offset, [url])
        if entry.url:
            unseen = "the file verifies a checksum that is not beside the URL"
            refusal = unseen if _CHECKS_A_SUM.search(self._text) else ""
            yield replace(entry, name=repository_name(entry.url.text), refuses_bump=refusal)


def _option(words: list[Traced], *names: str) -> Traced | None:
    for word, following in itertools.zip_longest(words, words[1:]):
        name, equals, _ = word.text.partition("=")
        if name in names:
            return word.slice(len(name) + 1) if equals else following
    return None
