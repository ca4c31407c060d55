"""The short `pins` commands: discover, list, status, bump, notice and log."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from harness.build import compiled_files
from harness.change.location import RepositoryLocation, chosen_pins
from harness.change.pin_sides import find_pin_sides
from harness.change.project_units import units_of
from harness.commands.flags import Flags
from harness.commands.pins import tables
from harness.commands.pins.tables import NO_PINS
from harness.config.pins import CompilerPin, Pin, move_pin, short
from harness.config.project import read_project
from harness.errors import InputError
from harness.pins.bump import bump, target_of
from harness.pins.change import same_upstream
from harness.pins.citation import as_bibtex, as_text, credit_for
from harness.pins.discover import discover
from harness.pins.log import log_between
from harness.pins.status import listed, status_of
from harness.pins.upstreams import Upstreams
from harness.report.console import print_answer
from harness.results.verdict import EXIT_CODES
from harness.system.cache import Cache


def run_discover(folder: Path, offline: bool, as_json: bool) -> None:
    found = discover(folder.resolve(), offline)
    print_answer(found, tables.discovery(found), as_json)


def run_list(folder: Path, as_json: bool) -> None:
    project = RepositoryLocation.of(folder).read_project(kernels=False)
    found = [listed(pin, project.pin_files[name]) for name, pin in project.pins.items()]
    print_answer({"pins": found}, tables.listing(found) if found else [NO_PINS], as_json)


def run_status(folder: Path, names: Sequence[str], as_json: bool) -> int:
    upstreams = Upstreams(Cache.from_environment())
    found = [status_of(pin, upstreams) for pin in _pins(folder, names)]
    print_answer({"pins": found}, tables.statuses(found) if found else [NO_PINS], as_json)
    return EXIT_CODES["incomplete" if any(each.problem for each in found) else "pass"]


def run_bump(folder: Path, name: str, to: str | None, dry_run: bool, as_json: bool) -> None:
    location = RepositoryLocation.of(folder)
    project = location.read_project(kernels=False)
    [name] = chosen_pins(project, [name])
    done = bump(project, name, location.now(), to, Upstreams(Cache.from_environment()), dry_run)
    if done.changed:
        verb = "Would move" if dry_run else "Moved"
        lines = [done.diff, "", f"{verb} {name} from {short(done.base)} to {short(done.head)}."]
    else:
        newest = "" if to else ", the newest allowed"
        lines = [f"{name} is at {short(done.base)} already{newest}."]
    print_answer(done, [*lines, *(f"Note: {warning}." for warning in done.warnings)], as_json)


def run_notice(folder: Path, names: Sequence[str], style: str, as_json: bool) -> None:
    upstreams = Upstreams(Cache.from_environment())
    sources = (pin for pin in _pins(folder, names) if not isinstance(pin, CompilerPin))
    found = [credit_for(pin, upstreams) for pin in sources]
    texts = map(as_bibtex if style == "bibtex" else as_text, found)
    print_answer({"pins": found}, ["\n\n".join(texts)], as_json)


def _pins(folder: Path, names: Sequence[str]) -> list[Pin]:
    project = RepositoryLocation.of(folder).read_project(kernels=False)
    return [project.pins[name] for name in chosen_pins(project, names)]


def run_log(name: str, since: str | None, to: str | None, flags: Flags) -> None:
    sides = find_pin_sides(RepositoryLocation.of(flags.project), flags.base, {}, {})
    [name] = chosen_pins(sides.project, [name])
    upstreams, is_base_given = Upstreams(Cache.from_environment()), flags.base is not None
    pin, base = sides.project.pins[name], sides.base_pins.get(name)
    if is_base_given and not base and not since:
        raise InputError(f"--base: there is no pin {name} at that commit. Give --from.")
    if base and not same_upstream(base, pin) and not since:
        raise InputError(f"{name} has a different upstream on base. Give --from.")

    def at(revision: str | None, flag: str) -> Pin:
        return move_pin(pin, target_of(pin, revision, upstreams).revision, flag)

    old = at(since, "--from") if since else base or pin
    shows_the_change = since or is_base_given or old.revision != pin.revision
    new = pin if shows_the_change and not to else at(to, "--to")
    files = None
    with contextlib.suppress(InputError):  # Show the log even if a kernel.yaml is invalid.
        project = read_project(sides.project.root, sides.location.now())
        files = compiled_files.recall(upstreams.cache, units_of(project), pin)
    found = log_between(old, new, files, upstreams)
    print_answer(found, tables.log(found), flags.as_json)
