"""The step summary, the pull request's comment, and the body of a bump's pull request."""

from collections.abc import Iterator, Sequence

from harness.codes import Code
from harness.config.pins import short
from harness.report import device_code, outline, times
from harness.report.markup import block, bullets, fit, grid, link, more, paragraphs, section, span
from harness.report.outline import ShownFailure
from harness.results.checks import Result
from harness.results.upstream_log import ChangedFile, Excerpt, LoggedCommit
from harness.results.verdict import Note, Reason, Record
from harness.system.text import count

# GitHub refuses a longer body and drops a longer summary. Both limits leave room for a marker.
BODY_BYTES, SUMMARY_BYTES = 65_000, 1_000_000
_MOST_TIMES = 12
_SIGNS = {
    **dict.fromkeys(("pass", "passed"), "\N{WHITE HEAVY CHECK MARK}"),
    **dict.fromkeys(("fail", "failed"), "\N{CROSS MARK}"),
    "known": "\N{LARGE YELLOW CIRCLE}",
    "skipped": "\N{MEDIUM WHITE CIRCLE}",
    "incomplete": "\N{BLACK QUESTION MARK ORNAMENT}",
}


def summary(record: Record, page: str | None = None) -> str:
    """`page` is the URL of the HTML report."""
    return fit(lambda most: _report(record, page, most), SUMMARY_BYTES, 200)


def comment(record: Record, page: str | None = None) -> str:
    return fit(lambda most: _report(record, page, most), BODY_BYTES, 20)


def proposal(excerpt: Excerpt | None, warnings: Sequence[str]) -> str:
    """A compiler has no `excerpt`."""

    def render(most: int) -> str:
        cautions = bullets(warnings, most, lambda text: f"Note: {span(text)}")
        if not excerpt:
            return paragraphs("The gate builds each side with its own compiler.", cautions)
        return paragraphs(_move(excerpt), cautions, _log(excerpt, most))

    return fit(render, BODY_BYTES, 200)


def _report(record: Record, page: str | None, most: int) -> str:
    verdict, results = record.verdict, record.results
    head = record.sides.get("head")
    lead = [span(outline.gist(record))]
    lead += [f"at {span(head.commit[:12])}"] if head and head.commit else []
    lead += [link("full report", page)] if page else []
    known = bullets(outline.known(results), most, span)
    omissions = bullets(outline.omissions(verdict), most, lambda each: span(each.message))
    provenance = block("\n".join(map(": ".join, outline.provenance(record))))
    return paragraphs(
        f"### {_SIGNS[verdict.verdict]} Kernel gate: {verdict.verdict}",
        " \N{MIDDLE DOT} ".join(lead),
        section("What this change loosens", *_notes(outline.loosened(verdict), most)),
        section("Failed", *_failures(outline.failures(record), most)),
        section("Cannot tell", *_doubts(outline.doubts(verdict), most)),
        section("Worth a look", *_notes(outline.other_notes(verdict), most)),
        section("Kernels", *_grid(results, most)),
        section("Timing", *_timings(results, most)),
        section("Device code", block("\n".join(device_code.describe(results, 8))), folded=True),
        _upstream(record, most),
        section("Known, and not blocking", known, folded=True),
        section("Not checked", omissions),
        section("Provenance", provenance, folded=True),
    )


def _upstream(record: Record, most: int) -> str:
    moved = sum(len(revisions) > 1 for revisions in outline.moves(record).values())
    title = f"Upstream: {count(moved, 'pin')} moved" if moved else "Upstream"
    logs = (paragraphs(_move(each), _log(each, most)) for each in record.upstream[:most])
    return section(title, *logs, more(len(record.upstream) - most, " pins"), folded=True)


def _failures(by_place: dict[str, list[ShownFailure]], most: int) -> Iterator[str]:
    """Each place gets an equal share of `most`, so that a long list does not hide the others."""
    shown = list(by_place.items())[:most]
    for place, members in shown:
        yield f"**{span(place)}**"
        share = max(1, most // len(shown))
        distinct, others = outline.one_for_each_hazard(members)
        yield from (bullets(distinct, share, _failure), *others)
        example = next((each for each in members if each.reason.smallest), members[0])
        yield block(next((each.detail for each in members[:share] if each.detail), ""))
        yield block(f"$ {example.reason.reproduce}") if example.reason.reproduce else ""
    yield more(sum(map(len, list(by_place.values())[most:])), " failures")


def _failure(failure: ShownFailure) -> str:
    return f"{span(failure.subject)} {span(failure.reason.finding)}".strip()


def _doubts(reasons: Sequence[Reason], most: int) -> Iterator[str]:
    yield bullets(reasons, most, lambda reason: span(reason.message))
    yield block(f"$ {reasons[0].reproduce}") if reasons and reasons[0].reproduce else ""


def _notes(notes: Sequence[Note], most: int) -> Iterator[str]:
    for note in notes[:most]:
        yield from (f"- {span(note.message)}", block(note.detail))
    yield more(len(notes) - most)


def _grid(results: Sequence[Result], most: int) -> Iterator[str]:
    cells = outline.grid(results)
    kernels, targets = (list(dict.fromkeys(place[axis] for place in cells)) for axis in (0, 1))

    def cell(kernel: str, target: str) -> str:
        if not (found := cells.get((kernel, target))):
            return ""
        shown = [s for s in found.tallies if s != "build" or found.status != "passed"] or ["build"]
        lines = [f"{stage}: {found.tallies[stage]}" for stage in shown]
        if "test" not in found.tallies:
            lines.append("test: not run")
        return f"{_SIGNS[found.status]} {'<br>'.join(lines)}"

    rows = ([span(k), *(cell(k, target) for target in targets)] for k in kernels[:most])
    yield grid(["", *map(span, targets)], rows)
    yield more(len(kernels) - most, " kernels")


def _timings(results: Sequence[Result], most: int) -> Iterator[str]:
    timed = times.timed(results)
    timed.sort(key=lambda result: (result.status != "failed", -abs(result.figures.time.change)))
    shown = timed[: min(most, max(_MOST_TIMES, sum(r.code != Code.SAME for r in timed)))]
    rows = (
        [span(f"{times.place(r)} {r.check.case}"), *times.row(r)[1:5], span(r.code)] for r in shown
    )
    yield grid(["median time", "base", "head", "change", "interval", "finding"], rows)
    if timed != shown:
        yield f"*and {len(timed) - len(shown):,} more, with smaller changes*"


def _move(excerpt: Excerpt) -> str:
    log, sizes = excerpt.log, ", ".join(count(n, noun) for noun, n in excerpt.nouns())
    move = f"{span(log.name)} {span(short(log.base))} \N{RIGHTWARDS ARROW} {span(short(log.head))}"
    return f"{move}: {sizes or 'the same files'}"


def _log(excerpt: Excerpt, most: int) -> str:
    log = excerpt.log
    dropped = bullets(log.dropped, most, _commit, excerpt.dropped)
    return paragraphs(
        bullets(log.commits, most, _commit, excerpt.commits),
        bullets(log.files, most, _file, excerpt.files),
        "Dropped commits, which base has and head does not:" if dropped else "",
        dropped,
    )


def _commit(commit: LoggedCommit) -> str:
    # A direct link would add a "mentioned this" entry to the upstream pull request's page.
    url = commit.link and commit.link.replace("//github.com/", "//redirect.github.com/", 1)
    line = f"{link(span(commit.commit[:12]), url)} {span(commit.title, 200)}"
    return f"{line} **compiled**" if commit.compiled else line


def _file(file: ChangedFile) -> str:
    return f"{span(file.path)} {file.change}" + (", **compiled**" if file.compiled else "")
