"""`gate`: gives a verdict on the results of a plan's jobs, or on other tools' JUnit files."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from harness import PROGRAM
from harness.codes import Code
from harness.config.values import today
from harness.config.waivers import Waiver, read_waivers
from harness.errors import InputError
from harness.gate import attempts
from harness.gate.conclude import Plan, Rerun, conclude, override_inspection, unused_pins
from harness.gate.gather import Gathered, gather
from harness.gate.removals import Removals
from harness.gate.suites import SuiteOptions, compare_reports, doubt
from harness.report.terminal import print_verdict
from harness.results import upstream_log
from harness.results.checks import Omission
from harness.results.folder import OutputFolder
from harness.results.plan_file import PlanFile, read_plan
from harness.results.provenance import SourceEdits
from harness.results.units import Selection
from harness.results.verdict import Reason, Record, Verdict, joined
from harness.system.text import some_of

_NO_PLAN = Omission(Code.NO_PLAN, "missing results: only --plan lists the expected results")


class GateRequest(NamedTuple):
    paths: Sequence[Path]
    plan: Path | None = None
    baseline: Sequence[Path] = ()
    base: str | None = None
    waivers: Path | None = None
    accept_policy: bool = False
    project: Path = Path()
    out: Path | None = None


def run_gate(request: GateRequest, as_json: bool) -> int:
    return print_verdict(gate(request), as_json)


def gate(request: GateRequest) -> Record:
    out = _fresh_output_folder(request)
    plan = read_plan(request.plan) if request.plan and request.plan.exists() else None
    found = gather(request.paths)
    if plan:  # A single path may be empty: the plan shows what is missing, and may have no jobs.
        doubts = found.doubts if request.paths[1:] else []
    elif request.plan:
        why = "does not exist. Find out why the `plan` command did not finish"
        doubts = [doubt(Code.NO_PLAN, str(request.plan), why)]
    else:
        doubts = [*found.doubts, *_unfinished(request.paths)]
    record = _gate_kernels(found, plan)
    omissions = [Omission(Code.NOT_JUNIT, f"{some_of(found.ignored)}: XML, but not JUnit")]
    parts = [Verdict.of(doubts, [], omissions if found.ignored else []), record.verdict]
    if found.junit_files or request.baseline or request.waivers:
        parts += _gate_suites(found, plan, request)
    record = replace(record, verdict=replace(joined(*parts), out=out and str(out.root)))
    if out:
        out.write_record(record)
    return record


def _gate_kernels(found: Gathered, plan: PlanFile | None) -> Record:
    """Concludes from the result files that the harness wrote."""
    if not (plan or found.reports):
        return Record(verdict=Verdict.of([]))
    whole = (
        attempts.merge_with_plan(plan, found.reports)
        if plan
        else attempts.merge_without_plan(found.reports)
    )
    sides = attempts.sides_of(whole.reports, plan.sides if plan else {})
    results = override_inspection(whole.results)
    results = [*results, *unused_pins(plan.pin_users if plan else {}, results)]
    checks = [result.check for result in results]
    if plan:
        planned = Plan(checks, plan.omissions, plan.advisory, plan.waivers, plan.notes)
        rerun = Rerun(plan.rerun, plan.rerun_pins)
    else:
        planned, base = Plan(checks, [_NO_PLAN]), "base" in sides and sides["base"].commit
        rerun = Rerun([PROGRAM, "check", "--base", base[:12]] if base else [PROGRAM, "check"])
    verdict = conclude(planned, results, rerun, None)
    machines = {tuple(each.machine.items()) for each in whole.reports if each.machine}
    return Record(
        verdict=joined(Verdict.of(whole.doubts, whole.notes), verdict),
        results=results,
        sides=sides,
        libraries={
            f"{report.kernel} {report.target} {instance}": libraries
            for report in whole.reports
            for instance, libraries in report.libraries.items()
        },
        machines=[dict(machine) for machine in sorted(machines)],
        upstream=upstream_log.merged(log for report in whole.reports for log in report.upstream),
    )


def _gate_suites(found: Gathered, plan: PlanFile | None, request: GateRequest) -> list[Verdict]:
    """Compares other tools' JUnit files with the baseline."""
    baseline = gather(request.baseline, Code.NO_BASELINE)
    if shared := found.real_paths & baseline.real_paths:
        raise InputError(f"{min(shared)} is in --baseline too, so it would be compared with itself")
    edits = plan.edits if plan else SourceEdits()
    path, on_policy = request.waivers, []
    waivers = _waivers_in(path) if path else ()
    planned_base = plan.flags.base if plan and path else None
    if ref := request.base or planned_base:
        # These import the pin parsers, which are slow to import. Most gates do not need them.
        from harness.change.edits import edits_since, moves_declared_pin
        from harness.change.location import RepositoryLocation
        from harness.policy.waiver_file import waivers_in_force

        location = RepositoryLocation.of(request.project)
        commit = location.named_commit(head := location.head_commit(), ref, "--base")
        assert location.repository and head  # noqa: PT018
        commit = location.repository.git.merge_base(head, commit) or commit
        moves_pins = edits.moves_pins or moves_declared_pin(location, commit)
        edits = edits_since(location.repository, commit, moves_pins)
        if path:
            accept = request.accept_policy or bool(plan and plan.flags.accept_policy)
            waivers, verdict = waivers_in_force(path, waivers, location, commit, accept)
            on_policy = [verdict]
    options = SuiteOptions(baseline.junit_files, baseline.doubts, Removals(edits), waivers, today())
    return [*on_policy, compare_reports(found.junit_files, options)]


def _waivers_in(path: Path) -> tuple[Waiver, ...]:
    from harness.config.document import Document  # YAML is slow to import.

    return read_waivers(Document(path, str(path)))


def _unfinished(paths: Sequence[Path]) -> list[Reason]:
    dead = (path for path in paths if OutputFolder(path, Selection()).is_unfinished())
    return [doubt(Code.NO_RESULT, str(path), "is from a run that did not finish") for path in dead]


def _fresh_output_folder(request: GateRequest) -> OutputFolder | None:
    if not request.out:
        return None
    # `report` would show the gate's verdict for this folder, and no longer the results in it.
    inputs = (path.resolve() for path in (*request.paths, *request.baseline))
    if request.out.resolve() in inputs or (request.out / "results").exists():
        raise InputError(f"--out {request.out} would overwrite results. Name another folder.")
    folder = OutputFolder(request.out, Selection())
    folder.start_afresh()
    return folder
