"""A unit is the piece of work that is built, planned and reported on. Its role says what it is."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from harness.config.costs import CostLimits
from harness.config.inspection import Inspection
from harness.config.kernels import Instance
from harness.config.project_build import PROJECT
from harness.config.timing import Timing
from harness.config.waivers import Waiver
from harness.ops import OPS, ids
from harness.ops.case import Case, Scale
from harness.ops.custom import CustomOp, case_type
from harness.ops.takes import Takes, accepts, named, why_not
from harness.ops.tiers import Testing, Tier, generate, timed_cases
from harness.platforms import TARGETS
from harness.platforms.base import Target
from harness.results.checks import Check, Side, Stage
from harness.results.provenance import Library


class Role(NamedTuple):
    builder: str  # The package of build/ that builds it.
    suffix: str = ""  # The extension of the unit's built file, if it has one.
    is_inspected: bool = False
    # Only for kernels: tests whether an instance has this role. The first match in ROLES wins.
    claims: Callable[[Instance], bool] | None = None


ROLES = {
    "entry": Role("project", "py", claims=lambda instance: bool(instance.entry)),
    "aot": Role("aot", "so", is_inspected=True, claims=lambda instance: bool(instance.aot)),
    "compiled": Role("compiled", "so", is_inspected=True, claims=lambda instance: True),
    "build": Role("project"),  # The project's build itself.
    "library": Role("project", "so", is_inspected=True),  # A library that this build makes.
    "suite": Role("project"),  # The project's tests.
}


def role_of(instance: Instance) -> str:
    return next(name for name, role in ROLES.items() if role.claims and role.claims(instance))


class Unit(Struct, frozen=True):
    """An instance of a kernel, or a part of the project's build, for one target."""

    kernel: str
    target: str
    instance: str
    op: str
    takes: Takes
    libraries: dict[Side, Library] = {}
    missing: dict[Side, str] = {}  # Why a side has no library.
    testing: Testing = Testing()
    timing: Timing = Timing()
    inspection: Inspection = Inspection()
    role: str = "compiled"
    custom_op: CustomOp | None = None
    waivers: tuple[Waiver, ...] = ()  # Only for a suite.
    emulated: bool = False
    emulation_waivers: tuple[Waiver, ...] = ()
    build: str = PROJECT  # The name of the project's build that makes it, if one does.
    costs: CostLimits = CostLimits()

    @property
    def is_kernel(self) -> bool:
        """Only a kernel has an op and cases."""
        return bool(ROLES[self.role].claims)

    @property
    def in_project_build(self) -> bool:
        return ROLES[self.role].builder == "project"

    @property
    def is_inspected(self) -> bool:
        return self.hardware.has_device_code and ROLES[self.role].is_inspected

    @property
    def case_type(self) -> type[Case]:
        return case_type(self.custom_op) if self.custom_op else OPS[self.op]

    @property
    def label(self) -> str:
        return f"{self.kernel} {self.target} {self.instance}"

    @property
    def cell(self) -> tuple[str, str, str]:
        return self.kernel, self.target, self.instance

    @property
    def hardware(self) -> Target:
        return TARGETS[self.target].emulated() if self.emulated else TARGETS[self.target]

    @property
    def can_be_emulated(self) -> bool:
        """A Python entry point or a suite would need a torch that runs on the emulator."""
        return TARGETS[self.target].has_emulator and self.is_kernel and not self.in_project_build

    @property
    def scale(self) -> Scale:
        return "emulator" if self.emulated else "gpu" if self.hardware.gpu_sized else "cpu"

    def check(self, stage: Stage, case: str, baseline: Side = "base") -> Check:
        side = None if baseline == "base" else baseline
        return Check(stage, self.kernel, self.target, self.instance, case, side)

    def build_check(self, side: Side) -> Check:
        return Check("build", self.kernel, self.target, self.instance, side=side)

    def inspect_check(self) -> Check:
        return Check("inspect", self.kernel, self.target, self.instance)

    def jit_check(self) -> Check:
        return replace(self.inspect_check(), rule="jit")

    def suite_check(self, shard: tuple[int, int]) -> Check:
        """The check for a suite's whole run. Each test worth reporting gets a separate check."""
        return self.check("suite", "(shard {} of {})".format(*shard) if shard[1] > 1 else "(all)")

    @property
    def has_file(self) -> bool:
        return bool(ROLES[self.role].suffix)

    def library_path(self, side: Side) -> str:
        is_archive = side in self.libraries and self.libraries[side].members
        suffix = "tar" if is_archive else ROLES[self.role].suffix
        return f"libs/{side}/{self.kernel}.{self.target}.{self.instance}.{suffix}"

    @property
    def op_path(self) -> str:
        return f"inputs/{self.kernel}.op.py"

    def saved_path(self, name: str) -> str:
        return f"inputs/{self.kernel}.{name}.safetensors"

    def cases(self, tier: Tier, seed: int = 0) -> list[Case]:
        if not self.is_kernel:
            return []
        return generate(self.case_type, self.takes, self.testing, tier, seed, self.scale)

    def timed_cases(self) -> list[Case]:
        if not self.is_kernel or self.emulated:
            return []
        usual = timed_cases(self.case_type, self.takes, self.hardware.gpu_sized)
        custom = [case for case in map(self.case, self.timing.cases) if not self.why_not(case)]
        return list(dict.fromkeys(usual + custom))

    def cases_named(self, text: str) -> list[Case]:
        """Returns the cases that an id stands for, even outside any tier. Raises ValueError."""
        found = named(self.case_type, self.takes, text) if self.is_kernel else []
        return [case for case in found if not self.why_not(case)]

    def why_not(self, case: Case) -> str | None:
        if case.saved and case.saved not in self.saved_names():
            return f"`cases` in kernel.yaml has no saved inputs named {case.saved}"
        if case.graph and not self.hardware.gpu_sized:
            return f"{'the emulator' if self.emulated else self.target} has no CUDA graphs"
        return why_not(self.takes, case)

    def case(self, text: str) -> Case:
        return msgspec.convert(ids.read(self.case_type, text), self.case_type)

    def saved_names(self) -> set[str]:
        custom = *self.testing.cases, *(bug.case for bug in self.testing.known)
        return {self.case(text).saved for text in custom} - {""}

    def why_not_on(self, side: Side, case: Case) -> str | None:
        library = self.libraries.get(side)
        if library and accepts(library.takes, case):
            return None
        return self.missing.get(side, f"{side} does not take this case")

    def is_unchanged_from(self, side: Side) -> bool:
        old, new = self.libraries.get(side), self.libraries.get("head")
        return bool(old and new and old.is_same_as(new))


def with_their_builds(chosen: Sequence[Unit], units: Sequence[Unit]) -> list[Unit]:
    """Returns the chosen units and the project's builds that make them, in the order of `units`."""
    labels = {unit.label for unit in chosen}
    needed = {(unit.build, unit.target) for unit in chosen if unit.in_project_build}
    builds = {u.label for u in units if u.role == "build" and (u.build, u.target) in needed}
    return [unit for unit in units if unit.label in labels | builds]


def emulating(units: Sequence[Unit], targets: Container[str]) -> list[Unit]:
    """Moves the units of these targets to the emulator, as far as it can run them."""
    # One job runs all of a kernel's instances for a target, so it is all of them or none.
    mixed = {(unit.kernel, unit.target) for unit in units if not unit.can_be_emulated}
    return [
        replace(unit, emulated=True)
        if unit.target in targets and (unit.kernel, unit.target) not in mixed
        else unit
        for unit in units
    ]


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
        """Ends the names of result files, so that all shards can share one folder."""
        return ".shard{}of{}".format(*self.shard) if self.shard[1] > 1 else ""


def tests_of(work: Iterable[Work]) -> Iterator[Check]:
    return (item.unit.check("test", case) for item in work for case in item.cases)
