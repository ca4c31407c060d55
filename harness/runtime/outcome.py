"""What became of one side on one case."""

import math
from typing import Literal

from msgspec import Struct

from harness.ops.tiers import Bug
from harness.results.checks import Status

Machine = Literal["unavailable", "too-large", "no-sanitizer", "bad-reference"]
Code = Literal["ok", "refused", "load-error"] | Bug | Machine
# For what says nothing about a kernel, the status and the code of its result.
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
    error: float  # The largest, among finite elements.
    limit: float  # Of that element's row.
    size: int
    wrong: int = 0  # Elements past their limit or not finite.
    not_finite: int = 0
    first_wrong: tuple[int, ...] | None = None
    unwritten: int = 0
    margin: float = 0.0  # The largest share of its own limit that any finite element's error has.
    region: str = ""  # Slices that hold all the wrong ones.
    shape: tuple[int, ...] = ()  # Only if some are wrong, like the map.
    map: tuple[str, ...] = ()
    # Root mean squares of error over limit: its own, and what rounding alone would leave.
    typical: float = 0.0
    unavoidable: float | None = None  # None if there are too few elements to compare sides by.
    tolerance: float = 2.0
    bias: float = 0.0  # The mean error away from zero, as a share of the mean magnitude.
    bias_limit: float | None = None  # None if the bias could be chance.

    @property
    def severity(self) -> float:
        """Past 1, it is wrong."""
        return math.inf if self.not_finite else self.margin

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
            times = f"{self.margin:,.{1 if self.margin < 10 else 0}f} times the limit"
            past = times if self.limit > 1e-15 else "where it must be exact"
            how = f"off by up to {self.error:.3g}, {past}"
        where = f"within {self.region}" if self.wrong > 1 else f"first at {self.region}"
        return f"in {self.wrong:,} of {self.size:,} elements of {self.tensor} ({how}; {where})"


class Outcome(Struct, frozen=True, omit_defaults=True):
    code: Code
    message: str = ""  # The same whenever the same fault shows.
    detail: str = ""  # What may differ from one time to the next.
    deviations: tuple[Deviation, ...] = ()
    output: str = ""  # The last of what the worker printed, if it died.
    ended_worker: bool = False
    unlike_base: int = 0  # Of head's wrong elements, those for which base has other values.

    @classmethod
    def of_values(cls, deviations: tuple[Deviation, ...]) -> "Outcome":
        if wrong := [each for each in deviations if each.wrong and not each.is_biased]:
            others = " and ".join(each.tensor for each in wrong[1:])
            detail = wrong[0].describe() + (others and f", and in {others}")
            return cls("wrong", "is wrong", detail, deviations)
        if biased := next((each for each in deviations if each.is_biased), None):
            return cls("biased", f"is biased in {biased.tensor}", biased.describe(), deviations)
        return cls("ok", deviations=deviations)

    @property
    def severity(self) -> float:
        return max((deviation.severity for deviation in self.deviations), default=0.0)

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
