"""What became of one side on one case."""

import math
from typing import Literal

from msgspec import Struct

from harness.results.checks import Status

Code = Literal[
    "ok",
    "refused",
    "wrong",
    "biased",
    "unrepeatable",
    "stale-state",
    "out-of-bounds",
    "input-changed",
    "graph-replay",
    "error",
    "load-error",
    "crash",
    "hang",
    # These say nothing about the kernel.
    "unavailable",
    "too-large",
    "no-sanitizer",
    "bad-reference",
]
# The status and the code of their results.
NO_EVIDENCE: dict[Code, tuple[Status, str]] = {
    "unavailable": ("incomplete", "no-worker"),
    "bad-reference": ("incomplete", "bad-reference"),
    "too-large": ("skipped", "too-large"),
    "no-sanitizer": ("skipped", "no-sanitizer"),
}
ENDS_WORKER = ("error", "load-error", "crash", "hang")  # A CUDA error sticks to its process.
SOMETIMES_WRONG = "is right on some launches, and on others wrong"
_GROSS = 4


class Deviation(Struct, frozen=True):
    """How far one output lies from the reference."""

    tensor: str
    error: float  # Of the finite element that comes nearest to its limit, or lies furthest past it.
    limit: float
    size: int
    wrong: int = 0  # Elements past their limit or not finite.
    not_finite: int = 0
    first_wrong: tuple[int, ...] | None = None
    unwritten: int = 0
    region: str = ""  # Slices that hold all the wrong ones.
    # Root mean squares of error over limit: its own, and what rounding alone would leave.
    typical: float = 0.0
    unavoidable: float | None = None  # None if there are too few elements to compare sides by.
    tolerance: float = 2.0
    bias: float = 0.0  # The mean error away from zero, as a share of the mean magnitude.
    bias_limit: float | None = None  # None if the bias could be chance.

    @property
    def severity(self) -> float:
        """Past 1, it is wrong."""
        return math.inf if self.not_finite else self.error / self.limit

    @property
    def is_biased(self) -> bool:
        """A gross error can lean one way too, but rounding is not its cause."""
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
            allowed = f"{self.limit:.3g} is allowed" if self.limit > 1e-15 else "it must be exact"
            how = f"off by up to {self.error:.3g}, where {allowed}"
        where = f"within {self.region}" if self.wrong > 1 else f"first at {self.region}"
        return f"in {self.wrong:,} of {self.size:,} elements of {self.tensor} ({how}; {where})"


class Outcome(Struct, frozen=True, omit_defaults=True):
    code: Code
    message: str = ""  # The same whenever the same fault shows.
    detail: str = ""  # What may differ from one time to the next.
    deviations: tuple[Deviation, ...] = ()
    output: str = ""  # The last of what the worker printed, if it died.

    @property
    def is_intermittent(self) -> bool:
        return self.code == "unrepeatable" or self.message == SOMETIMES_WRONG

    def describe(self) -> str:
        frames = {
            "ok": "is right",
            "refused": "refuses the case ({})",
            "error": "fails ({})",
            "load-error": "does not load ({})",
            "crash": "crashes ({})",
            "hang": "hangs ({})",
        }
        return " ".join(
            filter(None, (frames.get(self.code, "{}").format(self.message), self.detail))
        )


class StoppedError(Exception):
    """Ends a case early."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.describe())
        self.outcome = outcome
