"""Reads kernels/NAME/kernel.yaml."""

import posixpath
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated

from msgspec import Struct, field
from yaml.nodes import Node

from harness.config.annotations import KeyPath, Verbatim
from harness.config.costs import CostKeys, cost_limits
from harness.config.document import Document
from harness.config.inspection import InspectionKeys, merge
from harness.config.kernels import GENERATED, OUTPUT_FOLDER, EntryPoint, Instance, Kernel, Location
from harness.config.op_file import read_op
from harness.config.project_build import PROJECT, ProjectBuild
from harness.config.testing import TestingKeys, TestingReader
from harness.config.values import Name, PathPattern, inner_path, matching, read_paths, require_among
from harness.config.waivers import EmulationWaiver
from harness.errors import suggest
from harness.ops import OPS
from harness.ops.custom import case_type
from harness.ops.takes import Takes, check_takes, value_types
from harness.platforms import TARGETS, TargetName
from harness.system.text import some_of


def _check_op(text: str) -> str:
    if (name := text.strip().lower()) in OPS or name.endswith(".py"):
        return name if name in OPS else text.strip()
    raise ValueError(f"unknown op '{text}'. {suggest(name, OPS)} For a custom op, name a .py file.")


def _check_flag(flag: str) -> str:
    if re.match(r"-\S*\s+-", flag) and not flag.startswith(("-D", "-Xcompiler=", "-Xptxas=")):
        raise ValueError(f"write each argument as an item of a list: [{', '.join(flag.split())}]")
    return flag


# For each key that makes a kind of kernel: the keys that it excludes, and why.
_EXCLUDED_KEYS = {
    "entry": (
        ("aot", "sources", "include", "defines", "flags", "link_flags", "generate"),
        "`build` in harness.yaml builds a kernel with an `entry`",
    ),
    "aot": (("sources", "flags", "link_flags", "generate"), "a kernel with `aot` has no C++"),
}
_REQUIREMENT = r"[A-Za-z0-9][\w.-]*(\[[\w.,-]+\])?( *(==|>=|<=|~=|!=|<|>) *\d[\w.*+!]*,?)*"
_FILE_GLOB = r"(?!\.$)(\*\*/|((?!\*\*)[^/])+/)*((?!\*\*)[^/])+"  # ** may only be a whole folder.
_ENTRY_POINT = r"([^:]+\.py|[A-Za-z_]\w*(\.\w+)*):[A-Za-z_]\w*(\.\w+)*"

_EntryPointText = Annotated[Verbatim, matching(_ENTRY_POINT, "FILE.py:FUNCTION or MODULE:FUNCTION")]
_Macro = Annotated[Verbatim, matching(r"[A-Za-z_]\w*", "a macro's name")]
_PackageText = Annotated[
    Verbatim, matching(_REQUIREMENT, "a pin's name, or a requirement such as NAME==VERSION")
]
_Flag = Annotated[Verbatim, _check_flag]


class _EmulationKeys(Struct):
    waivers: tuple[EmulationWaiver, ...] = ()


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
    costs: CostKeys = field(default_factory=CostKeys)
    emulation: _EmulationKeys = field(default_factory=_EmulationKeys)
    entry: _EntryPointText | None = None
    aot: _EntryPointText | None = None
    packages: tuple[_PackageText, ...] = ()


class KernelFile(_Section, kw_only=True):
    op: Annotated[Verbatim, _check_op]
    draft: bool = False
    build: Name | None = None
    cuda_headers: bool = False
    paths: tuple[PathPattern, ...] = ()
    instances: dict[Name, _Section] = {}


def read_kernel(
    name: str,
    document: Document,
    home: Path,
    earlier: bool,
    pins: Collection[str],
    builds: Mapping[str, ProjectBuild],
) -> Kernel | None:
    """Returns None for a draft. Paths in the project must exist, except at an `earlier` commit."""
    if (file := document.read(KernelFile)).draft:
        return None
    return _KernelReader(document, file, home, earlier, pins).kernel(name, builds)


class _KernelReader:
    def __init__(
        self, document: Document, file: KernelFile, home: Path, earlier: bool, pins: Collection[str]
    ) -> None:
        self.document, self.file, self.home, self.pins = document, file, home, pins
        self.root = None if earlier else home
        self.folder = posixpath.dirname(document.label)
        self.op_file = None if file.op in OPS else self._python_file(file.op, "op")
        self.custom_op = read_op(home / self.op_file, self.op_file) if self.op_file else None
        self.op = case_type(self.custom_op) if self.custom_op else OPS[file.op]
        self.testing = TestingReader(document, self.op, file, self.root, self._project_path)

    def kernel(self, name: str, builds: Mapping[str, ProjectBuild]) -> Kernel:
        sections = self.file.instances or {"default": _Section()}
        instances = {key: self._instance(key, section) for key, section in sections.items()}
        self.testing.require_patterns_used()
        entry_targets = [t for each in instances.values() if each.entry for t in each.targets]
        if self.file.build and not entry_targets:
            raise self.document.error("`build` is only for a kernel with an `entry`", "build")
        return Kernel(
            name=name,
            op=self.op.name,
            folder=self.folder,
            instances=instances,
            saved=self.testing.saved_files(),
            paths=read_paths(self.document, self.file.paths, self.root, self.folder),
            description=self.document.label,
            op_file=self.op_file,
            custom_op=self.custom_op,
            builds={target: self._build_for(target, builds) for target in entry_targets},
        )

    def _build_for(self, target: str, builds: Mapping[str, ProjectBuild]) -> str:
        if named := self.file.build:
            require_among(self.document, builds, [named], "build", "build")
            return named
        if PROJECT in builds or not builds:  # Entry points need at least a copy of the sources.
            return PROJECT
        fitting = [name for name, build in builds.items() if target in build.targets] or [*builds]
        if len(fitting) > 1:
            question = f"which build does the entry point need on {target}?"
            message = f"{question} Add `build:` with one of {some_of(fitting, 8)}"
            raise self.document.error(message, "entry")
        return fitting[0]

    def _instance(self, name: str, section: _Section) -> Instance:
        shared, keys, error = self.file, ("instances", name), self.document.error
        subject = f"instance '{name}'" if shared.instances else "the kernel"
        takes = self._takes(shared, ()) | self._takes(section, keys)
        if self.custom_op:
            listed = tuple(dict.fromkeys(str(row[0]) for row in self.custom_op.cases))
            takes = Takes(dtype=listed) | takes
            for dtype in takes["dtype"]:
                if dtype not in listed:
                    raise error(f"{subject} takes {dtype}, which no case in CASES has", *keys)
        with self.document.at(*keys, prefix=f"{subject} "):
            check_takes(self.op, takes)
        targets = tuple(dict.fromkeys(section.targets or shared.targets))
        testing, timing = self.testing.for_instance(section, keys, takes, targets)
        packages = dict.fromkeys(shared.packages + section.packages)
        self._refuse_misspelt_pins(shared)
        self._refuse_misspelt_pins(section, *keys)
        instance = Instance(
            name=name,
            targets=targets,
            takes=takes,
            sources=self._locations(shared, "sources") + self._locations(section, *keys, "sources"),
            include=self._locations(shared, "include") + self._locations(section, *keys, "include"),
            defines=shared.defines | section.defines,
            flags=shared.flags + section.flags,
            link_flags=shared.link_flags + section.link_flags,
            cuda_headers=shared.cuda_headers,
            generate=self._generate(section, keys),
            testing=testing,
            timing=timing,
            inspection=merge(shared.inspect, section.inspect),
            costs=cost_limits(shared.costs, section.costs),
            emulation_waivers=shared.emulation.waivers + section.emulation.waivers,
            entry=self._function(section, *keys, "entry") or self._function(shared, "entry"),
            aot=self._function(section, *keys, "aot") or self._function(shared, "aot"),
            package_pins=tuple(name.lower() for name in packages if name.lower() in self.pins),
            requirements=tuple(name for name in packages if name.lower() not in self.pins),
        )
        self._check(instance, subject, section, keys)
        return instance

    def _check(self, instance: Instance, subject: str, section: _Section, keys: KeyPath) -> None:
        shared, error = self.file, self.document.error
        if not instance.targets:
            raise error(f"{subject} has no `targets`", *keys)
        if not (instance.sources or instance.entry or instance.aot):
            raise error(f"{subject} has no `sources`, no `entry` and no `aot`", *keys)
        for kind, (excluded, why) in _EXCLUDED_KEYS.items():
            for key in excluded if getattr(instance, kind) else ():
                if getattr(section, key) or getattr(shared, key):
                    place = keys if getattr(section, key) else ()
                    raise error(f"remove `{key}`: {why}", *place, key)
        if not instance.aot and (section.packages or shared.packages):
            place = keys if section.packages else ()
            raise error("`packages` is only for a kernel with `aot`", *place, "packages")
        if instance.aot and not all(TARGETS[name].has_device_code for name in instance.targets):
            raise error(f"{subject} has `aot`, so `cpu` cannot be among its targets", *keys)
        uses_generated = any(pin == GENERATED for pin, _ in instance.sources + instance.include)
        if uses_generated and not instance.generate:
            raise error(f"{subject} has generated files, and no `generate`", *keys)
        has_cuda_source = any(path.endswith(".cu") for _, path in instance.sources)
        sets_language = any(flag.startswith("-x") for flag in instance.flags)
        if has_cuda_source and "cpu" in instance.targets and not sets_language:
            raise error(f"{subject} has a .cu source, so `cpu` cannot be among its targets", *keys)

    def _refuse_misspelt_pins(self, section: _Section, *keys: str) -> None:
        """pip would install a stranger's package, and the pin would be missing on both sides."""
        for name in section.packages:
            if not set(name) & set("=<>") and name.lower() not in self.pins:
                import difflib  # Slow to import, and few kernels need it.

                if close := difflib.get_close_matches(name.lower(), self.pins, n=1, cutoff=0.75):
                    advice = f"If you mean a package of that name, write {name}==VERSION"
                    message = f"no pin is named '{name}'. Did you mean '{close[0]}'? {advice}"
                    raise self.document.error(message, *keys, "packages")

    def _takes(self, section: _Section, keys: KeyPath) -> Takes:
        kinds, takes = value_types(self.op), Takes()
        require_among(self.document, kinds, section.takes, "key", *keys, "takes")
        for name, node in section.takes.items():
            at = (*keys, "takes", name)
            values = self.document.convert(node, tuple[kinds[name], ...], at)  # type: ignore[valid-type]
            if not values and name != "features":
                raise self.document.error(f"{name} has no value", *at)
            takes[name] = tuple(dict.fromkeys(values))
        return takes

    def _function(self, section: _Section, *keys: str) -> EntryPoint | None:
        if not (text := getattr(section, keys[-1])):
            return None
        place, _, function = text.partition(":")
        return EntryPoint(
            self._python_file(place, *keys) if place.endswith(".py") else place, function
        )

    def _python_file(self, text: str, *keys: str | int) -> str:
        with self.document.at(*keys):
            path = self._project_path(text)
            if not (self.home / path).resolve().is_relative_to(self.home.resolve()):
                raise ValueError(f"{path} lies outside the project")
        return path

    def _generate(self, section: _Section, keys: KeyPath) -> tuple[Location | str, ...]:
        words = list[Location | str]()
        for at, texts in (((), self.file.generate), (keys, section.generate)):
            for index, text in enumerate(texts):
                pin, colon, _ = text.partition(":")
                is_path = not words or (colon and pin.lower() in self.pins)
                with self.document.at(*at, "generate", index):
                    if not words and not text.lower().endswith(".py"):
                        raise ValueError("write `generate` as a list: [SCRIPT.py, ARGUMENT, ...]")
                    words.append(self._location(text) if is_path else text)
        if words and not any(isinstance(word, str) and OUTPUT_FOLDER in word for word in words):
            message = f'no argument tells the script where to write. Give it "{OUTPUT_FOLDER}".'
            raise self.document.error(message, *(keys if section.generate else ()), "generate")
        return tuple(words)

    def _project_path(self, text: str) -> str:
        pin, path = self._location(text)
        if pin:
            raise ValueError("the file must lie in the project, and not in a pin")
        return path

    def _locations(self, section: _Section, *keys: str) -> tuple[Location, ...]:
        found = []
        for index, text in enumerate(getattr(section, keys[-1])):
            with self.document.at(*keys, index):
                pin, path = location = self._location(text)
                if (pin, keys[-1]) == (GENERATED, "sources") and not re.fullmatch(_FILE_GLOB, path):
                    raise ValueError(f"'{text}' names no files. Use a pattern like generated:*.cpp")
            found.append(location)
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
