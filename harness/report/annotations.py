"""The reasons, as the workflow commands that GitHub shows on a run and beside a diff."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from harness.report import outline
from harness.results.verdict import Verdict
from harness.system.text import inert, one_line

_MOST = 10  # Of each level in one step. GitHub drops the rest without a word.


class _Annotation(NamedTuple):
    title: str
    message: str
    command: str | None = None
    file: str | None = None
    line: int | None = None


def annotations(verdict: Verdict) -> Iterator[str]:
    errors = [_Annotation(r.code, r.message, r.reproduce, r.file, r.line) for r in verdict.reasons]
    notes = *outline.loosened(verdict), *outline.other_notes(verdict)
    yield from _at("error", errors)
    yield from _at("warning", [_Annotation(note.code, note.message) for note in notes])


def _at(level: str, found: Sequence[_Annotation]) -> Iterator[str]:
    if len(found) > _MOST:
        rest = _Annotation("more", f"and {len(found) - _MOST + 1:,} more, which the summary counts")
        found = [*found[: _MOST - 1], rest]
    for each in found:
        keys = {"title": each.title, "file": each.file, "line": each.line}
        properties = (f"{k}={_property(str(value))}" for k, value in keys.items() if value)
        lines = [one_line(each.message, 2000)]
        lines += [f"$ {one_line(each.command, 2000)}"] if each.command else []
        yield f"::{level} {','.join(properties)}::{'%0A'.join(map(_escaped, lines))}"


def _escaped(line: str) -> str:
    return inert(line).replace("%", "%25")


def _property(text: str) -> str:
    return _escaped(one_line(text)).replace(":", "%3A").replace(",", "%2C")
