"""What `bisect` has to search: the pin, the failure, and the revisions between good and bad."""

from collections.abc import Collection
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from harness.change.location import chosen_pins, with_pins
from harness.change.sides import Sides
from harness.commands.bisect import faults
from harness.commands.bisect.answer import Fault, Step
from harness.commands.flags import Flags
from harness.config.pins import GitPin, Pin, ReleasePin, short
from harness.config.project import Project
from harness.errors import InputError
from harness.pins.log import logged
from harness.pins.upstreams import Upstreams
from harness.pipeline.selection import Scope
from harness.results.checks import Check, Side, Stage
from harness.results.folder import OutputFolder
from harness.results.verdict import Record
from harness.system.text import some_of
from harness.upstream.releases import version_of

_Values = dict[str, str]  # The revision of each pin, by name.


class BisectRequest(NamedTuple):
    projects: list[Project]  # Head's project, and then base's if base is another commit.
    pin: str
    good: str
    bad: str
    fault: Fault | None  # None if a first run has to find the failure, within the scope.
    scope: Scope
    last_stage: Stage


def read_request(
    sides: Sides,
    name: str | None,
    good: str | None,
    bad: str | None,
    results: Path | None,
    flags: Flags,
) -> BisectRequest:
    head, scope, fault = sides.head, flags.scope, None
    before = {n: pin.revision for n, pin in (sides.base or head).pins.items()}
    after = {n: pin.revision for n, pin in head.pins.items()}
    if results:
        record = _read(results, scope)
        fault = _fault_in(record, results, scope, flags.no_run)
        if any(machine.get("emulated") == fault.check.target for machine in record.machines):
            scope = scope._replace(emulate=True)
        tried = {n: revision for n, revision in _values(record, "head").items() if n in after}
        before, after = before | _values(record, "base"), after | tried
        head = with_pins(head, tried, "--from")

    name = name.lower() if name else _moved_pin(head, before, after, fault, bool(good or bad))
    [name] = chosen_pins(head, [name])
    good, bad = good or before.get(name, after[name]), bad or after[name]
    if good == bad:
        raise InputError(f"{name} is {bad} on both sides. Give --good REV and --bad REV.")
    others = [sides.base] if sides.base and sides.base_commit and name in sides.base.pins else []
    # A target that cannot run here is still built and inspected.
    scope = scope._replace(targets=(), optional_targets=scope.targets)
    last_stage: Stage = "inspect" if flags.no_run else "bench"
    return BisectRequest([head, *others], name, good, bad, fault, scope, last_stage)


def _read(results: Path, scope: Scope) -> Record:
    folder = results.parent if results.is_file() else results
    if not (record := OutputFolder(folder, scope.selection).read_record()):
        advice = "Name the --out folder of a `check` or a `gate` that failed."
        raise InputError(f"--from: there is no record.json in {folder}. {advice}")
    return record


def _fault_in(record: Record, path: Path, scope: Scope, no_run: bool) -> Fault:
    def is_wanted(check: Check) -> bool:
        lists = scope.kernels, scope.targets, scope.instances
        named = zip((check.kernel, check.target, check.instance), lists, strict=True)
        cases = not scope.cases or any(fnmatchcase(str(check.case), each) for each in scope.cases)
        is_run = no_run and (check.case or check.is_of_jit)
        return all(not names or name in names for name, names in named) and cases and not is_run

    if not (fault := faults.choose(r for r in record.results if is_wanted(r.check))):
        flags = "--kernel, --target, --instance and --case"
        raise InputError(f"{path} has no failure that matches {flags}.")
    return fault


def _values(record: Record, side: Side) -> _Values:
    pins = record.sides[side].pins if side in record.sides else {}
    return {name: pin.ref or pin.revision for name, pin in pins.items()}


def _moved_pin(
    head: Project, before: _Values, after: _Values, fault: Fault | None, has_ends: bool
) -> str:
    """Returns the only pin that may be meant. `has_ends` says that --good or --bad was given."""
    names = faults.suspect_pins(head, fault)
    moved = [name for name in names if before.get(name, after[name]) != after[name]]
    if len(found := moved or (names if has_ends else [])) == 1:
        return found[0]
    if found:
        raise InputError(
            f"name the pin to bisect, as `bisect PIN`. Choose from {some_of(found, 8)}"
        )
    which = f"no pin that {fault.check.kernel} uses" if fault else "no pin"
    raise InputError(f"{which} has moved. Name a pin, and give --good REV and --bad REV.")


class Steps(NamedTuple):
    values: list[Step]  # From the good value to the bad value.
    changes: list[Collection[str]] | None  # The files that each step changes. None for releases.
    is_downgrade: bool = False

    def touching(self, files: Collection[str] | None) -> set[int]:
        return {
            step
            for step in range(1, len(self.values))
            if not self.changes or files is None or any(f in files for f in self.changes[step])
        }


def steps_between(good: Pin, bad: Pin, upstreams: Upstreams) -> Steps:
    if isinstance(good, GitPin) and isinstance(bad, GitPin):
        return _commits(good, bad, upstreams)
    assert isinstance(good, ReleasePin)
    assert isinstance(bad, ReleasePin)
    old, new = version_of(good), version_of(bad)
    if old == new:
        raise InputError(f"{good.name}: the good {old} and the bad {new} are the same release")
    allowed = upstreams.releases(bad).allowed()
    between = (each for each in allowed if min(old, new) < each < max(old, new))
    ordered = sorted(between, reverse=old > new)  # A downgrade is searched backwards.
    inner = (bad.spelling(str(version)) for version in ordered)
    return Steps(
        [Step(version) for version in (good.version, *inner, bad.version)], None, old > new
    )


def _commits(good: GitPin, bad: GitPin, upstreams: Upstreams) -> Steps:
    """Follows first parents, since those commits are the states that the branch has had."""
    history = upstreams.history(bad)
    old, new = upstreams.resolve(good).commit, upstreams.resolve(bad).commit
    if old != new and history.is_ancestor(new, old):
        return _backwards(_commits(bad, good, upstreams))
    if old == new or not history.is_ancestor(old, new):
        fork = history.merge_base(old, new)
        hint = f". They diverge at {short(fork)}" if fork and fork not in (old, new) else ""
        ends = f"the good {short(good.revision)} and the bad {short(bad.revision)}"
        raise InputError(f"{good.name}: one of {ends} must be an ancestor of the other{hint}")
    commits = history.first_parents(old, new)
    changes = history.changes_along([old, *(commit.hash for commit in commits)])
    values = [Step(old)]
    for commit in commits:
        entry, merged = logged(commit, history), next(iter(commit.parents.split()[1:]), None)
        values.append(Step(commit.hash, entry.title, entry.author, entry.link, merged))
    return Steps(values, [(), *(changes[commit.hash] for commit in commits)])


def _backwards(steps: Steps) -> Steps:
    """Each step of a downgrade undoes the commit of the step before it."""
    changes = steps.changes and [(), *reversed(steps.changes[1:])]
    return Steps(steps.values[::-1], changes, is_downgrade=True)
