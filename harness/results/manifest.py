"""manifest.json: all that `test` and `bench` need to know about the libraries beside it."""

from typing import Annotated

from msgspec import Meta, Struct

from harness.config.settings import Seconds, Settings
from harness.config.targets import TARGETS
from harness.config.values import NAME_PATTERN
from harness.ops import OPS
from harness.ops.op import Case, Takes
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

    @property
    def label(self) -> str:
        return f"{self.kernel} {self.target} {self.instance}"

    def check(self, stage: Stage, case: str) -> Check:
        return Check(stage, self.kernel, self.target, self.instance, case)

    def build_check(self, side: Side) -> Check:
        return Check("build", self.kernel, self.target, self.instance, side=side)

    def library_path(self, side: Side) -> str:
        return f"libs/{side}/{self.kernel}.{self.target}.{self.instance}.so"

    def cases(self) -> list[Case]:
        return self._cases_for(self.takes)

    def why_not_on_base(self, case: Case) -> str | None:
        base = self.libraries.get("base")
        if base and case in self._cases_for(base.takes):
            return None
        return self.missing.get("base", "base does not take this case")

    def _cases_for(self, takes: Takes) -> list[Case]:
        return list(OPS[self.op].cases(takes, TARGETS[self.target].on_gpu))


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


class Work(Struct, frozen=True):
    """The cases of one unit that a stage is asked to run."""

    unit: Unit
    cases: list[Case]
