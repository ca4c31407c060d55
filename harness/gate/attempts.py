"""Merges the reports of many jobs, and of several attempts at a job, into one list of results."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from harness.codes import Code, Status
from harness.gate.gather import LoadedReport
from harness.gate.suites import doubt
from harness.results.checks import Check, Result, Side, most_severe
from harness.results.folder import Report
from harness.results.known import without_base
from harness.results.plan_file import Job, PlanFile
from harness.results.provenance import ResolvedPin, SideRecord
from harness.results.units import Selection
from harness.results.verdict import Note, Reason
from harness.system.text import count, some_of

# A later attempt can replace an incomplete result, but it cannot undo a failure.
_BY_EVIDENCE: list[Status] = ["incomplete", "skipped", "known", "passed", "failed"]
_PIN_STAGES = "plan", "verify"  # These use the merge base, which may differ from the built base.

_ByReport = dict[str, dict[Check, Result]]  # The key is the report's name.


class Assembled(NamedTuple):
    results: list[Result]
    reports: list[Report]  # Without the stale and the damaged reports.
    doubts: list[Reason]
    notes: list[Note]


def merge_with_plan(plan: PlanFile, loaded: Sequence[LoadedReport]) -> Assembled:
    """Returns a result for every planned check, and any unplanned results that were reported."""
    fresh, stale, unusable = [], [], dict[str, tuple[Code, str]]()
    for each in loaded:
        if each.report and (why := _why_stale(each.report, plan)):
            stale.append(f"{each.label} does not match the plan: {why}")
            unusable[each.name] = Code.STALE_RESULT, stale[-1]
            continue
        fresh.append(each)
        if each.damage:
            unusable[each.name] = Code.DAMAGED_REPORT, f"{each.label} {each.damage}"
    merged, notes = _merge_attempts(fresh)
    if stale:
        message = f"{count(len(stale), 'stale report')} ignored"
        notes.append(Note(Code.STALE_RESULT, message, "\n".join(stale)))
    sound = {each.name for each in fresh if not each.damage}
    planned = [result for job in plan.jobs for result in _job_results(job, merged, sound, unusable)]
    results = _one_per_check([*plan.results, *planned], merged)
    if not any(r.code == Code.NO_SOURCE and r.check.target not in plan.advisory for r in results):
        # No blocking target lacks its sources, so an incomplete fetch must not block either.
        results = [r for r in results if (r.check.stage, r.status) != ("fetch", "incomplete")]
    results = list(map(without_base, results)) if plan.is_audit else results
    reports = [each.report for each in fresh if each.report and not each.damage]
    return Assembled(results, reports, [], notes)


def merge_without_plan(loaded: Sequence[LoadedReport]) -> Assembled:
    """Merges reports without a plan. They must be undamaged, and agree with each other."""
    merged, notes = _merge_attempts(loaded)
    sound = [(each.label, each.report) for each in loaded if each.report and not each.damage]
    names = {report.name for _, report in sound}
    doubts = [
        doubt(Code.DAMAGED_REPORT, each.label, each.damage)
        for each in loaded
        if each.damage and each.name not in names
    ]
    sides, shard_labels = dict[Side, SideRecord](), dict[str, str]()
    for label, report in sorted(sound, key=lambda each: each[1].stage in _PIN_STAGES):
        if why := _mismatch(report, sides):
            doubts.append(doubt(Code.STALE_RESULT, label, f"does not match earlier reports: {why}"))
        sides = sides_of([report], sides)
        has_cases = report.results[0].check.case  # A shard may well have no JIT code to report.
        shards = report.selection.shard[1] if report.selection and has_cases else 1
        for which in range(1, min(shards, 9999) + 1) if shards > 1 else ():
            sibling = report.results[0].check.report + Selection(shard=(which, shards)).suffix
            shard_labels[sibling] = label
    doubts += [
        doubt(Code.NO_RESULT, label, f"is one of several shards, and the shard {name} is missing")
        for name, label in shard_labels.items()
        if name not in names
    ]
    return Assembled(_one_per_check([], merged), [report for _, report in sound], doubts, notes)


def sides_of(reports: Iterable[Report], known: Mapping[Side, SideRecord]) -> dict[Side, SideRecord]:
    """Adds the reports' sides to `known`. Each report lists only the pins that its job needed."""
    sides = dict(known)
    for report in reports:
        for side, record in _comparable_sides(report).items():
            first = sides.get(side, record)
            sides[side] = replace(first, pins=first.pins | record.pins)
    return sides


def _merge_attempts(loaded: Iterable[LoadedReport]) -> tuple[_ByReport, list[Note]]:
    """Keeps the most conclusive result of each check. The note lists the retries that helped."""
    attempts = defaultdict[tuple[str, Check], list[Result]](list)
    for _, name, report, damage in loaded:
        for result in report.results if report else ():
            if result.status == "failed" or not damage:
                attempts[name, result.check].append(result)
    merged, retried = defaultdict[str, dict[Check, Result]](dict), []
    for (name, check), results in attempts.items():
        best = max(results, key=lambda result: _BY_EVIDENCE.index(result.status))
        statuses = {result.status for result in results}
        if {"failed", "passed"} <= statuses:
            best = replace(best, message=f"{best.message} (flaky: another attempt passed)")
        elif "incomplete" in statuses and best.status != "incomplete" and check.kernel:
            retried.append(check.where)
        merged[name][check] = best
    message = f"{some_of(retried)}: {count(len(retried), 'check')} completed only on a retry"
    return merged, [Note(Code.RETRIED, message)] if retried else []


def _job_results(
    job: Job, merged: _ByReport, sound: set[str], unusable: Mapping[str, tuple[Code, str]]
) -> Iterator[Result]:
    """Yields the result of each of the job's checks, or else the reason why it has none."""
    suffix = Selection(shard=job.shard).suffix
    if job.withheld:
        lost = (
            Code.GPU_WITHHELD,
            "a maintainer must add the label run-on-gpus to run a fork on GPUs or your own runners",
        )
    elif job.checks and job.checks[0].report + suffix in sound:
        lost = Code.NO_RESULT, f"{job.name} reported only some of its checks"
    else:
        lost = Code.NO_RESULT, f"{job.name} reported nothing"
    for check in job.checks:
        name = check.report if check.report in sound else check.report + suffix
        if result := merged.get(name, {}).get(check):
            yield result
        elif name in sound:
            yield Result.of(check, Code.NO_RESULT, f"missing from {name}.xml")
        else:
            yield Result.of(check, *unusable.get(name, lost))


def _one_per_check(planned: Sequence[Result], merged: _ByReport) -> list[Result]:
    """Returns one result for each check. Several shards can report the same case."""
    reported = (result for results in merged.values() for result in results.values())
    return list(most_severe([*planned, *reported]).values())


def _why_stale(report: Report, plan: PlanFile) -> str | None:
    if report.stage not in _PIN_STAGES and ("base" in report.sides) != ("base" in plan.sides):
        return "the result and the plan disagree on whether there is a base"
    if report.selection and replace(report.selection, shard=(1, 1)) != plan.selection:
        return f"the job used tier {report.selection.tier} and seed {report.selection.seed}"
    if not plan.flags.draft and any(result.code == Code.DRAFT for result in report.results):
        return "the job ran for a draft pull request"
    return _mismatch(report, plan.sides)


def _mismatch(report: Report, sides: Mapping[Side, SideRecord]) -> str | None:
    for side, record in _comparable_sides(report).items():
        wanted = sides.get(side, record)
        if record.commit != wanted.commit:
            found, expected = (str(each.commit)[:12] for each in (record, wanted))
            return f"the job's {side} is {found}, not {expected}"
        if record.edits != wanted.edits and report.stage not in _PIN_STAGES:
            return "the job ran with different uncommitted edits"
        for name, pin in record.pins.items():
            if not _is_same_pin(pin, other := wanted.pins.get(name, pin)):
                return f"{side} pinned {name} at {pin.revision[:12]}, not {other.revision[:12]}"
    return None


def _comparable_sides(report: Report) -> Mapping[Side, SideRecord]:
    if report.stage in _PIN_STAGES:
        return {side: record for side, record in report.sides.items() if side == "head"}
    return report.sides


def _is_same_pin(one: ResolvedPin, other: ResolvedPin) -> bool:
    """One pin may hold the ref from the pin file, and the other the commit that was fetched."""
    hashes = {one.sha256, other.sha256} - {None}
    is_named_alike = one.revision in (other.revision, other.ref) or one.ref == other.revision
    return is_named_alike and one.source == other.source and len(hashes) < 2
