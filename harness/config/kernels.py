"""kernels/NAME/kernel.yaml: how an op's implementation is built, and which cases it takes."""

import posixpath
import re
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

from msgspec import Struct, field
from yaml.nodes import Node

from harness.config.document import Document, Keys, Verbatim
from harness.config.inspection import Inspection, InspectionKeys, merge
from harness.config.paths import PathPattern, read_paths
from harness.config.targets import TargetName
from harness.config.testing import TestingKeys, TestingReader, require_among
from harness.config.timing import Timing
from harness.config.values import Name, inner_path, matching
from harness.errors import suggest
from harness.ops import OPS
from harness.ops.takes import Takes, check_takes, value_types
from harness.ops.tiers import Testing

if TYPE_CHECKING:
    OpName = str
else:
    OpName = Literal[tuple(OPS)]

_Macro = Annotated[Verbatim, matching(r"[A-Za-z_]\w*", "a macro's name")]


def _check_flag(flag: str) -> str:
    if re.match(r"-\S*\s+-", flag) and not flag.startswith(("-D", "-Xcompiler=", "-Xptxas=")):
        raise ValueError(f"write each argument as an item of a list: [{', '.join(flag.split())}]")
    return flag


_Flag = Annotated[Verbatim, _check_flag]


GENERATED = "(generated)"  # In the place of a pin's name.
OUTPUT_FOLDER = "{out}"
_FILES = r"(?!\.$)(\*\*/|((?!\*\*)[^/])+/)*((?!\*\*)[^/])+"  # ** may only be a whole folder.


class Location(NamedTuple):
    """A path inside a pin's tree, or inside the project if `pin` is None."""

    pin: str | None
    path: str


class Instance(Struct, frozen=True):
    """One library, with what it inherits from its kernel merged in."""

    name: str
    targets: tuple[str, ...]
    takes: Takes
    sources: tuple[Location, ...]
    include: tuple[Location, ...]
    defines: dict[str, str]
    flags: tuple[str, ...]
    link_flags: tuple[str, ...]
    cuda_headers: bool
    generate: tuple[Location | str, ...]  # A script, and its arguments.
    testing: Testing
    timing: Timing
    inspection: Inspection

    @property
    def pins(self) -> list[str]:
        return sorted({pin for pin, _ in self._locations if pin and pin != GENERATED})

    @property
    def own_paths(self) -> list[str]:
        return [path for pin, path in self._locations if not pin]

    @property
    def _locations(self) -> list[Location]:
        words = *self.sources, *self.include, *self.generate
        return [word for word in words if isinstance(word, Location)]


class Kernel(Struct, frozen=True):
    name: str
    op: str
    folder: str  # Relative to the project.
    instances: dict[str, Instance]
    saved: dict[str, str]  # The files of saved inputs, relative to the project, by name.
    paths: tuple[str, ...]  # More that it depends on, likewise.


class _Section(TestingKeys, kw_only=True):
    """The keys that a kernel and its instances share."""

    targets: tuple[TargetName, ...] = ()
    takes: dict[Name, Node] = {}
    sources: tuple[Verbatim, ...] = ()
    include: tuple[Verbatim, ...] = ()
    defines: dict[_Macro, Verbatim] = {}
    flags: tuple[_Flag, ...] = ()
    link_flags: tuple[_Flag, ...] = ()
    generate: tuple[Verbatim, ...] = ()
    inspect: InspectionKeys = field(default_factory=InspectionKeys)


class _KernelFile(_Section, kw_only=True):
    op: OpName
    cuda_headers: bool = False
    paths: tuple[PathPattern, ...] = ()
    instances: dict[Name, _Section] = {}


def read_kernel(
    name: str, document: Document, root: Path | None, folder: str, pins: Collection[str]
) -> Kernel:
    """The project's own paths must exist under `root`, if that is given."""
    reader = _Reader(document, root, folder, pins)
    sections = reader.file.instances or {"default": _Section()}
    instances = {key: reader.instance(key, section) for key, section in sections.items()}
    reader.testing.require_patterns_used()
    paths = read_paths(document, reader.file.paths, root, folder)
    return Kernel(name, reader.file.op, folder, instances, reader.testing.saved_files(), paths)


class _Reader:
    def __init__(
        self, document: Document, root: Path | None, folder: str, pins: Collection[str]
    ) -> None:
        self.document, self.root, self.folder, self.pins = document, root, folder, pins
        self.file = document.read(_KernelFile)
        self.op = OPS[self.file.op]
        self.testing = TestingReader(document, self.op, self.file, root, self._own)

    def instance(self, name: str, own: _Section) -> Instance:
        shared, keys = self.file, ("instances", name)
        subject = f"instance '{name}'" if shared.instances else "the kernel"
        takes = self._takes(shared, ()) | self._takes(own, keys)
        try:
            check_takes(self.op, takes)
        except ValueError as error:
            raise self.document.error(f"{subject} {error}", *keys) from None
        targets = tuple(dict.fromkeys(own.targets or shared.targets))
        testing, timing = self.testing.for_instance(own, keys, takes, targets)
        instance = Instance(
            name=name,
            targets=targets,
            takes=takes,
            sources=self._locations(shared, "sources") + self._locations(own, *keys, "sources"),
            include=self._locations(shared, "include") + self._locations(own, *keys, "include"),
            defines={**shared.defines, **own.defines},
            flags=shared.flags + own.flags,
            link_flags=shared.link_flags + own.link_flags,
            cuda_headers=shared.cuda_headers,
            generate=self._command(own, keys),
            testing=testing,
            timing=timing,
            inspection=merge(shared.inspect, own.inspect),
        )
        for key in ("targets", "sources"):
            if not getattr(instance, key):
                raise self.document.error(f"{subject} has no `{key}`", *keys)
        is_used = any(pin == GENERATED for pin, _ in instance.sources + instance.include)
        if is_used and not instance.generate:
            raise self.document.error(f"{subject} has generated files, and no `generate`", *keys)
        cuda_source = any(path.endswith(".cu") for _, path in instance.sources)
        if (
            cuda_source
            and "cpu" in instance.targets
            and not any(f[:2] == "-x" for f in instance.flags)
        ):
            raise self.document.error(
                f"{subject} has a .cu source, which `cpu` cannot build", *keys
            )
        return instance

    def _takes(self, section: _Section, keys: Keys) -> Takes:
        kinds, takes = value_types(self.op), Takes()
        require_among(self.document, kinds, section.takes, "key", *keys, "takes")
        for name, node in section.takes.items():
            at = (*keys, "takes", name)
            values = self.document.convert(node, tuple[kinds[name], ...], at)  # type: ignore[valid-type]
            if not values and name != "features":
                raise self.document.error(f"{name} has no value", *at)
            takes[name] = tuple(dict.fromkeys(values))
        return takes

    def _command(self, own: _Section, keys: Keys) -> tuple[Location | str, ...]:
        words = list[Location | str]()
        for at, section in (((), self.file), (keys, own)):
            for index, text in enumerate(section.generate):
                pin, colon, _ = text.partition(":")
                is_path = not words or (colon and pin.lower() in self.pins)
                try:
                    if not words and not text.lower().endswith(".py"):
                        raise ValueError("write a Python script, then each argument, as a list")
                    words.append(self._location(text) if is_path else text)
                except ValueError as error:
                    raise self.document.error(str(error), *at, "generate", index) from None
        if words and not any(isinstance(word, str) and OUTPUT_FOLDER in word for word in words):
            message = f'no argument tells the script where to write. Give it "{OUTPUT_FOLDER}".'
            raise self.document.error(message, *(keys if own.generate else ()), "generate")
        return tuple(words)

    def _own(self, text: str) -> str:
        pin, path = self._location(text)
        if pin:
            raise ValueError("saved inputs must lie in the project, and not in a pin")
        return path

    def _locations(self, section: _Section, *keys: str) -> tuple[Location, ...]:
        found = []
        for index, text in enumerate(getattr(section, keys[-1])):
            try:
                found.append(self._location(text))
                pin, path = found[-1]
                if (pin, keys[-1]) == (GENERATED, "sources") and not re.fullmatch(_FILES, path):
                    raise ValueError(f"'{text}' names no files. Write one like generated:*.cpp")
            except ValueError as error:
                raise self.document.error(str(error), *keys, index) from None
        return tuple(found)

    def _location(self, text: str) -> Location:
        pin, colon, path = text.partition(":")
        if colon and pin.lower() == "generated" and "generated" not in self.pins:
            return Location(GENERATED, inner_path(path))
        if colon:
            if pin.lower() not in self.pins:
                raise ValueError(f"unknown pin '{pin}'. {suggest(pin, self.pins)}")
            return Location(pin.lower(), inner_path(path))
        if posixpath.isabs(text):
            raise ValueError(f"'{text}' must be relative to the kernel's folder, or be PIN:PATH")
        path = posixpath.normpath(posixpath.join(self.folder, text.replace("\\", "/")))
        if self.root and not (self.root / path).exists():
            raise ValueError(f"{path} does not exist")
        return Location(None, path)
