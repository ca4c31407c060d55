"""Turns the outcomes of head and base on one case into a result. Pure."""

from msgspec.structs import replace

from harness.codes import Code, Status
from harness.ops.tiers import KnownBug
from harness.results.checks import Check, Result
from harness.results.figures import DeclaredBug, Deviation, Figures
from harness.results.known import AS_ON_BASE, WORSE, Failure, is_known
from harness.runtime.outcome import NO_EVIDENCE, Outcome
from harness.system.text import count

_CLEARLY_RIGHT = 0.5  # Nearer to the limit, a harmless change could take head past it.


def classify_case(
    check: Check, head: Outcome, base: Outcome | None, bug: KnownBug | None = None
) -> Result:
    """`base` is None if base was not run. `bug` is a declared bug that may make a failure known."""
    figures = Figures(
        head=head.deviations,
        base=base.deviations if base else (),
        ended_worker=head.ended_worker,
        intermittent=head.is_intermittent,
    )

    def result(status: Status, code: Code, message: str) -> Result:
        return Result(check, status, code, message, head.output, figures=figures)

    if head.code == Code.RIGHT:
        ratios = _error_ratios(head, base) if base and base.code == Code.RIGHT else []
        status, code, message = _against_base(head, base, ratios)
        figures = replace(figures, error_ratio=max((ratio for ratio, _ in ratios), default=None))
        if status == "passed" and bug and bug.case == check.case:
            code, message = Code.BUG_GONE, f"{bug.case} is right now. Remove its `known` entry"
        return result(status, code, message)
    if head.code in (Code.UNMODELLED, Code.UNTRACED):
        return result("incomplete", head.code, f"head {head.describe()}")
    if head.code in NO_EVIDENCE:
        return result(head.code.effect.status, head.code, head.describe())
    if base and base.code == Code.NO_WORKER:
        return result("incomplete", base.code, base.describe())
    if head.code == Code.REFUSED and not (base and base.code in (Code.RIGHT, Code.NO_SANITIZER)):
        return result("skipped", Code.REFUSED, f"head {head.describe()}")
    # A declared bug never covers a case that base gets right, so a change cannot hide its fault.
    if bug and bug.code == head.code and (not base or _fail_alike(head, base)):
        figures = replace(figures, known=DeclaredBug(bug.case, bug.code, bug.reason, bug.covers))
        return result("known", head.code, f"head {head.describe()}: {bug.reason}")
    on_base = f"; base {base.describe()}" if base else ""
    if base and _fail_alike(head, base):
        if head.is_intermittent or not head.unlike_base:
            return result("known", head.code, f"head {head.describe()}{AS_ON_BASE}")
        on_base = (
            f"; base is wrong too, but with other values in {count(head.unlike_base, 'element')}. "
            "If base's values are right, fix the reference"
        )
    return result("failed", head.code, f"head {head.describe()}{on_base}")


def where_base_is_right(result: Result, base: Outcome | None) -> Result:
    """Revises the result of a case with extreme values, which a kernel need not handle."""
    is_fault = result.status in ("failed", "known") or result.code == Code.BAD_REFERENCE
    if not is_fault or (base and base.code == Code.RIGHT and base.severity <= _CLEARLY_RIGHT):
        return result
    message = "extreme values are judged only where base gets them right"
    return replace(result, status="skipped", code=Code.TOO_EXTREME, message=message, detail="")


def _against_base(
    head: Outcome, base: Outcome | None, ratios: list[tuple[float, Deviation]]
) -> tuple[Status, Code, str]:
    message = f"the error is {head.severity:.0%} of the limit"
    if not base or base.code != Code.RIGHT:
        return "passed", Code.RIGHT, message + (f"; base {base.describe()}" if base else "")
    for ratio, deviation in ratios:
        if ratio > deviation.tolerance:
            excess = f"{ratio:.1f} times base's, where {deviation.tolerance:g} is allowed"
            message = f"head's typical error in {deviation.tensor} is {excess} ({message})"
            return "failed", Code.LESS_ACCURATE, message
    if ratios:
        message += f", and typically {max(ratio for ratio, _ in ratios):.2f} times base's"
    return "passed", Code.RIGHT, message


def _error_ratios(head: Outcome, base: Outcome) -> list[tuple[float, Deviation]]:
    """Divides head's typical error by base's. Errors within the rounding noise count as equal."""
    return [
        (max(new.typical, new.unavoidable) / max(old.typical, new.unavoidable), new)
        for new, old in zip(head.deviations, base.deviations, strict=True)
        if new.unavoidable
    ]


def _fail_alike(head: Outcome, base: Outcome) -> bool:
    return is_known(_as_failure(head, like=head), _as_failure(base, like=head))


def _as_failure(outcome: Outcome, like: Outcome) -> Failure:
    """Describes the outcome with the error measures that apply to the failure `like`."""
    errors = dict[str, float]()
    if like.is_intermittent:  # How much a race damages differs from one launch to the next.
        errors["past the limit"] = outcome.severity > 1
    else:
        for deviation, model in zip(outcome.deviations, like.deviations, strict=False):
            name = deviation.tensor
            errors[f"wrong in {name}"] = deviation.wrong
            errors[f"not finite in {name}"] = deviation.not_finite
            errors[f"margin of {name}"] = max(deviation.margin, 1 / WORSE)  # Up to 1 is right.
            if model.is_biased:
                errors[f"bias of {name}"] = abs(deviation.bias)
    return Failure(f"{outcome.code} {outcome.message}", errors)
