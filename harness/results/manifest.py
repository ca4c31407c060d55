"""manifest.json: all that `inspect`, `test` and `bench` need to know about a built folder.

The types here define the file's format. They are separate from the internal types, so that the
internal types can change while the files of every release still open.
"""

import datetime
from typing import Annotated

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import asdict

from harness.codes import Code
from harness.config.project_build import PROJECT
from harness.config.settings import Seconds, Settings
from harness.config.timing import Bounds
from harness.config.values import NAME_PATTERN
from harness.ops.case import Data
from harness.ops.custom import Row, SizeAxis
from harness.ops.takes import Takes
from harness.ops.tiers import Extent, Tier, Tolerance
from harness.platforms import TARGETS
from harness.platforms.base import Target
from harness.results.checks import Side
from harness.results.figures import DeclaredBug
from harness.results.provenance import Library, SideRecord, SourceEdits
from harness.results.stored import FORMAT
from harness.results.units import Unit
from harness.results.upstream_log import Excerpt

_SafeName = Annotated[str, Meta(pattern=rf"\A{NAME_PATTERN}\Z")]  # Names become parts of paths.
_Threshold = Annotated[float, Meta(gt=0)]
_Floor = Annotated[float, Meta(ge=0)]


class _StoredWaiver(Struct, omit_defaults=True, kw_only=True):
    code: Code
    expires: datetime.date
    reason: str


class _StoredTimingWaiver(_StoredWaiver, kw_only=True):
    subject: str = field(name="case")
    is_id: bool = False
    up_to: float


class _StoredInspectionWaiver(_StoredWaiver):
    subject: str = field(name="kernel")


class _StoredCostWaiver(_StoredWaiver):
    subject: str = field(name="case")


class _StoredSuiteWaiver(_StoredWaiver):
    subject: str = field(name="test")


class _StoredEmulationWaiver(_StoredWaiver):
    subject: str = field(name="instruction")


class _StoredRule(Struct, omit_defaults=True, kw_only=True):
    case: str
    is_id: bool = False
    bounds: Bounds


class _StoredTesting(Struct, omit_defaults=True):
    tier: Tier = "smoke"
    tile: dict[str, Extent] = {}
    earlier_tile: dict[str, Extent] | None = None
    multiple: dict[str, Extent] = {}
    tolerance: dict[str, Tolerance] = {}
    bitwise: tuple[str, ...] = ()
    cases: tuple[str, ...] = ()
    known: tuple[DeclaredBug, ...] = ()


class _StoredTiming(Struct, omit_defaults=True):
    cases: tuple[str, ...] = ()
    limits: tuple[_StoredRule, ...] = ()
    waivers: tuple[_StoredTimingWaiver, ...] = ()
    added: tuple[str, ...] = ()
    earlier_limits: tuple[tuple[_StoredRule, ...], ...] = ()


class _StoredInspection(Struct, omit_defaults=True):
    spill_growth: int | None = None
    occupancy_loss: float | None = None
    waivers: tuple[_StoredInspectionWaiver, ...] = ()


class _StoredCosts(Struct, frozen=True, omit_defaults=True):
    memory_growth: _Threshold = 0.5
    code_growth: _Threshold = 1.0
    compile_growth: _Threshold = 2.0
    waivers: tuple[_StoredCostWaiver, ...] = ()


class _StoredOp(Struct):
    name: str
    outputs: tuple[str, ...]
    parameters: tuple[str, ...]
    cases: tuple[Row, ...]
    timed: tuple[Row, ...]
    timed_on_cpu: tuple[Row, ...]
    size_axes: tuple[SizeAxis, ...] = ()
    data: tuple[Data, ...] = ()


class StoredUnit(Struct, omit_defaults=True):
    kernel: _SafeName
    target: _SafeName
    instance: _SafeName
    op: _SafeName
    takes: Takes
    libraries: dict[Side, Library]
    missing: dict[Side, str]
    testing: _StoredTesting
    timing: _StoredTiming
    inspection: _StoredInspection
    role: str
    custom_op: _StoredOp | None = field(name="own_op")
    waivers: tuple[_StoredSuiteWaiver, ...]
    emulated: bool = False
    emulation_waivers: tuple[_StoredEmulationWaiver, ...] = ()
    build: _SafeName = PROJECT
    costs: _StoredCosts = _StoredCosts()


class Limits(Struct, frozen=True):
    case_seconds: Seconds
    gpu_threshold: _Threshold
    cpu_threshold: _Threshold
    floor: _Floor
    launch_threshold: _Threshold
    launch_floor: _Floor
    suite_seconds: Seconds
    jit_seconds: Seconds

    @classmethod
    def of(cls, settings: Settings) -> "Limits":
        waits, thresholds = settings.timeouts, asdict(settings.timing)
        return cls(waits.case, **thresholds, suite_seconds=waits.suite, jit_seconds=waits.jit)

    def bounds(self, target: Target) -> Bounds:
        """Returns the bounds for a timed case whose kernel sets no limits."""
        return {
            "threshold": self.gpu_threshold if target.needs_gpu else self.cpu_threshold,
            "floor": self.floor,
            "launch_threshold": self.launch_threshold,
            "launch_floor": self.launch_floor,
        }


class Manifest(Struct, kw_only=True):
    format: int = FORMAT
    sides: dict[Side, SideRecord]
    limits: Limits
    units: list[StoredUnit]
    deeper: dict[str, Tier] = {}  # Instances that were not built, and the tier that builds each.
    upstream: list[Excerpt] = []
    changed: list[str] = []  # These four are the fields of SourceEdits.
    deleted: list[str] = []
    dropped_names: dict[str, list[str]] = {}
    moves_pins: bool = True
    pin_users: dict[str, list[str]] = {}  # For each pin that tests must read, the units that can.
    base_is_head: bool = False  # Both sides are the same state.
    advisory: list[str] = []  # The targets whose results do not block.

    @property
    def edits(self) -> SourceEdits:
        return SourceEdits(self.changed, self.deleted, self.dropped_names, self.moves_pins)

    def set_edits(self, edits: SourceEdits) -> None:
        self.changed, self.deleted, self.dropped_names, self.moves_pins = edits

    def machine(self, kernel: str | None, target: str) -> dict[str, str]:
        """Describes what runs a kernel's cases for a target."""
        is_emulated = any(
            u.emulated for u in self.units if (u.kernel, u.target) == (kernel, target)
        )
        return (TARGETS[target].emulated() if is_emulated else TARGETS[target]).machine()

    def get_units(self) -> list[Unit]:
        return msgspec.convert(self.units, list[Unit], from_attributes=True)

    def set_units(self, units: list[Unit]) -> None:
        self.units = msgspec.convert(units, list[StoredUnit], from_attributes=True)
