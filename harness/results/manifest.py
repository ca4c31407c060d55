"""manifest.json: all that `test` and `bench` need to know about the libraries beside it."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from harness.config.settings import Seconds, Settings
from harness.config.targets import TARGETS
from harness.config.values import NAME_PATTERN
from harness.ops import OPS, ids
from harness.ops.case import Case
from harness.ops.takes import Takes, accepts, named, why_not
from harness.ops.tiers import Testing, Tier, generate, timed_cases
from harness.results.checks import Check, Side, Stage

FORMAT = 1

Name = Annotated[str, Meta(pattern=rf"\A{NAME_PATTERN}\Z")]
Share = Annotated[float, Meta(gt=0)]


class ResolvedPin(Struct, frozen=True):
    source: str  # A package's name, or a URL without its credentials.
    revision: str  # A version or a commit.
    sha256: str | None = None


class SideRecord(Struct, frozen=True):
    commit: str | None
    working_tree: bool  # Built from the files as they stood, which may differ from the commit.
    pins: dict[str, ResolvedPin]

    def describe(self) -> str:
        commit = self.commit[:12] if self.commit else ""
        return f"working tree{commit and ' at '}{commit}" if self.working_tree else commit


class Library(Struct, frozen=True):
    sha256: str
    takes: Takes
    compiler: str
    flags: tuple[str, ...]
    glue_sha256: str  # Over the project's files that the compiler read.


class Unit(Struct, frozen=True):
    """One instance of a kernel, for one target. Its cases are head's."""

    kernel: Name
    target: Name
    instance: Name
    op: Name
    takes: Takes
    libraries: dict[Side, Library] = {}
    missing: dict[Side, str] = {}  # Why a side has no library.
    testing: Testing = Testing()

    @property
    def label(self) -> str:
        return f"{self.kernel} {self.target} {self.instance}"

    @property
    def on_gpu(self) -> bool:
        return TARGETS[self.target].on_gpu

    def check(self, stage: Stage, case: str) -> Check:
        return Check(stage, self.kernel, self.target, self.instance, case)

    def build_check(self, side: Side) -> Check:
        return Check("build", self.kernel, self.target, self.instance, side=side)

    def library_path(self, side: Side) -> str:
        return f"libs/{side}/{self.kernel}.{self.target}.{self.instance}.so"

    def saved_path(self, name: str) -> str:
        return f"inputs/{self.kernel}.{name}.safetensors"

    def cases(self, tier: Tier, seed: int = 0) -> list[Case]:
        return generate(OPS[self.op], self.takes, self.testing, tier, seed, self.on_gpu)

    def timed_cases(self) -> list[Case]:
        return timed_cases(OPS[self.op], self.takes, self.on_gpu)

    def cases_named(self, text: str) -> list[Case]:
        """Whether or not a tier has them. Raises ValueError if the text is no case of this op."""
        return [case for case in named(OPS[self.op], self.takes, text) if not self.why_not(case)]

    def why_not(self, case: Case) -> str | None:
        if case.saved and case.saved not in self.saved_names():
            return f"no file of `cases` is named {case.saved}"
        return (
            "the cpu has no graphs" if case.graph and not self.on_gpu else why_not(self.takes, case)
        )

    def case(self, text: str) -> Case:
        return msgspec.convert(ids.read(OPS[self.op], text), OPS[self.op])

    def saved_names(self) -> set[str]:
        own = *self.testing.cases, *(bug.case for bug in self.testing.known)
        return {self.case(text).saved for text in own} - {""}

    def why_not_on_base(self, case: Case) -> str | None:
        base = self.libraries.get("base")
        if base and accepts(base.takes, case):
            return None
        return self.missing.get("base", "base does not take this case")


class Limits(Struct, frozen=True):
    case_seconds: Seconds
    gpu_threshold: Share
    cpu_threshold: Share

    @classmethod
    def of(cls, head: Settings, *others: Settings) -> "Limits":
        """With the strictest thresholds of them all."""
        timings = [settings.timing for settings in (head, *others)]
        return cls(
            case_seconds=head.timeouts.case,
            gpu_threshold=min(timing.gpu_threshold for timing in timings),
            cpu_threshold=min(timing.cpu_threshold for timing in timings),
        )


class Manifest(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    sides: dict[Side, SideRecord]
    limits: Limits
    units: list[Unit]
    deeper: dict[str, Tier] = {}  # The instances that were left to a deeper tier than the build's.


class Work(Struct, frozen=True):
    """The cases of one unit that a stage is asked to run."""

    unit: Unit
    cases: list[str]


class Selection(Struct, frozen=True):
    """Which of each unit's cases a run has."""

    tier: Tier = "pr"
    seed: int = 0
    shard: tuple[int, int] = (1, 1)  # Which, of how many.

    @property
    def suffix(self) -> str:
        """Of result files, so that shards can be put in one folder."""
        return ".shard{}of{}".format(*self.shard) if self.shard[1] > 1 else ""
