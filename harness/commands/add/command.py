"""Copies a shipped kernel and the glue that it shares, with its paths rewritten for the project."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec import Struct

from harness import PROGRAM
from harness.change.location import RepositoryLocation
from harness.commands.add.wiring import Wire, wires_for
from harness.config.bundled import bundled_root, read_catalog
from harness.config.kernels import Kernel
from harness.config.project import Project, read_project
from harness.errors import InputError, suggest
from harness.platforms import TARGETS
from harness.report.console import print_answer
from harness.system.files import files_under, write_new
from harness.system.repository import Repository
from harness.system.text import printable, some_of, table

_SCHEMA = "# yaml-language-server: $schema=../../.harness/kernel.schema.json\n"
_TARGETS = re.compile(r"(?m)(?<=\btargets: \[)[\w, ]+(?=\])")
_PLAIN_PATH = re.compile(r"[\w./+-]+")


class Addition(Struct):
    written: list[str] = []
    kept: list[str] = []  # Files that existed already.
    uses: dict[str, str] = {}  # For each upstream, the pin or the folder that has it.
    next: list[str] = []


def run_add(name: str, folder: Path, as_json: bool) -> None:
    location, shipped = RepositoryLocation.of(folder), read_project(bundled_root())
    project = location.read_project()
    if not (kernel := shipped.kernels.get(name)):
        raise InputError(f"no kernel '{name}' is shipped. {suggest(name, shipped.kernels)}")
    if name in project.builds or name in project.kernels or (folder / kernel.folder).exists():
        raise InputError(f"the project has a kernel or a build named {name}. Rename or remove it.")

    files = Repository(folder).files() if location.repository else []
    own = [path for path in files if _PLAIN_PATH.fullmatch(path)]
    found = wires_for(kernel, project.pins, own, read_catalog())
    wires = {upstream: wire or Wire(upstream) for upstream, wire in found.items()}
    new_pins = [upstream for upstream, wire in found.items() if not wire]
    if taken := some_of(upstream for upstream in new_pins if upstream in project.pins):
        problem = f"{name} needs a pin named {taken}, and the project's pin has other files"
        raise InputError(
            f"{problem}. Rename that pin, or give it a `subdir` with more of the tree."
        )

    paths = [*_glue_of(kernel, shipped), *(f"pins/{upstream}.yaml" for upstream in new_pins)]
    contents = {path: (shipped.root / path).read_bytes() for path in paths}
    # The description comes last, so that an interrupted `add` leaves no kernel with half its files.
    text = _rewritten(contents.pop(kernel.description).decode(), kernel, wires, project)
    contents[kernel.description] = text.encode()

    done, stale = Addition(), []
    for path, content in contents.items():
        is_new = write_new(folder / path, content, project.top)
        (done.written if is_new else done.kept).append(path)
        if (folder / path).read_bytes() != content:
            stale.append(path)
    for upstream, wire in wires.items():
        done.uses[upstream] = f"the pin {wire.pin}" if wire.pin else f"your sources in {wire.top}"
    if stale:
        done.next.append(f"{some_of(stale)} differs from the shipped glue, which {name} expects.")
    done.next += _next_steps(location.read_project(), name, new_pins)
    print_answer(done, _lines(done), as_json)


def _glue_of(kernel: Kernel, shipped: Project) -> list[str]:
    named = (path for instance in kernel.instances.values() for path in instance.project_paths)
    folders = {"/".join(path.split("/")[:2]) for path in named} | {kernel.folder}
    return [str(p) for p in files_under(shipped.root, sorted(folders)) if p.suffix != ".pyc"]


def _rewritten(text: str, kernel: Kernel, wires: Mapping[str, Wire], project: Project) -> str:
    """Edits the text, and not the parsed values, so that the comments stay."""

    def relocate(match: re.Match[str]) -> str:
        pin, path = wires[match[1]].locate(match[2])
        return f"{pin}:{path}" if pin else posixpath.relpath(path, kernel.folder)

    def narrow(match: re.Match[str]) -> str:
        return ", ".join(name for name in match[0].split(", ") if name in wanted) or match[0]

    built = (target for build in project.builds.values() for target in build.targets)
    wanted = {*project.settings.targets, *built}
    text = re.sub(rf"(?<![\w-])({'|'.join(wires)}):([\w./-]+)", relocate, text)
    # An item of `packages` is a pin's bare name.
    text = re.sub(rf"(?m)(?<=^  - )({'|'.join(wires)})$", lambda m: str(wires[m[1]].pin), text)
    return _SCHEMA + _TARGETS.sub(narrow, text)


def _next_steps(project: Project, name: str, new_pins: list[str]) -> Iterator[str]:
    instance = min(
        project.kernels[name].instances.values(), key=lambda i: i.testing.tier != "smoke"
    )
    target, runner = TARGETS[instance.targets[0]], project.settings.runner(instance.targets[0])
    if new_pins:
        yield f"The project had no pin of {some_of(new_pins)}. Check the version in pins/."
    if not (runner.runs_on or runner.emulate):
        key = "emulate: true" if target.has_emulator else "runs_on: [YOUR_RUNNER]"
        yield f"To run it in CI, add `{target.name}: {{{key}}}` to `targets` in harness.yaml."
    yield "Commit these files, so that base has the kernel too."
    words = [PROGRAM, "check", "--kernel", name, "--target", target.name]
    words += ["--instance", instance.name] if len(project.kernels[name].instances) > 1 else []
    if not target.runs_here():
        words.append("--emulate" if target.has_emulator else "--no-run")
    pins = [pin for pin in instance.pins if pin not in new_pins] or instance.pins
    words += ["--pin", f"{pins[0]}=REV"] if pins else []
    yield f"{'Try a bump' if pins else 'Check a change'}: `{shlex.join(words)}`"


def _lines(done: Addition) -> list[str]:
    rows = [("wrote", path) for path in done.written] + [("kept", path) for path in done.kept]
    rows += [("uses", f"{place} for {upstream}") for upstream, place in done.uses.items()]
    steps = (f"  {number}. {printable(step)}" for number, step in enumerate(done.next, 1))
    return [*table(rows), "", "Next:", *steps]
