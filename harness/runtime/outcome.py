"""The outcome of running one case on one side."""

from msgspec import Struct
from msgspec.structs import replace

from harness.codes import Code
from harness.results.checks import Side
from harness.results.figures import Deviation

# These codes say nothing about the kernel.
NO_EVIDENCE = (
    Code.NO_WORKER,
    Code.BAD_REFERENCE,
    Code.TOO_LARGE,
    Code.NO_SANITIZER,
    Code.UNMODELLED,
    Code.UNTRACED,
)
# After these codes the worker is restarted, because a process cannot recover from a CUDA error.
ENDS_WORKER = Code.ERROR, Code.LOAD_ERROR, Code.CRASH, Code.HANG
_PHRASES = {
    Code.RIGHT: "is right",
    Code.REFUSED: "refuses the case ({})",
    Code.ERROR: "fails ({})",
    Code.LOAD_ERROR: "does not load ({})",
    Code.CRASH: "crashes ({})",
    Code.HANG: "hangs ({})",
    Code.UNTRACED: "was not compiled for the case: {}",
    Code.UNMODELLED: "uses {}, which the emulator does not model",
}


class Outcome(Struct, frozen=True, omit_defaults=True):
    code: Code
    message: str = ""  # Identifies the fault: two failures are alike only if this is equal.
    detail: str = ""  # Facts that may vary between runs of the same fault.
    deviations: tuple[Deviation, ...] = ()
    output: str = ""  # The end of the worker's output, if the worker died.
    ended_worker: bool = False
    sometimes_right: bool = False  # Some launches were right, and others wrong.
    unlike_base: int = 0  # How many of head's wrong elements have a different value on base.

    @classmethod
    def of_values(cls, deviations: tuple[Deviation, ...]) -> "Outcome":
        if wrong := [each for each in deviations if each.wrong and not each.is_biased]:
            detail = wrong[0].describe()
            if wrong[1:]:
                detail += ", and in " + " and ".join(each.tensor for each in wrong[1:])
            return cls(Code.WRONG, "is wrong", detail, deviations)
        if biased := next((each for each in deviations if each.is_biased), None):
            return cls(Code.BIASED, f"is biased in {biased.tensor}", biased.describe(), deviations)
        return cls(Code.RIGHT, deviations=deviations)

    @property
    def severity(self) -> float:
        return max((deviation.severity for deviation in self.deviations), default=0.0)

    @property
    def is_intermittent(self) -> bool:
        return self.code == Code.UNREPEATABLE or self.sometimes_right

    def as_intermittent(self) -> "Outcome":
        message = "is right on some launches, and on other launches wrong"
        return replace(self, message=message, sometimes_right=True)

    def in_graph(self, message: str) -> "Outcome":
        """A replay that differs from the launch is no race, so its errors are compared in full."""
        cause = self.detail or f"({self.message})"
        outcome = replace(self, code=Code.GRAPH_REPLAY, message=message, detail=cause)
        return replace(outcome, sometimes_right=False)

    def with_values(self, values: "Outcome") -> "Outcome":
        """Adds the check of the values, so that a fault that base shares cannot hide wrong ones."""
        also = f", and {values.describe()}" if values.code != Code.RIGHT else ""
        return replace(self, detail=self.detail + also, deviations=values.deviations)

    def describe(self) -> str:
        summary = _PHRASES.get(self.code, "{}").format(self.message)
        return " ".join(filter(None, (summary, self.detail)))


class StoppedError(Exception):
    """Ends a case early."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.describe())
        self.outcome = outcome


class SideFailedError(Exception):
    """Ends the timing of a case, because one side or both sides failed."""

    def __init__(self, side: Side, outcome: Outcome, on_both: bool = False) -> None:
        super().__init__(f"{side} {outcome.describe()}")
        self.side, self.outcome, self.on_both = side, outcome, on_both
