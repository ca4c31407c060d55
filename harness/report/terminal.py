"""The summary on a terminal. It ends with the verdict, which is the line left on the screen."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

import click

from harness.config.pins import short
from harness.config.targets import TARGETS
from harness.report import device_code, times
from harness.results.checks import Check, Result
from harness.results.manifest import Manifest
from harness.results.verdict import Reason, Verdict
from harness.system import gpus
from harness.system.text import count, printable, some_of, table

_MOST_LINES = 8  # For one instance. The rest are in the result files.
_MOST_DIFF_LINES = 40
_COLOURS = {"pass": "green", "fail": "red", "incomplete": "yellow"}
# In the grid, these codes say more than their status does.
_WORDS = {
    **{word: word for word in ("cached", "compiled", "same", "faster", "slower", "inconclusive")},
    **{word: word for word in ("identical", "waived", "disturbed", "drifted")},
    "slow-launch": "slower to launch",
    **dict.fromkeys(("no-source", "not-built", "not-run", "not-correct", "no-gpu"), "not run"),
    **dict.fromkeys(("no-base", "base-broken"), "without base"),
    "no-anchor": "without anchor",
    "same-code": "identical machine code",
    "code-changed": "changed",
    "code-warning": "with a warning",
}
_EXCUSES = {"draft": "allowed in a draft only", "waived": "waived"}
_FAULTS = {
    "build-error": ("build", "broken"),
    "lost-vectorisation": ("instance", "with lost vectorisation"),
    "lost-tensor-cores": ("instance", "off the tensor cores"),
    "unresolved-symbol": ("instance", "with an unresolved symbol"),
    "more-spills": ("instance", "with more spills"),
    "lower-occupancy": ("instance", "with lower occupancy"),
    "no-kernels": ("instance", "with no device kernel"),
    "slower": ("case", "slower"),
    "slow-launch": ("case", "slower to launch"),
    "drifted": ("case", "slower than the anchor"),
    "beyond-peak": ("case", "faster than the GPU can be"),
    "wrong": ("case", "wrong"),
    "refused": ("case", "newly refused"),
    "crash": ("case", "crashed"),
    "hang": ("case", "hung"),
    "biased": ("case", "biased"),
    "less-accurate": ("case", "less accurate"),
    "unrepeatable": ("case", "not repeatable"),
    "out-of-bounds": ("case", "out of bounds"),
    "input-changed": ("case", "with a changed input"),
    "stale-state": ("case", "in need of zeroed memory"),
    "graph-replay": ("case", "wrong in a CUDA graph"),
}


def summarise(
    manifest: Manifest, results: Sequence[Result], verdict: Verdict, in_full: bool = False
) -> str:
    failures = [reason for reason in verdict.reasons if reason.blames_change]
    doubts = [reason for reason in verdict.reasons if not reason.blames_change]
    sections = (
        table(_provenance(manifest, results)),
        table(_grid(results)),
        _section("Device code", device_code.describe(results, None if in_full else _MOST_LINES)),
        _section(*times.tabulate(results, None if in_full else _MOST_LINES)),
        _section("Failed", _failures(failures, results), "red"),
        _section("Cannot tell", _doubts(doubts), "yellow"),
        _section("Worth a look", _notes(verdict), "yellow"),
        _section("Known, and not blocking", _known(results)),
        _section("Not checked", _omissions(verdict)),
        [f"Results: {printable(str(verdict.out))}", _last_line(verdict, results)],
    )
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _provenance(manifest: Manifest, results: Sequence[Result]) -> Iterator[tuple[str, ...]]:
    head, base = manifest.sides["head"], manifest.sides.get("base")
    sound = (r for r in results if r.check.rule == "published" and r.status == "passed")
    stands = {result.check.pin: f" ({result.message})" for result in sound}
    for name, pin in head.pins.items():
        old = base.pins.get(name, pin) if base else pin
        values = dict.fromkeys(short(each.revision) for each in (old, pin))
        yield name, " -> ".join(values) + stands.get(name, "")
    if head.commit or not base:
        yield "sides", f"{base.describe() if base else 'no base'} -> {head.describe()}"
    if anchor := manifest.sides.get("anchor"):
        pins = (f"{name} {short(pin.revision)}" for name, pin in anchor.pins.items())
        yield "anchor", ", ".join([anchor.describe(), *pins])
    libraries = (library for unit in manifest.units for library in unit.libraries.values())
    if compilers := some_of(library.compiler for library in libraries):
        yield "built by", compilers
    ran = {str(result.check.target) for result in results if result.check.case}
    for gpu in sorted(filter(None, {TARGETS[target].gpu() for target in ran})):
        yield "run on", gpus.with_driver(gpu)
    if conditions := times.conditions(results):
        yield "timed at", conditions


def _grid(results: Sequence[Result]) -> Iterator[tuple[str, ...]]:
    rows: dict[tuple[str, str], dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    margins: dict[tuple[str, str], list[float]] = defaultdict(list)
    for result in results:
        if (check := result.check).kernel and check.target:
            word = _WORDS.get(result.code, result.status)
            column = check.side if check.case and check.side else check.stage
            rows[check.kernel, check.target][column][word] += 1
            if check.stage == "test" and result.status == "passed":
                used = (each["margin"] for each in result.figures["head"])
                margins[check.kernel, check.target] += used
    stages = [
        s
        for s in ("build", "inspect", "test", "bench", "anchor")
        if any(s in row for row in rows.values())
    ]
    if rows:
        yield "kernel", "target", *stages, *["error"] * bool(margins)
    for place, row in rows.items():
        tallies = (", ".join(f"{n:,} {word}" for word, n in row[s].items()) for s in stages)
        margin = [f"up to {max(margins[place]):.0%} of the limit"] if place in margins else []
        yield *place, *(tally or "-" for tally in tallies), *margin


def _failures(reasons: Sequence[Reason], results: Sequence[Result]) -> Iterator[str]:
    logs = {result.check: result.figures["log"] for result in results if "log" in result.figures}
    diffs = {r.check: r.detail for r in results if r.check.rule or _is_about_code(r)}
    shrunk = {r.check: r.figures["smallest"] for r in results if "smallest" in r.figures}
    by_place = defaultdict(list)
    for reason in reasons:
        assert reason.check
        by_place[reason.check.where].append((reason, reason.check))
    for place, members in by_place.items():
        yield place
        rows = [(*_subject(reason, check), reason.finding) for reason, check in members]
        yield from (f"  {line}" for line in _cut(table(rows)))
        details = dict.fromkeys(diffs.get(check, "") for _, check in members)
        yield from (line for detail in details for line in _diff(detail))
        yield from (f"  the whole output is in {logs[c]}" for _, c in members if c in logs)
        examples = [(reason, shrunk[check]) for reason, check in members if check in shrunk]
        for reason, smallest in examples:
            yield f"  {_smallest(reason.code, smallest)}"
            yield f"  $ {reason.reproduce}"
        if not examples:
            yield f"  $ {members[0][0].reproduce}"


def _subject(reason: Reason, check: Check) -> list[str]:
    """The case, or the code that a waiver would need."""
    if check.case:
        return [check.case]
    return [reason.code] if check.rule or check.stage == "inspect" else []


def _is_about_code(result: Result) -> bool:
    return result.check.stage == "inspect" or result.code == "slower"


def _smallest(code: str, found: dict[str, str] | None) -> str:
    if not found:
        return f"{code} did not show again in a fresh process: it is rare, or needs earlier calls"
    return f"smallest: {found['case']}  {found['message']}"


def _doubts(reasons: Sequence[Reason]) -> Iterator[str]:
    yield from _cut([reason.message for reason in reasons])
    if reasons and reasons[0].reproduce:
        yield f"  $ {reasons[0].reproduce}"


def _notes(verdict: Verdict) -> Iterator[str]:
    for note in verdict.notes:
        yield note.message
        yield from _diff(note.detail)


def _diff(text: str) -> list[str]:
    return [f"    {line}".rstrip() for line in _cut(text.splitlines(), _MOST_DIFF_LINES)]


def _known(results: Sequence[Result]) -> list[str]:
    """The cases of an instance that fail in one way are shown by the smallest."""
    groups = defaultdict(list)
    for result in results:
        if result.status == "known" and not result.check.rule and result.code != "waived":
            declared = result.figures.get("known", {}).get("case")
            groups[result.check.where, result.code, declared].append(result)
    lines = []
    for (place, _, declared), members in groups.items():
        first = next((m for m in members if m.check.case == declared), members[0])
        found = (member.figures.get("smallest") for member in members)
        shrunk: dict[str, str] = next(filter(None, found), {})
        label = f"{place} {shrunk['case']}" if shrunk else first.check.label
        tally = f" ({count(len(members), 'case')} in all)" if len(members) > 1 else ""
        lines.append(f"{label}: {shrunk.get('message', first.message)}{tally}")
    return _cut(lines)


def _omissions(verdict: Verdict) -> Iterator[str]:
    # An inconclusive case has been shown, as a note or as a reason.
    for omission in (each for each in verdict.not_checked if each.code != "inconclusive"):
        yield omission.message
        if omission.command:
            yield f"  $ {omission.command}"


def _last_line(verdict: Verdict, results: Sequence[Result]) -> str:
    if verdict.verdict == "pass":
        gist = f"{count(verdict.passed, 'check')} passed"
        known = Counter(
            _EXCUSES.get(r.code, "known to fail") for r in results if r.status == "known"
        )
        gist += "".join(f", {n} {excuse}" for excuse, n in known.items())
        lone = (r.check for r in results if r.code in ("no-base", "base-broken"))
        if alone := {check.where for check in lone if check.kernel}:
            gist += f", {count(len(alone), 'instance')} not compared with base"
    elif verdict.verdict == "incomplete":
        gist = verdict.reasons[0].finding
    else:
        faults = Counter(_fault(reason) for reason in verdict.reasons if reason.blames_change)
        gist = ", ".join(f"{count(n, noun)} {fault}" for (noun, fault), n in faults.items())
    word = click.style(verdict.verdict.upper(), fg=_COLOURS[verdict.verdict], bold=True)
    return f"{word}: {printable(gist)}"


def _fault(reason: Reason) -> tuple[str, str]:
    if reason.check and reason.check.rule:
        return "pin", f"blocked ({reason.code})"
    return _FAULTS.get(reason.code, ("case", "failed"))


def _section(title: str, lines: Iterable[str], colour: str | None = None) -> list[str]:
    body = [f"  {printable(line)}" for line in lines]
    return [click.style(title, fg=colour, bold=True), *body] if body else []


def _cut(lines: list[str], most: int = _MOST_LINES) -> list[str]:
    rest = len(lines) - most
    return [*lines[:most], f"and {rest:,} more"] if rest > 1 else lines
