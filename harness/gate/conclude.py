"""Turns results into a verdict. A planned check that has no result can never pass."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import UNSET, Struct
from msgspec.structs import asdict, replace

from harness.codes import Code, Effect, Status
from harness.config import values
from harness.gate.waivers import audit_waivers
from harness.results.checks import (
    Check,
    Omission,
    PlannedWaiver,
    Result,
    most_severe,
    with_findings,
)
from harness.results.costs import grown
from harness.results.known import is_mostly_known
from harness.results.verdict import Note, Reason, Verdict, outcome_of
from harness.system.text import count, some_of

# These codes follow from another problem. They are shown only if there is no other reason.
_CONSEQUENCES = (Code.NO_SOURCE, Code.NOT_BUILT, Code.NOT_RUN)
_NOT_CHECKED = Code.OFFLINE, Code.INCONCLUSIVE, Code.IDENTICAL
_IF_ADVISORY: dict[Status, Status] = {"failed": "known", "incomplete": "known"}

_Doubt = tuple[Code, str, list[Check]]  # The text says what was found in those checks.


class Plan(Struct, frozen=True):
    checks: list[Check]
    omissions: list[Omission]
    advisory: Sequence[str] = ()  # Targets whose results are shown, and do not block.
    waivers: Sequence[PlannedWaiver] = ()
    notes: Sequence[Note] = ()


class Rerun(NamedTuple):
    """The commands that repeat a part of a run."""

    units: Sequence[str]  # Takes --kernel, --target, --instance and --case.
    pins: Sequence[str] | None = None  # Takes a pin's name.


def conclude(plan: Plan, reported: Iterable[Result], rerun: Rerun, out: str | None) -> Verdict:
    by_check = most_severe(reported)
    results = [by_check.get(check) or Result.of_silence(check) for check in plan.checks]
    blocking = [result for result in results if result.check.target not in plan.advisory]
    advisory = [result for result in results if result.check.target in plan.advisory]
    reasons = _reasons(blocking, rerun)
    has_evidence = any(r.status == "passed" or r.code == Code.WAIVED for r in blocking)
    if not (reasons or advisory or has_evidence):
        message = f"nothing was checked: {results[0].message}" if results else "nothing was checked"
        reasons = [Reason(Code.NOTHING_CHECKED, message, False, message)]

    tally = Counter(result.status for result in blocking)
    tally += Counter(_IF_ADVISORY.get(result.status, result.status) for result in advisory)
    return Verdict(
        verdict=outcome_of(reasons),
        cases=len(results),
        passed=tally["passed"],
        failed=tally["failed"],
        incomplete=tally["incomplete"],
        known=tally["known"],
        skipped=tally["skipped"],
        reasons=reasons,
        notes=[
            *plan.notes,
            *_advisory_notes(_reasons(advisory, rerun)),
            *_notes(results),
            *(Note(Code.COST_GREW, text) for text in grown(results)),
            *audit_waivers(plan.waivers, results, values.today()),
        ],
        not_checked=[*_not_checked(results), *plan.omissions],
        tests=_tests(results),
        out=out,
    )


def unused_pins(users: Mapping[str, Sequence[str]], results: Sequence[Result]) -> Iterator[Result]:
    """Yields a result for each pin in `users` that none of its units has used."""
    for pin, labels in users.items():
        relevant = [
            result
            for result in results
            if result.check.stage in ("build", "suite", "test")
            and result.check.side in ("head", None)
            and result.check.where in labels
        ]
        # A unit that did not build or run may use the pin, and blocks the merge anyway.
        if any(r.status in ("failed", "incomplete") or pin in r.figures.pins for r in relevant):
            continue
        what = "read any of its source files" if labels else "uses it"
        message = (
            f"{pin} moved, and no build of this run {what}. Check a kernel or a target that does. "
            f"To only verify {pin}, add `verify_only: true` to its file in pins/"
        )
        yield Result.of(Check("build", side="head", pin=pin), Code.UNUSED_PIN, message)


def _tests(results: list[Result]) -> dict[str, list[str]]:
    by_kind = defaultdict[str, dict[str, None]](dict)
    for result in (result for result in results if result.check.stage == "suite"):
        for kind, tests in (result.figures.tests or {}).items():
            by_kind[kind] |= dict.fromkeys(tests)
    return {kind: list(tests) for kind, tests in by_kind.items()}


def _reasons(results: list[Result], rerun: Rerun) -> list[Reason]:
    reasons = [_failure_reason(result, rerun) for result in results if result.status == "failed"]
    # One missing GPU is one reason, however many cases it stopped.
    incomplete = _checks_by_message(result for result in results if result.status == "incomplete")
    doubts = *incomplete, *_unproven(results), *_unanchored(results)
    reasons += (_reason(*doubt, rerun) for doubt in doubts)
    return [reason for reason in reasons if reason.code not in _CONSEQUENCES] or reasons


def _advisory_notes(reasons: list[Reason]) -> Iterator[Note]:
    by_target = defaultdict(list)
    for reason in reasons:
        by_target[reason.check and reason.check.target].append(reason.message)
    for target, messages in by_target.items():
        gist = f"{target} is advisory, and would have blocked for {count(len(messages), 'reason')}"
        yield Note(Code.ADVISORY, gist, "\n".join(messages))


def _failure_reason(result: Result, rerun: Rerun) -> Reason:
    reason = _reason(result.code, result.message, [result.check], rerun)
    reason = replace(reason, blames_change=True)
    source, smallest = result.figures.source, result.figures.smallest
    if result.check.stage == "suite":
        return replace(reason, detail=result.detail, **(asdict(source) if source else {}))
    if smallest is UNSET:
        return reason
    # With no smallest case, the case passed when it ran alone. Then rerun the whole instance.
    case = smallest.case if smallest else None
    reproduce = _reproduce(replace(result.check, case=case), rerun)
    return replace(reason, smallest=case, reproduce=reproduce)


def _unproven(results: list[Result]) -> Iterator[_Doubt]:
    """Known failures and skips do not block, unless they are most of an instance's cases."""
    by_instance: dict[str, list[Result]] = defaultdict(list)
    for result in results:
        if result.check.stage == "test":
            by_instance[result.check.where].append(result)
    for cases in by_instance.values():
        ran = [case for case in cases if case.status != "skipped"]
        # With a known hazard, the case's values were still right.
        known = [case for case in ran if case.status == "known" and not case.figures.hazard]
        undeclared = [case.check for case in known if not case.figures.known]
        if not ran and any(case.code == Code.NOT_EMULATED for case in cases):
            continue  # A maintainer has waived the instance.
        if len(known) == len(ran):
            finding = f"no case passes: {(ran or cases)[0].message}"
            yield Code.NOTHING_PASSED, finding, [case.check for case in cases]
        elif is_mostly_known(len(undeclared), len(ran) - len(known) + len(undeclared)):
            finding = "most cases fail on both sides, so the reference or the glue may be at fault"
            yield Code.MOSTLY_KNOWN, finding, undeclared


def _unanchored(results: list[Result]) -> Iterator[_Doubt]:
    """The anchor may lack a newer instance. If it lacks every instance, no drift was measured."""
    timings = [r for r in results if (r.check.stage, r.check.side) == ("bench", "anchor")]
    lacking = [result for result in timings if result.code == Code.NO_ANCHOR]
    if lacking and all(result.status == "skipped" for result in timings):
        finding = f"nothing was timed against the anchor: {lacking[0].message}"
        yield Code.NO_ANCHOR, finding, [result.check for result in lacking]


def _notes(results: list[Result]) -> Iterator[Note]:
    for result in filter(_is_worth_a_note, results):
        place = result.check.label if result.check.stage == "bench" else result.check.where
        yield Note(result.code, f"{place}: {result.message}", result.detail)


def _is_worth_a_note(result: Result) -> bool:
    if result.status != "passed":
        return result.code in (Code.WAIVED, Code.DRAFT)
    is_suites_note = result.check.stage == "suite" and result.figures.counts is None
    # If a result passed with a code that usually blocks, the reviewer should know.
    return result.code.effect is Effect.NOTE or result.code.effect.blocks or is_suites_note


def _not_checked(results: list[Result]) -> Iterator[Omission]:
    unchecked = (r for r in results if r.status == "skipped" or r.code in _NOT_CHECKED)
    for code, message, checks in _checks_by_message(unchecked):
        yield Omission(code, f"{_place(checks)}: {message}")
    unfollowed = (
        Result.of(r.check, Code.NOT_FOLLOWED, why)
        for r in results
        if (why := r.figures.not_followed)
    )
    for code, message, checks in _checks_by_message(unfollowed):
        yield Omission(code, f"{_place(checks)}: the dry run ended early, because {message}")


def _checks_by_message(results: Iterable[Result]) -> list[_Doubt]:
    groups = defaultdict(list)
    for result in results:
        groups[result.code, result.message].append(result.check)
    return [(code, message, checks) for (code, message), checks in groups.items()]


def _reason(code: Code, finding: str, checks: list[Check], rerun: Rerun) -> Reason:
    message = ": ".join(filter(None, (_place(checks), finding)))
    reproduce = _reproduce(checks[0], rerun)
    return Reason(code, message, False, finding, checks[0], len(checks), reproduce)


def _place(checks: list[Check]) -> str:
    cases = {check.label for check in checks if check.case}
    places = some_of(check.where for check in checks)
    if len(cases) == 1 and places == checks[0].where:
        return cases.pop()
    return f"{places} ({count(len(cases), 'case')})" if cases else places


def _reproduce(check: Check, rerun: Rerun) -> str | None:
    if check.stage == "plan":
        return None
    if check.rule and check.pin and rerun.pins:
        # Leave out the pin's name for a policy failure: the change may have removed that pin.
        named = [] if check.rule == "policy" else [check.pin]
        return shlex.join([*rerun.pins, *named])
    words = list(rerun.units)
    for name in ("kernel", "target", "instance", "case"):
        if (value := getattr(check, name)) and (name, check.stage) != ("case", "suite"):
            words += [f"--{name}", value]
    return shlex.join(words)


def override_inspection(results: Sequence[Result]) -> list[Result]:
    """Returns the revised results, in the same order. A second call changes nothing."""
    timings = [
        result
        for result in results
        if (result.check.stage, result.check.side) == ("bench", None)
        and result.status in ("passed", "known", "failed")
    ]
    decided = (r for r in timings if r.figures.finding != "inconclusive")
    timed = {(r.check.where, symbol) for r in decided for symbol in r.figures.launched}
    inspections = {r.check.where: r for r in results if r.check.stage == "inspect"}

    def revise(result: Result) -> Result:
        where = result.check.where
        if result.check.stage == "inspect":
            before = result.figures.findings or []
            after = [replace(each, timed=(where, each.symbol) in timed) for each in before]
            return result if after == before else with_findings(result, after)
        if result.code == Code.SLOWER and where in inspections:
            return replace(result, detail=_explanation(result, inspections[where]))
        return result

    return list(map(revise, results))


def _explanation(timing: Result, inspection: Result) -> str:
    launched = timing.figures.launched
    findings = [
        each.message for each in (inspection.figures.findings or ()) if each.symbol in launched
    ]
    changes = [
        f"{kernel.name}: {', '.join(kernel.changes) or kernel.state}"
        for kernel in inspection.figures.kernels or ()
        if kernel.head and kernel.head.symbol in launched
    ]
    return "\n".join(findings or changes)
