"""Judges one past bump by the stages of `check`, or recalls the verdict of an earlier replay."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from harness import __version__
from harness.change.pin_history import PastBump
from harness.change.project_units import units_of
from harness.change.sides import Sides
from harness.codes import Code
from harness.commands.flags import Flags
from harness.commands.replay.folder import ReplayFolder
from harness.commands.replay.judgement import broken_builds, cannot_judge, judge
from harness.commands.replay.missing_submodules import missing_submodule
from harness.commands.replay.overlay import Overlay, PastPins
from harness.commands.replay.past_sides import past_sides
from harness.config.pins import short
from harness.config.project import Project
from harness.errors import HarnessError, UnavailableError
from harness.fetch.fetcher import Fetcher
from harness.gate.conclude import Rerun
from harness.pipeline.execute import STAGES, run_on_sides, stages_between
from harness.pipeline.not_checked import is_only_a_build, of_emulation
from harness.pipeline.selection import choose, narrow, refuse_drafts
from harness.platforms.toolchain import Toolchains
from harness.policy.in_force import policy_in_force
from harness.report.replay import Judgement
from harness.results.checks import Omission
from harness.results.units import Unit
from harness.results.verdict import Record
from harness.system.cache import Cache
from harness.system.files import hash_value
from harness.system.secrets import without_credentials


def units_to_check(today: Project, flags: Flags) -> tuple[list[Unit], list[Omission]]:
    """Finds a mistake in the flags now, or else every bump would end in the same error."""
    refuse_drafts(today, flags.scope)
    units, omissions = choose(policy_in_force(Sides(today, None), False).units, flags.scope, None)
    if not units or (is_only_a_build(units) and not flags.no_run):
        advice = "Finish a kernel or add a suite. With no GPU, give --no-run and a --target"
        raise UnavailableError(Code.NOTHING_CHECKED, f"no kernel or suite runs here. {advice}.")
    if flags.no_run:
        omissions.append(Omission(Code.NOT_RUN, "correctness and speed: no kernel was run"))
    return units, [*omissions, *of_emulation(units)]


def reached_by(pin: str, today: Project, flags: Flags) -> Flags:
    """Leaves out the project's builds that do not have the pin, as the merge gate would."""
    units = narrow(units_of(today), flags.scope._replace(emulate=False))
    kept = [u for u in units if not u.in_project_build or pin in today.pins_of(*u.cell)]
    if flags.kernels or not kept or len(kept) == len(units):
        return flags
    return replace(flags, kernels=sorted({unit.kernel for unit in kept}))


def selecting_flags(flags: Flags) -> object:
    """The flags that can change a verdict."""
    named = map(sorted, (flags.kernels, flags.targets, flags.instances, flags.cases))
    return [*named, flags.case_flags(), flags.no_run]


class BumpRunner:
    def __init__(
        self,
        pin: str,
        units: Sequence[Unit],
        overlay: Overlay,
        folder: ReplayFolder,
        flags: Flags,
        cache: Cache,
        git_stores: Path,
    ) -> None:
        self._pin, self._overlay, self._folder = pin, overlay, folder
        self._flags, self._cache, self._git_stores = flags, cache, git_stores
        tools = list(_tools(units, overlay.today, Toolchains(Fetcher(cache, flags.offline))))
        self._shared_inputs = __version__, overlay.digest, selecting_flags(flags), tools

    def recall(self, bump: PastBump) -> Judgement | None:
        with contextlib.suppress(HarnessError):  # `run` reports it.
            inputs = self._inputs(bump, self._overlay.pins_of(bump))
            return self._folder.recall(bump.commit, inputs, self._flags.offline)
        return None

    def run(self, bump: PastBump) -> Judgement:
        self._folder.forget(bump.commit)
        try:
            pins = self._overlay.pins_of(bump)
            with past_sides(bump, self._overlay, pins, self._cache) as sides:
                record = self._check(bump, sides)
        except HarnessError as error:  # One bad commit must not stop the others.
            return cannot_judge(error.code, without_credentials(error.message))
        broken = broken_builds(record.results)
        judgement = missing_submodule(bump, broken, self._overlay) or judge(record)
        report = self._folder.add_report(bump.commit, record)
        absent = sorted({name for side in pins for name in side.absent})
        judgement = replace(judgement, report=report, absent_pins=absent)
        if judgement.is_final:
            inputs = self._inputs(bump, pins)
            self._folder.remember(bump.commit, inputs, self._flags.offline, judgement, record)
        return judgement

    def _check(self, bump: PastBump, sides: Sides) -> Record:
        flags = self._flags
        words = ["replay", self._pin, "--last", "1", "--until", short(bump.commit)]
        compiling = flags.command([*words, "--no-run"], None)
        command = compiling if flags.no_run else flags.command(words, None)
        stages = stages_between("verify", "inspect") if flags.no_run else STAGES
        options = flags.run_options(stages, Rerun([*command, *flags.case_flags()]))._replace(
            out=self._folder.of_bump(bump.commit),
            compile_command=compiling,
            accept_policy=True,  # Both sides have today's policy.
            git_stores=self._git_stores,
        )
        return run_on_sides(sides, flags.scope, options, self._cache)

    def _inputs(self, bump: PastBump, pins: tuple[PastPins, PastPins]) -> str:
        return hash_value([self._shared_inputs, bump.commit, pins])


def _tools(units: Sequence[Unit], today: Project, toolchains: Toolchains) -> Iterator[object]:
    """Yields the machine and the compiler of each unit, since a finding belongs to them."""
    for unit in units:
        yield unit.label, unit.hardware.machine()
        instance = today.instance(unit.kernel, unit.instance)
        if instance and not unit.in_project_build and not today.compiler_for(unit.target):
            with contextlib.suppress(UnavailableError):  # The build reports it.
                yield unit.hardware.toolchain(toolchains, instance.cuda_headers).identity
