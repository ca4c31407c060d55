"""Prepares the input of one side's project build: its files, with each pin at that side's value."""

import contextlib
import os
from collections.abc import Iterator
from typing import NamedTuple

from harness.build.builder import BuildContext, newer_than
from harness.build.project.constraints import Constraints
from harness.build.project.pinned_compiler import PinnedCompiler
from harness.build.project.private_packages import private_packages
from harness.build.project.workspaces import BuildRequest
from harness.change.build_inputs import BuildInputs
from harness.codes import Code
from harness.config.pin_file import PinFile
from harness.config.pin_reading import read_pin
from harness.config.pins import CompilerPin, Pin, ProjectFiles, ReleasePin, is_installed, ranges_of
from harness.config.project import Project
from harness.config.project_build import BUILD, ProjectBuild
from harness.errors import InputError, UnavailableError
from harness.pins.bump import rewritten
from harness.pins.copies import find_copies, is_in_step
from harness.pins.upstreams import Upstreams
from harness.results.checks import Side
from harness.results.workspace import Workspace, pin_variable
from harness.system.cache import Cache
from harness.system.contents import Contents
from harness.system.snapshot import WorkingTree


def request_for(side: Side, name: str, target: str, context: BuildContext) -> BuildRequest:
    """Raises NoBaselineError if the side lacks this build for the target."""
    sides, project = context.sides, context.sides.project_on(side)
    if name not in project.builds or target not in project.builds[name].targets:
        raise newer_than(side)
    build, top = project.builds[name].on(target), project.top
    files = ProjectFiles(WorkingTree(top), project.root.resolve())
    contents = contents_of(project, name, target, context.cache)
    mover = _PinMover(project, files, contents, Upstreams(context.cache, context.offline))

    named = [project.pins[pin] for pin in project.pins_of(name, target, BUILD)]
    pins, compiler = [pin for pin in named if not isinstance(pin, CompilerPin)], None
    for each in (pin for pin in named if isinstance(pin, CompilerPin)):
        compiler = PinnedCompiler(each, context.fetched.source(side, each.name).tree)
    packages, trees = {}, {}
    for pin in pins:
        source = None if is_installed(pin) else context.fetched.source(side, pin.name)
        revision = source.resolved.revision if source else pin.revision
        if not source:
            packages[pin.upstream] = revision
        elif pin.holder and pin.holder.form == "requirement":
            packages[pin.holder.entry] = revision
        else:
            trees[pin.name] = source.whole
        if source and pin.submodule:
            contents.put(files.from_top(pin.submodule), source.whole)
        elif pin.is_from_flag and not (pin.holder and _takes_tree(build, pin)):
            mover.move(pin, revision)
        if pin.is_from_flag:
            mover.move_copies(pin, revision)

    beside = (pin for pin in pins if not pin.holder or _takes_tree(build, pin))
    template = Workspace(
        root="",
        folder=files.from_top("."),
        target=target,
        env=build.env,
        jit_caches=build.jit_caches,
        modules=tuple(sorted({*build.modules, *_entry_modules(project, name)})),
        packages=packages,
        trees=tuple(pin.name for pin in beside if pin.name in trees),
        withheld=tuple(context.withheld) if side == "head" or sides.uses_head_config(side) else (),
    )
    patched = *build.patched, *(pin.name for pin in pins if pin.holder and pin.holder.patched)
    folders = {p.name: f"tree/{files.from_top(p.submodule)}" for p in pins if p.submodule}
    return BuildRequest(
        label=f"{name} {target} ({sides.label(side)})",
        command=build.command,
        contents=contents,
        template=template,
        trees=trees,
        folders=folders | {pin: f"pins/{pin}" for pin in template.trees},
        installed=[pin.name for pin in pins if pin.name not in trees],
        constraints=Constraints({pin.upstream: pin.revision for pin in pins if ranges_of(pin)}),
        private_packages=private_packages(pins, context.cache, context.offline),
        patched=patched,
        checkout=(sides.location.folder / sides.head.path_to_top).resolve(),
        timeout=sides.head.settings.timeouts.build,
        is_head=side == "head",
        packages=context.toolchains.packages,
        compiler=compiler,
    )


def contents_of(project: Project, build: str, target: str, cache: Cache) -> Contents:
    """Returns the project's files that the build gets, before the pins are put in."""
    inputs, top = BuildInputs(project, build, target), project.top
    files = ProjectFiles(WorkingTree(top), project.root.resolve())
    inner = files.from_top(".")

    def from_project(path: str) -> str:
        return path if inner == "." else os.path.relpath(path, inner)

    # Include these folders even if git does not track them yet, as happens just after `init`.
    config = tuple(f"{files.from_top(name)}/" for name in ("pins", "kernels"))
    contents = Contents.of(top, cache, lambda path: inputs.gets(from_project(path)), config)
    contents.files |= {
        path: b"" for path in contents.files if inputs.gets_empty(from_project(path))
    }
    return contents


def _entry_modules(project: Project, build: str) -> Iterator[str]:
    for kernel in project.kernels_in(build):
        entries = (instance.entry for instance in kernel.instances.values() if instance.entry)
        yield from (entry.place.partition(".")[0] for entry in entries if not entry.file)


def _takes_tree(build: ProjectBuild, pin: Pin) -> bool:
    """Whether the build refers to the variable that has the path of the pin's tree."""
    texts = build.command or "", *build.env.values()
    return any(pin_variable(pin.name) in text for text in texts)


class _PinMover(NamedTuple):
    """Edits the build's copy of the files as `pins bump` would, for a pin that a flag has moved."""

    project: Project
    files: ProjectFiles
    contents: Contents
    upstreams: Upstreams

    def move(self, pin: Pin, revision: str) -> None:
        pin_file = self.project.pin_files[pin.name]
        file = pin.holder.file if pin.holder else pin_file.document.label
        path = self.files.from_top(file)
        is_copied = path in self.contents.files
        old = self.contents.read(path) if is_copied else (self.project.root / file).read_bytes()
        try:
            self._rewrite(path, old, pin_file, revision)
        except ValueError as error:
            message = f"{pin.origin}: cannot write this value to a copy of {file}: {error}"
            if not isinstance(pin, ReleasePin):
                message += f". Build from ${pin_variable(pin.name)}"
            raise UnavailableError(Code.WRONG_PIN, message) from None

    def move_copies(self, pin: Pin, revision: str) -> None:
        """Otherwise a requirement and its `[extra]` twin would ask pip for two versions."""
        if pin.submodule:  # A copy of the repository cannot tell which commit a submodule had.
            return
        written = read_pin(self.project.pin_files[pin.name], self.files)
        for copy in find_copies(written, self.project, self.files, self.contents.files.keys()):
            if copy.entry and is_in_step(written, copy.ref, None):
                with contextlib.suppress(ValueError, InputError):  # `pins bump` skips it too.
                    pin_file = copy.as_pin_file(pin, self.files)
                    self._rewrite(copy.path, self.contents.read(copy.path), pin_file, revision)

    def _rewrite(self, path: str, old: bytes, pin_file: PinFile, revision: str) -> None:
        pin = read_pin(pin_file, self.files)
        new = rewritten(old, pin, pin_file, self.files, revision, self.upstreams, is_trial=True)
        self.contents.files[path] = new
