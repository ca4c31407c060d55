"""The figures of a result, as every result file stores them."""

import datetime
import math
from typing import TYPE_CHECKING, Literal

import msgspec
from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import force_setattr

from harness.codes import Code, Status
from harness.platforms.base import GpuState
from harness.results.provenance import ResolvedPin

TimingFinding = Literal["slower", "faster", "same", "inconclusive"]
TimingReason = Literal[
    "beyond-limit",
    "within-threshold",
    "within-floor",
    "within-waiver",
    "near-limit",
    "noisy",
    "unconfirmed",
    "disturbed",
]
if TYPE_CHECKING:
    _Measure = float
else:
    _Measure = float | None  # JSON has no infinity, and stores null in its place.

_GROSS = 4  # An error this many times its limit is too large to come from rounding.


class Deviation(Struct, frozen=True):
    """How far one output lies from the reference."""

    tensor: str
    error: _Measure  # The largest error of a finite element.
    limit: _Measure  # The error limit of that element's row.
    size: int
    wrong: int = 0  # Elements past their limit or not finite.
    not_finite: int = 0
    first_wrong: tuple[int, ...] | None = None
    unwritten: int = 0
    margin: _Measure = 0.0  # The largest error / limit of a finite element.
    region: str = ""  # Slices that contain all the wrong elements.
    shape: tuple[int, ...] = ()  # `shape` and `map` are set only if some elements are wrong.
    map: tuple[str, ...] = ()
    typical: _Measure = 0.0  # The root mean square of error / limit.
    # The `typical` that rounding alone causes. None if there are too few elements to compare.
    unavoidable: float | None = None
    tolerance: float = 2.0
    bias: _Measure = 0.0  # The mean error away from zero, as a share of the mean magnitude.
    bias_limit: float | None = None  # None if the bias could be chance.

    def __post_init__(self) -> None:
        for name in ("error", "limit", "margin", "typical", "bias"):
            if getattr(self, name) is None:
                force_setattr(self, name, math.inf)

    @property
    def severity(self) -> float:
        """The output is wrong if this is above 1."""
        return math.inf if self.not_finite else self.margin

    @property
    def is_biased(self) -> bool:
        """Whether rounding leans one way. A gross error may lean too, but counts as wrong."""
        leans = self.bias_limit is not None and abs(self.bias) > self.bias_limit
        return leans and self.severity < _GROSS

    def describe(self) -> str:
        if self.is_biased:
            way = "away from" if self.bias > 0 else "towards"
            allowed = f"where {self.bias_limit:.2g} is allowed"
            return f"(by {abs(self.bias):.2g} of its size, {way} zero, {allowed})"
        if self.unwritten:
            how = f"{self.unwritten:,} unwritten"
        elif self.not_finite:
            how = f"{self.not_finite:,} not finite"
        else:
            times = f"{self.margin:,.{1 if self.margin < 10 else 0}f} x the limit"
            past = times if self.limit > 1e-15 else "but it must be exact"
            how = f"largest error {self.error:.3g}, {past}"
        where = f"within {self.region}" if self.wrong > 1 else f"first at {self.region}"
        return f"in {self.wrong:,} of {self.size:,} elements of {self.tensor} ({how}; {where})"


class Paired(Struct, frozen=True):
    """One setup's samples, in seconds. base[i] and head[i] come from the same round."""

    base: list[float]
    head: list[float]
    workers: int  # The number of the pair of workers that took the samples.


class Comparison(Struct, frozen=True, omit_defaults=True):
    finding: TimingFinding
    reason: TimingReason
    base_seconds: float
    head_seconds: float
    change: float  # 0.02 means that head takes 2% longer.
    low: float
    high: float
    limit: float
    of_means: bool = False  # Only some launches are slower, so the figures are about the means.

    @property
    def is_suspect(self) -> bool:
        return (self.finding, self.reason) == ("slower", "beyond-limit")

    @property
    def is_open(self) -> bool:
        return self.reason in ("near-limit", "noisy")


_MOST_WAITING = 0.25


class Setup(Paired, frozen=True, omit_defaults=True):
    """Samples that one pair of workers took while every operand stayed at one address."""

    launch: Paired | None = None  # The host's time, where the kernel runs on a GPU.
    waiting: float = 0.0  # The share of back-to-back runs that had to wait for the GPU.
    gpu: GpuState | None = None

    @property
    def disturbance(self) -> str | None:
        if self.gpu and self.gpu.is_braked:
            return "the GPU was throttled because of its temperature or its power supply"
        if self.waiting <= _MOST_WAITING:
            return None
        if self.gpu and self.gpu.other_processes:
            return "another process was using the GPU"
        return "the GPU was busy with another process, or with work on another stream"


class WaiverUsed(Struct, frozen=True):
    expires: datetime.date
    reason: str


class DeclaredBug(Struct, frozen=True):
    """An entry of `known` in a kernel.yaml."""

    case: str
    code: Code
    reason: str
    covers: str = ""


class HazardId(Struct, frozen=True):
    kind: str  # The same on base and head.
    place: str  # Tells the hazards of one library apart.


class SmallestCase(Struct, frozen=True):
    case: str
    message: str


class SourceLine(Struct, frozen=True):
    """Where a suite's test failed."""

    test: str | None
    file: str | None
    line: int | None


CostKind = Literal[
    "memory",
    "leaked memory",
    "device code size",
    "compile time",
    "JIT compile time",
    "compiler memory",
]


class Cost(Struct, frozen=True, omit_defaults=True):
    """In bytes, or in CPU seconds. A leak is in bytes for each call."""

    kind: CostKind
    base: float
    head: float
    case: str = ""  # Set if the result is not that of the case.


class Finding(Struct, frozen=True, omit_defaults=True):
    """One thing that inspection found in a library, or a cost that grew too much."""

    code: Code
    message: str
    blocks: bool  # If not, the finding is a warning.
    kernel: str = ""  # The short name of the device kernel, if the finding is about one.
    symbol: str = ""  # That kernel's symbol on head.
    waiver: str = ""  # The sentence that cites the waiver, if one applies.
    waived_by: WaiverUsed | None = None
    timed: bool = False  # A timed case launched the kernel, so the timing decides.

    @property
    def status(self) -> Status:
        if not self.blocks or self.timed:
            return "passed"
        return "known" if self.waiver else "failed"


class KernelCode(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """One side's machine code for a device kernel."""

    registers: int
    spill_bytes: int
    stack_bytes: int
    shared_bytes: int
    occupancy: int
    scalar_registers: int = 0
    scalar_spills: int = 0
    symbol: str
    code_bytes: int
    sha256: str
    accesses: dict[str, dict[int, int]]  # The number of instructions, by kind and width in bits.
    bulk_copies: dict[str, int]
    tensor_instructions: dict[str, int]


class ComparedKernel(Struct, frozen=True, omit_defaults=True):
    name: str
    state: Literal["identical", "changed", "added", "lost"]
    changes: list[str]
    base: KernelCode | None = None
    head: KernelCode | None = None


class Figures(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """Each stage sets its own group of fields. A field that is not set is not stored."""

    # Several stages.
    log: str | None = None  # A path in the output folder.
    pins: list[str] = []  # The pins whose sources were read.
    waived_by: WaiverUsed | None = None
    costs: list[Cost] = []
    findings: list[Finding] | None = None
    # fetch and build
    pin: ResolvedPin | None = None
    files_read: int | None = None
    error: str | None = None  # The compiler's line that says why the build failed.
    # inspect
    compiler: str | None = None
    kernels: list[ComparedKernel] | None = None
    new_symbols: list[str] | None = None
    dry_cases: int | None = None  # How many cases head ran in the dry run.
    not_followed: str | None = None  # Why the dry run ended early.
    # suite
    counts: dict[str, int] | None = None  # The number of tests, by status.
    tests: dict[str, list[str]] | None = None  # The ids of tests, by what happened to them.
    source: SourceLine | None = None
    # test
    head: tuple[Deviation, ...] = ()
    base: tuple[Deviation, ...] = ()
    error_ratio: float | None = None  # Head's typical error, divided by base's.
    ended_worker: bool = False
    intermittent: bool = False
    known: DeclaredBug | None = None
    hazard: HazardId | None = None  # Set if a hazard is the case's only fault.
    # Unset if the case was not shrunk. None if the failure did not show in a fresh process.
    smallest: SmallestCase | UnsetType | None = UNSET
    # bench. The first nine are the fields of a Comparison.
    finding: TimingFinding | None = None
    reason: TimingReason | None = None
    base_seconds: float | None = None
    head_seconds: float | None = None
    change: float | None = None
    low: float | None = None
    high: float | None = None
    limit: float | None = None
    of_means: bool = False
    launch: Comparison | None = None
    setups: list[Setup] = []
    tflops: float | None = None
    peak_share: float | None = None
    bound: Literal["compute", "memory"] | None = None
    first_look: "Figures | None" = None  # The samples that made the case a suspect.
    launched: list[str] = []  # The symbols of the device kernels that the case starts.

    @property
    def time(self) -> Comparison:
        """The timing fields as a Comparison. Only valid if `finding` is set."""
        return msgspec.convert(self, Comparison, from_attributes=True)
