"""Reads YAML into typed values, with errors that name the file, the line and the fix.

We walk YAML's nodes, because `yaml.load` loses line numbers, duplicate keys, and the digits of a
hash that looks like a number.
"""

import contextlib
import functools
import re
import types
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

import msgspec
import yaml
from yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from harness.codes import Code
from harness.config.annotations import KeyPath, Verbatim
from harness.errors import InputError, suggest
from harness.system.yaml_nesting import LOADER, first_too_deep

FORMAT = 1
YAML_SUFFIXES = (".yaml", ".yml")
MAX_BYTES = 256 * 1024
MAX_DEPTH = 16
MAX_VALUES = 50_000  # Counted with aliases expanded.

T = TypeVar("T")

_TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"
_READ_AS = {"int": "a number", "float": "a number", "bool": "true or false", "timestamp": "a date"}


def config_error(where: object, message: str) -> InputError:
    return InputError(f"{where}: {message}", Code.BAD_CONFIG)


def load_config(source: Path | bytes, label: str) -> bytes:
    """Returns the content of a config file, unless the file is too large."""
    if not isinstance(source, bytes):
        try:
            with source.open("rb") as file:
                source = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise config_error(label, str(error.strerror)) from None
    if len(source) > MAX_BYTES:
        raise config_error(f"{label}:1", f"the file is over the limit of {MAX_BYTES // 1024} KiB")
    return source


class Document:
    def __init__(self, source: Path | bytes, label: str) -> None:
        self.label = label
        self._lines: dict[KeyPath, int] = {}
        self._values = 0
        self._root = self._parse(load_config(source, label))

    def read(self, shape: type[T]) -> T:
        """Converts the whole file. The `format` key is checked here, so `shape` leaves it out."""
        entries = self._entries(self._root, fold_case=True)
        if "format" in entries:
            node = entries.pop("format")[1]
            if (version := self.convert(node, int, ("format",))) != FORMAT:
                advice = "Upgrade kernel-harness." if version > FORMAT else "Write `format: 1`."
                raise self._error(node, f"format {version} is unknown to this release. {advice}")
        value: T = self._struct(entries, shape, ())
        return value

    def pick(self, shape: Any, *keys: str) -> Any:
        """Converts only the value at `keys`, in another tool's file. None if there is no value."""
        node = self._root
        for key in keys:
            if not (entry := self._entries(node, fold_case=False).get(key)):
                return None
            node = entry[1]
        return self.convert(node, shape, keys)

    def where(self, *keys: str | int) -> str:
        """Returns FILE:LINE of the value at `keys`, or of its nearest parent that was read."""
        while keys and keys not in self._lines:
            keys = keys[:-1]
        return f"{self.label}:{self._lines.get(keys, 1)}"

    def error(self, message: str, *keys: str | int) -> InputError:
        return config_error(self.where(*keys), message)

    @contextlib.contextmanager
    def at(self, *keys: str | int, prefix: str = "") -> Iterator[None]:
        """Turns a ValueError in the block into an error that names the line of `keys`."""
        try:
            yield
        except ValueError as error:
            raise self.error(f"{prefix}{error}", *keys) from None

    def convert(self, node: Node, shape: Any, keys: KeyPath) -> Any:
        self._count(node)
        self._lines.setdefault(keys, _line(node))
        origin, arguments = get_origin(shape), get_args(shape)
        if shape is Node:
            return node
        if origin in (typing.Union, types.UnionType):  # Always X | None. None is only a default.
            return self.convert(node, arguments[0], keys)
        if origin is Annotated:
            return self._checked(node, self.convert(node, arguments[0], keys), shape, keys)
        if origin is tuple:
            items = enumerate(_as_list(node))
            return tuple(self.convert(item, arguments[0], (*keys, i)) for i, item in items)
        if origin is dict:
            return self._dict(node, arguments[0], arguments[1], keys)
        if isinstance(shape, type) and issubclass(shape, msgspec.Struct):
            return self._struct(self._entries(node, fold_case=True), shape, keys)
        return self._scalar(node, shape, _name(keys))

    def _parse(self, content: bytes) -> Node:
        try:
            if isinstance(root := _compose(content), yaml.Event):
                raise self._error(root, _TOO_DEEP)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            problem = ", ".join(filter(None, (error.context, error.problem)))
            if "nesting depth" in problem:  # libyaml reads ahead, and may meet its own limit first.
                problem = _TOO_DEEP
            elif b"\t" in b"".join(content.splitlines()[line - 1 : line]):
                problem += ". Indent with spaces, not tabs"
            elif "alias" in problem:
                problem += ". Put a pattern that starts with * in quotes"
            elif (found := content.find("\N{NO-BREAK SPACE}".encode())) >= 0:
                problem += ". Line {} has a no-break space".format(content[:found].count(b"\n") + 1)
            raise config_error(f"{self.label}:{line}", f"not valid YAML: {problem}") from None
        except yaml.reader.ReaderError as error:
            line = content[: error.position].count(b"\n") + 1
            message = f"{error.reason}. Save the file as UTF-8 text."
            raise config_error(f"{self.label}:{line}", message) from None
        return root or MappingNode("", [])

    def _entries(self, node: Node, fold_case: bool, depth: int = 0) -> dict[str, tuple[Node, Node]]:
        """Returns a mapping's (key, value) nodes by name, with `<<` merged in."""
        if _is_null(node):
            return {}
        if not isinstance(node, MappingNode):
            raise self._error(node, "expected lines of `key: value` here")
        if depth > MAX_DEPTH:
            raise self._error(node, f"`<<` is {_TOO_DEEP}")
        merged: dict[str, tuple[Node, Node]] = {}
        direct: dict[str, tuple[Node, Node]] = {}
        for key, value in node.value:
            self._count(key)
            name = self._scalar(key, Verbatim, "a key")
            name = name.lower() if fold_case else name
            if name == "<<":
                for source in value.value if isinstance(value, SequenceNode) else [value]:
                    merged = self._entries(source, fold_case, depth + 1) | merged
            elif name in direct:
                raise self._duplicate(key, direct[name][0])
            else:
                direct[name] = key, value
        return merged | direct

    def _struct(self, entries: dict[str, tuple[Node, Node]], shape: Any, keys: KeyPath) -> Any:
        fields = _fields(shape)
        values = {}
        for name, (key, node) in entries.items():
            if name not in fields:
                known = [*fields, *([] if keys else ["format"])]
                raise self._error(key, f"unknown key '{key.value}'. {suggest(name, known)}")
            self._lines[(*keys, name)] = _line(key)
            values[fields[name].name] = self.convert(node, fields[name].type, (*keys, name))
        for name, field in fields.items():
            if field.required and field.name not in values:
                raise self.error(f"the key '{name}' is missing", *keys)
        return shape(**values)

    def _dict(self, node: Node, key_shape: Any, value_shape: Any, keys: KeyPath) -> dict[str, Any]:
        if not isinstance(node, MappingNode) and not _is_null(node):
            raise self._error(node, f"{_name(keys)} takes `key: value` pairs")
        values, first_seen = {}, dict[str, Node]()
        for key, value in self._entries(node, fold_case=False).values():
            name = self.convert(key, key_shape, (*keys, key.value))
            if first_seen.setdefault(name, key) is not key:
                raise self._duplicate(key, first_seen[name])
            self._lines[(*keys, name)] = _line(key)
            values[name] = self.convert(value, value_shape, (*keys, name))
        return values

    def _scalar(self, node: Node, shape: Any, name: str) -> Any:
        if not isinstance(node, ScalarNode):
            found = "a list" if isinstance(node, SequenceNode) else "`key: value`"
            raise self._error(node, f"{name} takes a single value, not {found}")
        text: str = node.value
        if "\0" in text:
            raise self._error(node, f"{name} holds a NUL character")
        if shape is Verbatim:
            return text
        if _is_null(node):
            raise self._error(node, f"{name} has no value")
        if shape is str:
            if kind := _READ_AS.get(node.tag.rpartition(":")[2]):
                raise self._error(node, f'YAML takes {name} for {kind}. Put it in quotes: "{text}"')
            return text
        word = text.strip().lower()
        if get_origin(shape) is Literal:
            choices = get_args(shape)
            if word not in choices:
                raise self._error(node, f"unknown {name} '{text}'. {suggest(word, choices)}")
            return word
        if shape is bool and word in yaml.SafeLoader.bool_values:
            return yaml.SafeLoader.bool_values[word]
        if shape is int and re.fullmatch(r"[-+]?[0-9]{1,18}", word):
            return int(word)
        if shape is float and re.fullmatch(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?", word):
            return float(word)
        expected = {bool: "true or false", float: "a number"}.get(shape, "a whole number")
        raise self._error(node, f"{name} must be {expected}, not '{text}'")

    def _checked(self, node: Node, value: Any, shape: Any, keys: KeyPath) -> Any:
        try:
            for check in shape.__metadata__:
                is_bound = isinstance(check, msgspec.Meta)
                value = msgspec.convert(value, shape) if is_bound else check(value)
        except (ValueError, msgspec.ValidationError) as error:
            raise self._error(node, f"{_name(keys)}: {error}") from None
        return value

    def _count(self, node: Node) -> None:
        self._values += 1
        if self._values > MAX_VALUES:
            raise self._error(node, f"the file expands past the limit of {MAX_VALUES:,} values")

    def _duplicate(self, key: Node, first: Node) -> InputError:
        message = f"duplicate key '{key.value}', first on line {_line(first)}. Remove one of them."
        return self._error(key, message)

    def _error(self, node: Node | yaml.Event, message: str) -> InputError:
        return config_error(f"{self.label}:{_line(node)}", message)


@functools.lru_cache(maxsize=256)  # Base and head have mostly the same files.
def _compose(content: bytes) -> Node | yaml.Event | None:
    """Returns the root, or the event at which the file is nested too deep."""
    found: Node | yaml.Event | None = first_too_deep(content, MAX_DEPTH)
    return found or yaml.compose(content, LOADER)


@functools.cache
def _fields(shape: type[msgspec.Struct]) -> dict[str, msgspec.structs.FieldInfo]:
    return {field.encode_name: field for field in msgspec.structs.fields(shape)}


def _line(node: Node | yaml.Event) -> int:
    return int(node.start_mark.line) + 1 if node.start_mark else 1


def _is_null(node: Node) -> bool:
    return bool(node.tag == "tag:yaml.org,2002:null")


def _as_list(node: Node) -> list[Node]:
    """A single value stands for a list of one."""
    if isinstance(node, SequenceNode):
        return list(node.value)
    return [] if _is_null(node) else [node]


def _name(keys: KeyPath) -> str:
    return next(key for key in reversed(keys) if isinstance(key, str))
