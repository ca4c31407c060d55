"""What a coordinator and a worker say to each other."""

from typing import Literal

from msgspec import Struct

from harness.ops.op import Case


class Prepare(Struct, tag=True):
    """Make a case's inputs and reference. No kernel runs, so a failure is the machine's."""

    op: str
    case: Case


class Verify(Struct, tag=True):
    """Launch a library on the prepared case, and compare its outputs with the reference."""

    library: str


class Resettle(Struct, tag=True):
    """Move the operands to new addresses, and warm up."""

    seed: int


class Launch(Struct, tag=True):
    """Time one launch."""


class Recheck(Struct, tag=True):
    """Compare the outputs that the timed launches left."""


Request = Prepare | Verify | Resettle | Launch | Recheck

Code = Literal["ok", "wrong", "refused", "error", "load-error", "crash", "hang", "unavailable"]


class Deviation(Struct, frozen=True):
    """How far one output lies from the reference."""

    tensor: str
    error: float  # The largest, among finite elements.
    limit: float
    size: int
    wrong: int  # Elements past the limit or not finite.
    not_finite: int
    first_wrong: tuple[int, ...] | None


class Outcome(Struct, frozen=True, omit_defaults=True):
    code: Code
    message: str = ""
    deviations: tuple[Deviation, ...] = ()
    seconds: float = 0.0
    output: str = ""  # The last of what the worker printed, if it died.

    @property
    def spoils_worker(self) -> bool:
        """A CUDA error sticks to its process."""
        return self.code not in ("ok", "wrong", "refused")

    def describe(self) -> str:
        if self.code == "wrong":
            return _describe_wrong(next(d for d in self.deviations if d.wrong))
        return {
            "ok": "is right",
            "refused": f"refuses the case ({self.message})",
            "error": f"fails ({self.message})",
            "load-error": f"does not load ({self.message})",
            "crash": f"crashes ({self.message})",
            "hang": f"hangs ({self.message})",
        }.get(self.code, self.message)


def _describe_wrong(deviation: Deviation) -> str:
    if deviation.not_finite:
        how = f"{deviation.not_finite:,} unwritten or not finite"
    else:
        how = f"off by up to {deviation.error:.3g}, where {deviation.limit:.3g} is allowed"
    return (
        f"is wrong in {deviation.wrong:,} of {deviation.size:,} elements of {deviation.tensor} "
        f"({how}; first at {list(deviation.first_wrong or ())})"
    )
