"""The content that the terminal, Markdown and HTML reports share. All of it is untrusted text."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from harness.codes import SEVERITY, Code, Status
from harness.config.pins import short
from harness.config.project_build import BUILD
from harness.report import times
from harness.results.checks import Check, Omission, Result
from harness.results.costs import in_all
from harness.results.verdict import Note, Reason, Record, Verdict
from harness.system.text import count, some_of

STAGES = "build", "inspect", "suite", "test", "bench", "anchor"
_NOT_RUN = Code.NO_SOURCE, Code.NOT_BUILT, Code.NOT_RUN, Code.NOT_CORRECT, Code.NO_GPU
# The grid shows these words in place of the result's status.
_WORDS: dict[Code, str] = {
    **{code: code for code in (Code.CACHED, Code.COMPILED, Code.IDENTICAL, Code.WAIVED)},
    **{code: code for code in (Code.SAME, Code.FASTER, Code.SLOWER, Code.DRIFTED)},
    **{code: code for code in (Code.INCONCLUSIVE, Code.DISTURBED)},
    **dict.fromkeys(_NOT_RUN, "not run"),
    Code.NO_BASE: "with no base to compare",
    Code.BASE_BROKEN: "broken on base",
    Code.SLOW_LAUNCH: "slower to launch",
    Code.NO_ANCHOR: "with no anchor to compare",
    Code.UNPROVEN_PIN: "built",
    Code.WITH_PROJECT: "with the project",
    Code.SAME_CODE: "identical machine code",
    Code.CODE_CHANGED: "changed",
    Code.CODE_WARNING: "with a warning",
}
_WHY_NOT_BLOCKING = {Code.DRAFT: "allowed in a draft only", Code.WAIVED: "waived"}
_FAULTS = {
    Code.BUILD_ERROR: ("build", "broken"),
    Code.LOST_VECTORISATION: ("instance", "with lost vectorisation"),
    Code.LOST_TENSOR_CORES: ("instance", "no longer using the tensor cores"),
    Code.SERIALISED_WGMMA: ("instance", "with serialised WGMMA instructions"),
    Code.UNRESOLVED_SYMBOL: ("instance", "with an unresolved symbol"),
    Code.MORE_SPILLS: ("instance", "with more spills"),
    Code.LOWER_OCCUPANCY: ("instance", "with lower occupancy"),
    Code.LOST_KERNEL: ("instance", "with a kernel that lost its code for the target"),
    Code.TOO_MUCH_SHARED: ("instance", "with too much shared memory"),
    Code.WRONG_STREAM: ("instance", "with work on the wrong stream"),
    Code.BAD_LAUNCH: ("instance", "with an invalid launch"),
    Code.MORE_CODE: ("instance", "with much more device code"),
    Code.SLOW_COMPILE: ("build", "much more costly to compile"),
    Code.MORE_MEMORY: ("check", "with much more memory"),
    Code.LEAK: ("check", "with a leak"),
    Code.NO_KERNELS: ("instance", "with no device kernel"),
    Code.SLOWER: ("case", "slower"),
    Code.SLOW_LAUNCH: ("case", "slower to launch"),
    Code.DRIFTED: ("case", "slower than the anchor"),
    Code.BEYOND_PEAK: ("case", "faster than the GPU can be"),
    Code.WRONG: ("case", "wrong"),
    Code.REFUSED: ("case", "newly refused"),
    Code.CRASH: ("case", "crashed"),
    Code.HANG: ("case", "hung"),
    Code.BIASED: ("case", "biased"),
    Code.LESS_ACCURATE: ("case", "less accurate"),
    Code.UNREPEATABLE: ("case", "not repeatable"),
    Code.OUT_OF_BOUNDS: ("case", "out of bounds"),
    Code.INPUT_CHANGED: ("case", "with a changed input"),
    Code.STALE_STATE: ("case", "in need of zeroed memory"),
    Code.UNDECLARED_PATH: ("build", "with an undeclared path"),
    Code.TEST_FAILED: ("test", "failed"),
    Code.TEST_VANISHED: ("test", "vanished"),
    Code.TEST_SKIPPED: ("test", "newly skipped"),
    Code.BAD_EXIT: ("suite", "ended badly"),
    Code.GRAPH_REPLAY: ("case", "wrong in a CUDA graph"),
    Code.RACE: ("case", "with a race"),
    Code.MISSING_WAIT: ("case", "with a missing wait"),
    Code.DIVERGENT_BARRIER: ("case", "with a barrier that not all waves reach"),
}


class ShownFailure(NamedTuple):
    reason: Reason
    result: Result | None  # None for another tool's test.

    @property
    def subject(self) -> str:
        """The case or test that failed. With no case, the code that a waiver would have to name."""
        if not (check := self.reason.check):
            return self.reason.test or self.reason.code
        return check.case or (self.reason.code if check.rule or check.stage == "inspect" else "")

    @property
    def detail(self) -> str:
        return self.result.detail if self.result else self.reason.detail


class Cell(NamedTuple):
    status: Status  # The most severe status in the cell.
    tallies: dict[str, str]  # By stage.
    margin: float | None  # The largest error, as a share of its tolerance. None if a case failed.


def gist(record: Record) -> str:
    """Returns the line that follows PASS, FAIL or INCOMPLETE."""
    emulated = _emulated_targets(record)
    return f"{_findings(record)} ({emulated} emulated)" if emulated else _findings(record)


def _emulated_targets(record: Record) -> str:
    return some_of(machine["emulated"] for machine in record.machines if "emulated" in machine)


def _findings(record: Record) -> str:
    verdict, results = record.verdict, record.results
    if verdict.verdict == "incomplete":
        first = verdict.reasons[0]
        return first.message if first.report else first.finding
    if verdict.verdict == "fail":
        faults = Counter(_fault(reason) for reason in verdict.reasons if reason.blames_change)
        return "; ".join(
            f"{count(n, noun)} {fault}" if noun else fault for (noun, fault), n in faults.items()
        )
    if is_untouched(record):
        return results[-1].message
    others = Counter(
        _WHY_NOT_BLOCKING.get(r.code, "known to fail") for r in results if r.status == "known"
    )
    others["known, waived or advisory"] = verdict.known - others.total()
    others["skipped"] = 0 if results else verdict.skipped
    words = [f"{count(verdict.passed, 'check' if results else 'test')} passed{_by_stage(record)}"]
    if in_suites := sum((result.figures.counts or {}).get("passed", 0) for result in results):
        words.append(f"{in_suites:,} of your own tests passed")
    words += (f"{number:,} {word}" for word, number in others.items() if number)
    words += _not_compared(record)
    if any(each.code == Code.NO_GPU for each in verdict.not_checked):
        words.append("some targets not run for lack of a GPU")
    if any(each.code in (Code.NOT_STAGED, Code.NOT_COMMITTED) for each in verdict.not_checked):
        words.append("but a submodule has local changes that were not checked")
    return ", ".join(words)


def _by_stage(record: Record) -> str:
    """Returns what the passed checks were, such as " (7 pin, 2 build, 10 test)"."""
    passed = (result.check for result in record.results if result.status == "passed")
    stages = Counter("pin" if check.pin else check.stage for check in passed)
    stages["JUnit"] = record.verdict.passed - stages.total()
    parts = [f"{number:,} {stage}" for stage, number in stages.items() if number > 0]
    return f" ({', '.join(parts)})" if len(parts) > 1 else ""


def _not_compared(record: Record) -> Iterator[str]:
    if any(each.code == Code.BASE_IS_HEAD for each in record.verdict.not_checked):
        yield "but nothing was compared with base, which is the same as head"
        return
    of_units = [result for result in record.results if result.check.kernel]
    lone = [result for result in of_units if result.code in (Code.NO_BASE, Code.BASE_BROKEN)]
    alone = {result.check.where for result in lone}
    # The project's build is not compared with base itself. Only its suites and libraries are.
    others = {result.check.where for result in of_units if result.check.instance != BUILD}
    if alone and others <= alone:
        why = ", which does not build" if any(r.code == Code.BASE_BROKEN for r in lone) else ""
        yield f"but nothing was compared with base{why}"
    elif alone:
        yield f"{count(len(alone), 'instance')} not compared with base"


def is_untouched(record: Record) -> bool:
    is_alone = [result.code for result in record.results] == [Code.UNTOUCHED]
    return is_alone and record.verdict.cases == 1 and record.verdict.verdict == "pass"


def loosened(verdict: Verdict) -> list[Note]:
    return [note for note in verdict.notes if note.code == Code.POLICY_CHANGED]


def other_notes(verdict: Verdict) -> list[Note]:
    return [note for note in verdict.notes if note.code != Code.POLICY_CHANGED]


def doubts(verdict: Verdict) -> list[Reason]:
    return [reason for reason in verdict.reasons if not reason.blames_change]


def omissions(verdict: Verdict) -> list[Omission]:
    """Leaves out inconclusive timings, which are already shown as a note or a reason."""
    return [each for each in verdict.not_checked if each.code != Code.INCONCLUSIVE]


def failures(record: Record) -> dict[str, list[ShownFailure]]:
    """Groups the failures by instance, pin or JUnit file."""
    results: dict[Check | None, Result] = {result.check: result for result in record.results}
    by_place = defaultdict(list)
    for reason in record.verdict.reasons:
        if reason.blames_change:
            place = reason.check.where if reason.check else reason.report
            by_place[place or "policy"].append(ShownFailure(reason, results.get(reason.check)))
    return by_place


def one_for_each_hazard(members: Sequence[ShownFailure]) -> tuple[list[ShownFailure], list[str]]:
    """A hazard has a long message, and fails many cases. Also returns a line about the others."""
    firsts = dict[object, ShownFailure]()
    for number, member in enumerate(members):
        firsts.setdefault((member.result and member.result.figures.hazard) or number, member)
    others = len(members) - len(firsts)
    line = f"and {count(others, 'more case')} with the same hazard"
    return list(firsts.values()), [line] if others else []


def grid(results: Sequence[Result]) -> dict[tuple[str, str], Cell]:
    """Returns a cell for each kernel and target."""
    members = defaultdict(list)
    for result in results:
        if result.check.kernel and result.check.target:
            members[result.check.kernel, result.check.target].append(result)
    return {place: _cell(each) for place, each in members.items()}


def moves(record: Record) -> dict[str, list[str]]:
    """Returns each pin's revisions on base and head, or a single revision if it did not move."""
    head, base = record.sides.get("head"), record.sides.get("base")
    before, after = (side.pins if side else {} for side in (base, head))
    return {
        name: list(dict.fromkeys(short(each.revision) for each in (before.get(name, pin), pin)))
        for name, pin in after.items()
    }


def provenance(record: Record) -> Iterator[tuple[str, str]]:
    sound = (r for r in record.results if r.check.rule == "published" and r.status == "passed")
    stands = {result.check.pin: f" ({result.message})" for result in sound}
    for name, values in moves(record).items():
        yield name, " -> ".join(values) + stands.get(name, "")
    head, base = record.sides.get("head"), record.sides.get("base")
    if head and (head.commit or not base):
        before = f"{base.describe()} (base)" if base else "no base"
        yield "sides", f"{before} -> {head.describe()} (head)"
    if anchor := record.sides.get("anchor"):
        pins = (f"{name} {short(pin.revision)}" for name, pin in anchor.pins.items())
        yield "anchor", ", ".join([anchor.describe(), *pins])
    libraries = (library for sides in record.libraries.values() for library in sides.values())
    if compilers := some_of(library.compiler for library in libraries):
        yield "built by", compilers
    if costs := in_all(record.results):
        yield "costs", costs
    cards = {f"{m['gpu']}, driver {m.get('driver')}" for m in record.machines if "gpu" in m}
    yield from (("run on", card) for card in sorted(cards))
    if emulated := _emulated_targets(record):
        yield "run on", f"a CPU that emulated {emulated}"
    if conditions := times.conditions(record.results):
        yield "timed at", conditions


def known(results: Sequence[Result]) -> list[str]:
    """Returns a line for each way in which an instance is known to fail, with its smallest case."""
    groups = defaultdict(list)
    for result in results:
        if result.status == "known" and not result.check.is_pin_rule and result.code != Code.WAIVED:
            declared = result.figures.known and result.figures.known.case
            groups[result.check.where, result.code, declared].append(result)
    lines = []
    for (place, _, declared), members in groups.items():
        first = next((m for m in members if m.check.case == declared), members[0])
        shrunk = next((m.figures.smallest for m in members if m.figures.smallest), None)
        label = f"{place} {shrunk.case}" if shrunk else first.check.label
        tally = f" ({count(len(members), 'case')} in all)" if len(members) > 1 else ""
        lines.append(f"{label}: {(shrunk or first).message}{tally}")
    return lines


def _cell(results: Sequence[Result]) -> Cell:
    words, margins = defaultdict[str, Counter[str]](Counter), list[float]()
    has_build = any(result.check.instance == BUILD for result in results)
    for result in results:
        check = result.check
        if result.code == Code.WITH_PROJECT and has_build:
            continue  # The build itself is in this row.
        column = check.side if check.case and check.side else check.stage
        counts = result.figures.counts
        if check.stage != "suite" or result.status == "incomplete" or counts == {}:
            words[column][_WORDS.get(result.code, result.status)] += 1
        else:
            words[column] += Counter(counts)
        if check.stage == "test" and result.status == "passed":
            margins += (each.margin for each in result.figures.head)
    tallies = {s: ", ".join(f"{n:,} {word}" for word, n in words[s].items()) for s in words}
    status = max((result.status for result in results), key=SEVERITY.index)
    is_wrong = any((r.check.stage, r.status) == ("test", "failed") for r in results)
    margin = None if is_wrong else max(margins, default=None)
    return Cell(status, {s: tallies[s] for s in STAGES if s in tallies}, margin)


def _fault(reason: Reason) -> tuple[str, str]:
    if reason.code == Code.POLICY_LOOSENED:
        return "", "the change loosens the policy, and no maintainer has accepted that"
    if reason.check and reason.check.is_pin_rule:
        return "pin", f"blocked ({reason.code})"
    noun, fault = _FAULTS.get(reason.code, ("case", "failed"))
    if noun == "case" and reason.check and reason.check.stage == "inspect":
        return "instance", f"blocked by the dry run ({reason.code})"
    return noun, fault
