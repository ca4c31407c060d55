"""A project: harness.yaml, with pins/ and kernels/ beside it."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from harness.codes import Code
from harness.config.document import YAML_SUFFIXES, Document, config_error
from harness.config.kernel_file import read_kernel
from harness.config.kernels import Instance, Kernel
from harness.config.pin_file import PinFile
from harness.config.pin_reading import read_pin
from harness.config.pins import CompilerPin, Pin, ProjectFiles
from harness.config.project_build import PROJECT, ProjectBuild, settle
from harness.config.settings import Settings
from harness.config.values import check_name, read_paths
from harness.errors import InputError
from harness.platforms import TARGETS, no_emulator_for
from harness.system.git import Git
from harness.system.snapshot import WorkingTree

MARKERS = {f"harness{suffix}" for suffix in YAML_SUFFIXES}  # The file that marks a project.


class Project(Struct, frozen=True):
    root: Path
    settings: Settings
    pin_files: dict[str, PinFile]
    pins: dict[str, Pin]
    kernels: dict[str, Kernel]
    path_to_top: str = "."  # The relative path from `root` to the top of the repository.
    drafts: tuple[str, ...] = ()  # The kernel.yaml files with `draft: true`.
    builds: dict[str, ProjectBuild] = {}

    @property
    def top(self) -> Path:
        """The top folder of the repository, or of the copy that the project was read from."""
        return (self.root / self.path_to_top).resolve()

    def instance(self, kernel: str, name: str) -> Instance | None:
        return self.kernels[kernel].instances.get(name) if kernel in self.kernels else None

    def pins_of(self, kernel: str, target: str, instance: str) -> list[str]:
        """Returns the pins that an instance is built with, or [] if there is no such instance."""
        found = self.instance(kernel, instance)
        if found and not found.entry:
            compiler = self.compiler_for(target)
            return [*found.pins, *([compiler.name] if compiler else [])]
        build = self.builds.get(self.kernels[kernel].builds.get(target, "") if found else kernel)
        if not build:
            return []
        here = build.on(target)
        usable = self.compiler_for(target) if here.command else None
        pins = (self.pins[name] for name in here.pins or ())
        return [pin.name for pin in pins if pin is usable or not isinstance(pin, CompilerPin)]

    def compiler_for(self, target: str) -> CompilerPin | None:
        return next(iter(_compilers_for(target, self.pins)), None)

    def kernels_in(self, build: str) -> list[Kernel]:
        """Returns the kernels that have an entry point in this build."""
        return [kernel for kernel in self.kernels.values() if build in kernel.builds.values()]


def find_yaml(folder: Path, stem: str) -> Path | None:
    found = [path for path in _yaml_files(folder) if path.stem.lower() == stem]
    return _by_name(((stem, path) for path in found), folder).get(stem)


def read_project(root: Path, files: ProjectFiles | None = None, kernels: bool = True) -> Project:
    """Reads the project in `root`. A pin's `file:` is looked up in `files`.

    At an earlier commit, a missing path is left to the compiler, so that only one kernel fails.
    """
    files = files or ProjectFiles(WorkingTree(root), root)

    def document(path: Path) -> Document:
        label = str(path.relative_to(root))
        if not path.resolve().is_relative_to((root / files.path_to_top).resolve()):
            raise InputError(f"{label} leads outside the repository", Code.BAD_CONFIG)
        return Document(path, label)

    if not (marker := find_yaml(root, "harness")):
        advice = "Run `kernel-harness init`, or name the project's folder with -C DIR."
        nearby = () if files.earlier else (*_above(root, files.snapshot.top), *_visible(root))
        if found := next((path for path in nearby if os.path.exists(path / "harness.yaml")), None):  # noqa: PTH110
            advice = f"Did you mean `kernel-harness -C {found}`?"
        raise InputError(f"there is no harness.yaml in {root}. {advice}")
    must_exist, main = None if files.earlier else root, document(marker)
    settings = main.read(Settings)
    for name in settings.emulated:
        if not TARGETS[name].has_emulator:
            raise main.error(no_emulator_for(name), "targets", name, "emulate")
    if PROJECT in settings.builds:
        message = f"the name '{PROJECT}' is reserved for the key `build`. Choose another"
        raise main.error(message, "builds", PROJECT)
    settings = replace(settings, paths=read_paths(main, settings.paths, must_exist, "."))

    paths = _by_name(((path.stem, path) for path in _yaml_files(root / "pins")), root)
    pin_files = {name: PinFile(name, document(path)) for name, path in paths.items()}
    pins = {name: read_pin(file, files) for name, file in pin_files.items()}

    for first, second, *_ in (c for t in TARGETS if len(c := _compilers_for(t, pins)) > 1):
        message = f"the pin {first.name} names a compiler for the same GPUs. Remove one of the two"
        raise pin_files[second.name].document.error(message, "compiler")

    # A folder without a kernel.yaml holds glue that kernels share.
    described = (find_yaml(folder, "kernel") for folder in _visible(root / "kernels") if kernels)
    paths = _by_name(((path.parent.name, path) for path in described if path), root)
    with_trees = {name: pin for name, pin in pins.items() if not isinstance(pin, CompilerPin)}
    read = {
        name: read_kernel(
            name, document(path), root, files.earlier, with_trees, settings.written_builds()
        )
        for name, path in paths.items()
    }
    ready = {name: kernel for name, kernel in read.items() if kernel}
    drafts = tuple(str(paths[name].relative_to(root)) for name in read if name not in ready)
    builds = _builds(main, settings, ready, pins, must_exist) if kernels else {}
    return Project(root, settings, pin_files, pins, ready, files.path_to_top, drafts, builds)


def _compilers_for(target: str, pins: Mapping[str, Pin]) -> list[CompilerPin]:
    return [p for p in pins.values() if isinstance(p, CompilerPin) and p.builds_for(target)]


def _builds(
    document: Document,
    settings: Settings,
    kernels: Mapping[str, Kernel],
    pins: Mapping[str, Pin],
    root: Path | None,
) -> dict[str, ProjectBuild]:
    needs = [need for kernel in kernels.values() for need in kernel.builds.items()]
    written = settings.written_builds()
    builds = {}
    for name in dict.fromkeys([*written, *(build for _, build in needs)]):
        if name in kernels:
            message = (
                f"the name '{name}' is reserved for a build of the project. Rename the folder."
            )
            raise config_error(kernels[name].folder, message)
        targets = {target for target, build in needs if build == name}
        builds[name] = settle(
            document, name, written.get(name, ProjectBuild()), targets, pins, root
        )
    return builds


def _above(root: Path, top: Path) -> list[Path]:
    """Returns the parents of `root`, up to the top of the outermost repository around it."""
    while outer := Git(top).run("rev-parse", "--show-superproject-working-tree").stdout:
        top = Path(outer.removesuffix("\n"))
    return [folder for folder in root.parents if folder.is_relative_to(top)]


def _visible(folder: Path) -> list[Path]:
    paths = sorted(folder.iterdir()) if folder.is_dir() else []
    return [path for path in paths if not path.name.startswith(".")]


def _yaml_files(folder: Path) -> list[Path]:
    return [path for path in _visible(folder) if path.suffix.lower() in YAML_SUFFIXES]


def _by_name(files: Iterable[tuple[str, Path]], root: Path) -> dict[str, Path]:
    named: dict[str, Path] = {}
    for spelling, path in files:
        label = path.relative_to(root)
        try:
            name = check_name(spelling)
        except ValueError as error:
            raise config_error(label, str(error)) from None
        if named.setdefault(name, path) != path:
            both = f"{named[name].relative_to(root)} and {label}"
            raise InputError(f"{both} both define '{name}'. Remove one.", Code.BAD_CONFIG)
    return named
