"""The state that the steps of one run share."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from harness.build.builder import BuildContext
from harness.change.sides import Sides
from harness.change.sources import FetchedPins
from harness.fetch.fetcher import Fetcher
from harness.gate.conclude import Rerun
from harness.pipeline.recorder import Recorder
from harness.pipeline.selection import Scope
from harness.platforms.toolchain import Disassembler, Toolchains
from harness.policy.in_force import PolicyInForce
from harness.results.checks import Stage
from harness.results.units import Unit
from harness.system.cache import Cache

if TYPE_CHECKING:  # Only the steps that run kernels need it.
    from harness.runtime.early_process import EarlyProcess


class RunOptions(NamedTuple):
    stages: Sequence[Stage]  # The slice of the pipeline to run.
    rerun: Rerun  # The command that repeats this run, without the flags that narrow it.
    out: Path | None = None
    compile_command: Sequence[str] | None = None  # Repeats this run, but stops before the tests.
    draft: bool = False
    accept_policy: bool = False
    offline: bool = False
    jobs: int | None = None  # Compiles at once.
    workers: int | None = None  # Cases at once, on each GPU.
    fail_fast: bool = False
    force: bool = False  # Time a library even if both sides have the same library.
    shrinks: bool = True
    is_job: bool = False  # The run is one job of a plan.
    packs: bool = False  # The output folder is meant for another machine.
    git_stores: Path | None = None  # Shared by runs that fetch many commits of one upstream.
    prebuilt: Path | None = None  # The outputs of the jobs that have built one side each.


class Run:
    # Only a run that starts from the two sides has these. The fetch step sets `fetched`.
    sides: Sides
    policy: PolicyInForce
    fetched: FetchedPins

    def __init__(
        self, units: list[Unit], scope: Scope, options: RunOptions, recorder: Recorder, cache: Cache
    ) -> None:
        self.units, self.scope, self.options, self.cache = units, scope, options, cache
        self.recorder, self.manifest, self.folder = recorder, recorder.manifest, recorder.folder
        self.fetcher = Fetcher(cache, options.offline, options.git_stores)
        self.toolchains = Toolchains(self.fetcher)
        self.pin_users: dict[str, list[str]] = {}  # The units that may use each moved pin.
        self.has_ended = False  # A step sets this to leave out all later steps.
        self.background = contextlib.ExitStack()  # Stops what is still running after the last step.
        self.early_timer: EarlyProcess | None = None  # Started before the bench step needs it.

    @property
    def runnable(self) -> list[Unit]:
        """The units, except those of an optional target that this machine cannot run."""
        optional = self.scope.optional_targets
        return [u for u in self.units if u.target not in optional or u.hardware.runs_here()]

    def disassembler(self, unit: Unit) -> Disassembler:
        platform = unit.hardware.platform
        compilers = {each.package or name for name, each in platform.compilers.items()}
        pinned = {pin.source for side in self.manifest.sides.values() for pin in side.pins.values()}
        return platform.disassembler(self.toolchains, is_pinned=bool(compilers & pinned))

    def build_context(self) -> BuildContext:
        options = self.options
        return BuildContext(
            sides=self.sides,
            fetched=self.fetched,
            toolchains=self.toolchains,
            cache=self.cache,
            folder=self.folder,
            offline=options.offline,
            jobs=options.jobs,
            withheld=self.policy.withheld,
            packs=options.packs or options.is_job,
            enforces_paths=options.is_job,
            prebuilt=options.prebuilt,
            cases_of=self.scope.cases_in_all_shards,
        )
