"""The keys of harness.yaml."""

from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

from harness.config.annotations import Verbatim
from harness.config.project_build import PROJECT, BuildKeys, ProjectBuild, Suite
from harness.config.values import (
    Duration,
    Name,
    PathPattern,
    RunnerLabel,
    Share,
    ShellCommand,
    matching,
)
from harness.platforms import TARGETS, TargetName

# Named by version, since `ubuntu-latest` moves to a glibc that older runners and compilers lack.
HOSTED_RUNNER = "ubuntu-24.04"

Seconds = Annotated[int, Meta(ge=1, le=86_400)]
_Image = Annotated[Verbatim, matching(r"\w[\w.:/@-]{0,299}", "the name of a container image")]
_PythonCommand = Annotated[Verbatim, matching(r"[\w/][\w./+-]{0,299}", "a program's name or path")]
_Options = Annotated[Verbatim, matching(r"-.{1,999}", "a line of options for `docker create`")]


class Timeouts(Struct, frozen=True):
    case: Seconds = 10
    compile: Seconds = 1800
    build: Seconds = 14_400
    suite: Seconds = 7200
    jit: Seconds = 120


class Thresholds(Struct, frozen=True):
    """The slowdown that blocks a merge."""

    gpu_threshold: Share = 0.01
    cpu_threshold: Share = 0.25
    floor: Duration = 0.5e-6
    launch_threshold: Share = 0.25
    launch_floor: Duration = 2e-6


class Runner(Struct, frozen=True):
    """How a target takes part in the merge gate."""

    runs_on: tuple[RunnerLabel, ...] | None = None
    build_on: tuple[RunnerLabel, ...] = ()  # Default: the top-level `build_on`.
    container: _Image | None = None
    container_options: _Options | None = None  # For the jobs on a GPU. Default: the platform's.
    python: _PythonCommand | None = None
    setup: ShellCommand | None = None
    minutes: Annotated[int, Meta(ge=1, le=7200)] | None = None  # GitHub allows a job five days.
    shards: Annotated[int, Meta(ge=1, le=16)] = 1
    advisory: bool = False
    emulate: bool = False  # Its compiled kernels are tested on the emulator, on `build_on`.


class Settings(Struct, frozen=True):
    timeouts: Timeouts = Timeouts()
    timing: Thresholds = Thresholds()
    build_on: Annotated[tuple[RunnerLabel, ...], Meta(min_length=1)] = (HOSTED_RUNNER,)
    targets: dict[TargetName, Runner] = {}
    paths: tuple[PathPattern, ...] = ()  # Files that every kernel depends on.
    # These three are as the user wrote them. `Project.builds` has them with their defaults.
    build: BuildKeys | None = None
    suites: dict[Name, Suite] = {}
    builds: dict[Name, ProjectBuild] = {}

    def written_builds(self) -> dict[str, ProjectBuild]:
        if not (self.build or self.suites):
            return self.builds
        unnamed = ProjectBuild(**asdict(self.build or BuildKeys()), suites=self.suites)
        return {PROJECT: unnamed} | self.builds

    @property
    def emulated(self) -> list[str]:
        return [name for name, runner in self.targets.items() if runner.emulate]

    def runner(self, target: str) -> Runner:
        """A target whose `runs_on` is empty is only compiled and inspected."""
        given = self.targets.get(target, Runner())
        build_on = given.build_on or self.build_on
        usual = () if TARGETS[target].needs_gpu else build_on
        runs_on = usual if given.runs_on is None else given.runs_on
        return replace(given, build_on=build_on, runs_on=runs_on)
