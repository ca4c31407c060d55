"""Decides whose fault a failed case is."""

from harness.results.checks import Check, Result, Status
from harness.runtime.protocol import Deviation, Outcome
from harness.system.text import same_but_for_lines

_WORSE = 2  # A known failure that grows by more than this factor is a new one.


def judge(check: Check, head: Outcome, base: Outcome | None) -> Result:
    """`base` is None if it cannot run the case, or if head is right."""
    sides = {"head": head} | ({"base": base} if base else {})
    figures = {side: outcome.deviations for side, outcome in sides.items() if outcome.deviations}

    def result(status: Status, code: str, message: str) -> Result:
        return Result(check, status, code, message, head.output, figures=figures)

    if head.code == "ok":
        used = max(deviation.error / deviation.limit for deviation in head.deviations)
        return result("passed", "right", f"the error is {used:.0%} of the limit")
    for outcome in sides.values():
        if outcome.code == "unavailable":
            return result("incomplete", "no-worker", outcome.message)
    if head.code == "refused" and not (base and base.code == "ok"):
        return result("skipped", "refused", f"head {head.describe()}")
    if base and _fail_alike(head, base):
        return result("known", head.code, f"head {head.describe()}, as on base")
    on_base = f"; base {base.describe()}" if base else ""
    return result("failed", head.code, f"head {head.describe()}{on_base}")


def _fail_alike(head: Outcome, base: Outcome) -> bool:
    if head.code != base.code or not same_but_for_lines(head.message, base.message):
        return False
    return not any(map(_is_worse, head.deviations, base.deviations))


def _is_worse(head: Deviation, base: Deviation) -> bool:
    return (
        head.wrong > _WORSE * base.wrong
        or head.not_finite > _WORSE * base.not_finite
        or head.error > max(head.limit, _WORSE * base.error)
    )
