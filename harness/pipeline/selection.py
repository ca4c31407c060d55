"""Chooses the units and cases that a run covers, and the moved pins that it has to use."""

import contextlib
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import PurePath
from typing import NamedTuple

from harness.change.sides import Sides
from harness.codes import Code
from harness.config.project import Project
from harness.errors import InputError, suggest
from harness.ops import takes
from harness.ops.case import Case
from harness.ops.tiers import TIERS, Tier
from harness.platforms import TARGETS, no_emulator_for
from harness.platforms.base import Target
from harness.results.checks import Check, Omission, Side, Stage
from harness.results.units import Selection, Unit, emulating, with_their_builds
from harness.system.text import some_of


class Scope(NamedTuple):
    """What to check. An empty field selects all, but empty `targets` selects what can run here."""

    kernels: Sequence[str] = ()
    targets: Sequence[str] = ()
    instances: Sequence[str] = ()
    cases: Sequence[str] = ()  # Shell patterns or case ids. An id need not be in any tier.
    optional_targets: Sequence[str] = ()  # Always built, and run only if there is a GPU for them.
    selection: Selection = Selection()
    tests: Sequence[str] = ()  # The tests to run in a suite. The suite may run other tests too.
    emulate: bool = False  # Use the emulator for every target that has one.

    @property
    def is_narrowed(self) -> bool:
        """Whether the user has asked for a part of the project."""
        named = self.kernels, self.targets, self.instances, self.cases, self.optional_targets
        return any(named) or bool(self.selection.suffix)

    def emulating(self, units: Sequence[Unit]) -> list[Unit]:
        return emulating(units, TARGETS if self.emulate else ())

    def cases_in_all_shards(self, unit: Unit) -> list[Case]:
        cases = unit.cases(self.selection.tier, self.selection.seed)
        if not self.cases:
            return cases
        matches = (_matching(unit, cases, pattern) for pattern in self.cases)
        return list(dict.fromkeys(case for found in matches for case in found))

    def cases_of(self, unit: Unit) -> list[Case]:
        cases, (which, shards) = self.cases_in_all_shards(unit), self.selection.shard
        # Every shard gets the first case, so that no shard has only refusals and known failures.
        return cases[:1] + cases[which::shards]

    def checks_of(
        self, stage: Stage, unit: Unit, sides: Sequence[Side], times_any_id: bool = False
    ) -> list[Check]:
        """Returns what a stage must report for a unit. Both the steps and the plan use this.

        With `times_any_id`, a case that --case gives by its id need not be one of the timed cases.
        """
        if stage == "build":
            return [unit.build_check(side) for side in sides]
        if stage == "inspect":
            return [unit.inspect_check()] if unit.is_inspected else []
        if stage == "suite":
            return [unit.suite_check(self.selection.shard)] if unit.role == "suite" else []
        if stage == "test":
            return [unit.check("test", case.id) for case in self.cases_of(unit)]
        if unit.emulated:
            return []
        timed = {*unit.timed_cases(), *(self._named_cases(unit) if times_any_id else ())}
        cases = [case.id for case in self.cases_of(unit) if case in timed]
        baselines: list[Side] = ["base", "anchor"] if "anchor" in sides else ["base"]
        return [unit.check("bench", case, side) for side in baselines for case in cases]

    def _named_cases(self, unit: Unit) -> Iterator[Case]:
        """Yields the cases that --case gives by id, and not by a pattern."""
        for text in self.cases:
            with contextlib.suppress(ValueError):
                yield from unit.cases_named(text)


def narrow(units: Sequence[Unit], scope: Scope) -> list[Unit]:
    """Returns the units that the scope selects, and the project's build if they need it."""
    units = scope.emulating(units)
    chosen = _by_name(units, scope)
    if scope.emulate and not any(unit.emulated for unit in chosen):
        raise InputError(f"--emulate: {_why_nothing_to_emulate(chosen)}.")
    return with_their_builds(chosen, units)


def _why_nothing_to_emulate(chosen: Sequence[Unit]) -> str:
    if any(unit.hardware.has_emulator for unit in chosen):
        return "only compiled kernels can be emulated, and no suite or kernel with an entry point"
    return no_emulator_for(some_of(unit.target for unit in chosen) or "this project")


def _by_name(units: Sequence[Unit], scope: Scope) -> list[Unit]:
    """A name that selects nothing is an error, or a typo would pass."""
    chosen = _named(units, "kernel", scope.kernels)
    targets = [*scope.targets, *scope.optional_targets]
    chosen = _named(chosen, "target", targets)
    chosen = _named(chosen, "instance", scope.instances)
    deeper = beyond_the_tier(chosen, scope)
    chosen = [unit for unit in chosen if unit.label not in deeper]
    for what, names in (("kernel", scope.kernels), ("target", targets)):
        if emptied := set(names) - {getattr(unit, what) for unit in chosen}:
            raise InputError(f"--{what} {min(emptied)}: the other flags exclude all its instances")
    if not scope.cases:
        return chosen
    listed = [(unit, unit.cases(scope.selection.tier, scope.selection.seed)) for unit in chosen]
    for pattern in scope.cases:
        if not any(_matching(unit, cases, pattern) for unit, cases in listed):
            known = some_of(case.id for _, cases in listed for case in cases)
            why = _why_no_case(chosen, pattern)
            raise InputError(f"--case: nothing matches '{pattern}'{why}. The cases are {known}.")
    return [unit for unit, cases in listed if any(_matching(unit, cases, p) for p in scope.cases)]


def beyond_the_tier(units: Sequence[Unit], scope: Scope) -> dict[str, Tier]:
    """Returns the tier of each unit that only a larger tier runs. --instance overrides tiers."""
    deeper = () if scope.instances else TIERS[TIERS.index(scope.selection.tier) + 1 :]
    return {unit.label: unit.testing.tier for unit in units if unit.testing.tier in deeper}


def _matching(unit: Unit, cases: Sequence[Case], pattern: str) -> list[Case]:
    try:
        return unit.cases_named(pattern)
    except ValueError:
        return [case for case in cases if fnmatchcase(case.id, pattern)]


def _why_no_case(units: Sequence[Unit], pattern: str) -> str:
    """Explains why no unit takes a case id. Returns "" for a pattern with wildcards."""
    problems = []
    for unit in (u for u in units if u.is_kernel and not set(pattern) & set("*?[")):
        try:
            return f": {unit.why_not(takes.named(unit.case_type, unit.takes, pattern)[0])}"
        except ValueError as error:
            problems.append(str(error))
    return f": {some_of(problems, 2)}" if problems else ""


def choose(
    units: Sequence[Unit],
    scope: Scope,
    compile_command: Sequence[str] | None,
    any_target: bool = False,
) -> tuple[list[Unit], list[Omission]]:
    """Returns the units to check, and omissions. `compile_command` is offered if no GPU fits."""
    named = narrow(units, scope)
    named_targets = any_target or scope.targets or scope.optional_targets
    chosen = [unit for unit in named if named_targets or _should_run_here(unit.hardware)]
    without_gpu = [unit for unit in named if unit not in chosen]
    omissions = [*_no_gpu(without_gpu, scope, compile_command), *_not_selected(units, named)]
    if scope.cases:
        omissions.append(Omission(Code.NOT_SELECTED, "cases that --case does not match"))
    if scope.selection.suffix:
        message = "the cases outside shard {}/{}".format(*scope.selection.shard)
        omissions.append(Omission(Code.NOT_SELECTED, message))
    return chosen, omissions


def _should_run_here(target: Target) -> bool:
    """A runner that has lost its GPU must not pass on the CPU's kernels alone."""
    return target.runs_here() or target.platform.has_lost_gpu()


def refuse_drafts(project: Project, scope: Scope) -> None:
    for path in project.drafts:
        if (name := PurePath(path).parent.name) in scope.kernels:
            raise InputError(f"--kernel: {name} is a draft. Remove `draft: true` from {path}.")


def _named(units: Sequence[Unit], what: str, names: Sequence[str]) -> list[Unit]:
    known = list(dict.fromkeys(getattr(unit, what) for unit in units))
    for name in names:
        if name not in known:
            # sm80 is one character from sm90, but is no typo for it. So list all the targets.
            is_target = name in TARGETS or re.fullmatch(r"sm\d+|gfx\w+", name)
            hint = suggest("" if is_target else name, known)
            raise InputError(f"--{what}: there is no {what} '{name}' to choose here. {hint}")
    return [unit for unit in units if not names or getattr(unit, what) in names]


def _no_gpu(units: list[Unit], scope: Scope, command: Sequence[str] | None) -> Iterator[Omission]:
    for target in dict.fromkeys(unit.target for unit in units):
        kernels = list(dict.fromkeys(unit.kernel for unit in units if unit.target == target))
        flags = [word for kernel in kernels if scope.kernels for word in ("--kernel", kernel)]
        words = [*command, *flags, "--target", target] if command else []
        why = "this machine has no GPU that runs it"
        if any(unit.can_be_emulated for unit in units if unit.target == target):
            why += ", and --emulate was not given"
            words = ["--emulate" if word == "--no-run" else word for word in words]
        yield Omission(
            Code.NO_GPU,
            f"{some_of(kernels)} on {target}: {why}",
            shlex.join(words) or None,
        )


def _not_selected(units: Iterable[Unit], named: Iterable[Unit]) -> Iterator[Omission]:
    total = Counter(unit.kernel for unit in units)
    left = total - Counter(unit.kernel for unit in named)
    names = [k if n == total[k] else f"part of {k} ({n} of {total[k]})" for k, n in left.items()]
    if names:
        yield Omission(Code.NOT_SELECTED, f"{some_of(names, 6)}: not selected")


def required_users(
    sides: Sides, everything: Sequence[Unit], chosen: Sequence[Unit], scope: Scope
) -> dict[str, list[str]]:
    """Maps each pin that has to be used to the labels of the chosen units that may use it."""
    if scope.is_narrowed:
        return {}
    head, usual = sides.head, Scope()
    set_aside = beyond_the_tier(everything, scope).keys() - beyond_the_tier(everything, usual)
    users = {}
    for name in sides.moved_pins():
        named = {unit.label for unit in everything if name in head.pins_of(*unit.cell)}
        if head.pins[name].policy.verify_only or named & set_aside:  # `--tier smoke` left it out.
            continue
        by_path = bool(head.pins[name].submodule)  # Any kernel may include its files.
        users[name] = [
            u.label for u in chosen if u.label in named or (by_path and not u.in_project_build)
        ]
    return users


def left_to_the_tests(
    users: Mapping[str, list[str]], units: Sequence[Unit]
) -> dict[str, list[str]]:
    """Returns the part of `users` that only a test can use, since the build has no command."""
    workspaces = (unit.libraries["head"].workspace for unit in units if "head" in unit.libraries)
    unread = {name for workspace in workspaces if workspace for name in workspace.unread}
    compiled = {unit.label for unit in units if not unit.in_project_build}
    return {n: users[n] for n in users if n in unread and compiled.isdisjoint(users[n])}
