"""Finds the waivers that cover a test, and the waivers that can be deleted."""

import datetime
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from unicodedata import normalize

from harness.codes import Code
from harness.config.pins import Pin
from harness.config.waivers import Waiver
from harness.results.checks import PlannedWaiver, Result, Stage
from harness.results.figures import WaiverUsed
from harness.results.units import Unit
from harness.results.verdict import Note

_PIECE = 4  # Characters.
# Memory is measured by two stages, so neither alone can tell that its waiver is unused.
_MEASURED_BY: dict[Code, Stage] = {Code.SLOW_COMPILE: "build", Code.MORE_CODE: "inspect"}


class WaiverIndex:
    """Indexes each pattern by its rarest literal piece, which every matching test id contains."""

    def __init__(self, waivers: Iterable[Waiver]) -> None:
        pieces = {waiver: _fixed_pieces(waiver.subject) for waiver in waivers}
        uses = Counter(piece for each in pieces.values() for piece in each)
        self._by_piece = defaultdict[str, list[Waiver]](list)
        for waiver, its_pieces in pieces.items():
            rarest = min(sorted(its_pieces), key=uses.__getitem__, default="")
            self._by_piece[rarest].append(waiver)

    def covering(self, code: Code, test: str) -> set[Waiver]:
        if not self._by_piece:
            return set()
        pieces = self._by_piece.keys() & {"", *_pieces(normalize("NFC", test))}
        candidates = (waiver for piece in pieces for waiver in self._by_piece[piece])
        return {waiver for waiver in candidates if waiver.covers(code, test)}


def _fixed_pieces(pattern: str) -> set[str]:
    fixed = re.split(r"[*?]", normalize("NFC", pattern))
    return {piece for text in fixed for piece in _pieces(text)}


def _pieces(text: str) -> list[str]:
    return [text[start : start + _PIECE] for start in range(len(text) - _PIECE + 1)]


def audit_waivers(
    waivers: Sequence[PlannedWaiver], results: Sequence[Result], today: datetime.date
) -> Iterator[Note]:
    """A waiver counts as unused only if its checks ran, and passed without the waiver."""
    checked = defaultdict(list)
    for result in results if waivers else ():
        if result.status in ("passed", "known", "failed") or result.figures.waived_by:
            for name in {result.check.label, result.check.where}:
                checked[result.check.stage, name].append(result)
    for waiver in waivers:
        covered = [result for name in waiver.covers for result in checked[waiver.stage, name]]
        is_unused = covered and not any(_may_need(result, waiver) for result in covered)
        if is_unused or waiver.expires < today:
            yield note_on_idle_waiver(waiver.subject, waiver, today)


def note_on_idle_waiver(subject: str, waiver: Waiver | PlannedWaiver, today: datetime.date) -> Note:
    expires, named = waiver.expires, f'the waiver of {subject} ("{waiver.reason}")'
    if expires < today:
        return Note(Code.WAIVER_EXPIRED, f"{named} expired on {expires}")
    return Note(Code.WAIVER_UNUSED, f"{named} was not needed, and is valid until {expires}")


def _may_need(result: Result, waiver: PlannedWaiver) -> bool:
    findings = (each for each in result.figures.findings or () if each.status == "known")
    used = {result.figures.waived_by, *(each.waived_by for each in findings)} - {None}
    if result.code == Code.WAIVED and not used:  # Older result files do not name the waiver.
        return True
    return result.status == "failed" or WaiverUsed(waiver.expires, waiver.reason) in used


def planned_waivers(pins: Iterable[Pin], units: Sequence[Unit]) -> list[PlannedWaiver]:
    """A kernel's waiver is listed once, however many instances inherit it."""
    covered = defaultdict[tuple[str, Stage, datetime.date, str], list[str]](list)
    for pin in pins:
        for each in pin.policy.waivers:
            subject = f"{each.code} for {pin.name}"
            covered[subject, "verify", each.expires, each.reason] += [pin.name]
    for unit in units:
        for each in unit.inspection.waivers:
            subject = f"{each.code} in {unit.kernel}"
            labels = [] if each.code == Code.WRONG_STREAM else [unit.label]  # A test may need it.
            covered[subject, "inspect", each.expires, each.reason] += labels
        for each in unit.costs.waivers:
            subject, stage = f"{each.code} in {unit.kernel}", _MEASURED_BY.get(each.code)
            if unit.role == "entry":  # Its JIT compiles in the tests, and not in every case.
                stage = None
            covered[subject, stage or "test", each.expires, each.reason] += (
                [unit.label] if stage else []
            )
        for each in unit.emulation_waivers:
            subject = f"{each.subject} in {unit.kernel}"
            labels = [unit.label] if unit.emulated else []
            covered[subject, "test", each.expires, each.reason] += labels
        for each in unit.timing.waivers:
            subject = f"{each.size} {each.code} in {unit.kernel}"
            cases = (case.id for case in unit.timed_cases() if each.covers(each.code, case.id))
            labels = [f"{unit.label} {case}" for case in cases]
            covered[subject, "bench", each.expires, each.reason] += labels
    return [PlannedWaiver(*key[:2], tuple(names), *key[2:]) for key, names in covered.items()]
