"""What the `pins` commands print on a terminal."""

from collections import Counter
from collections.abc import Iterator, Sequence

from harness.config.pins import short
from harness.pins.discover import Discovery
from harness.pins.status import ListedPin, PinStatus
from harness.results.upstream_log import Log, LoggedCommit
from harness.system.text import count, one_line, printable, some_of, table

NO_PINS = "There is no file in pins/. Run `pins discover` to find the pins of this repository."
_MOST_OTHERS = 200  # The most commits, or files, to list that no kernel compiles. --json has all.


def discovery(found: Discovery) -> Iterator[str]:
    rows = [("name", "state", "ref", "format", "file", "url")]
    for pin in found.pins:
        state = f"{pin.state}?" if pin.guessed else pin.state
        ref = one_line(short(pin.ref or "-"), 40)
        place = f"{pin.file}:{pin.line}" if pin.line else pin.file
        rows.append((pin.name, state, ref, pin.form, place, pin.url or ""))
    if found.pins:
        yield from table(rows)
    if found.twice:
        yield "\nPinned more than once"
    for twice in found.twice:
        values = "the same ref" if twice.agree else "DIFFERENT refs"
        yield f"  {twice.upstream}, at {values}: {some_of(twice.places, 4)}"
    if found.unread:
        yield "\nNot read"
    yield from (f"  {unread.file}: {unread.cause}" for unread in found.unread)
    states = Counter(pin.state for pin in found.pins)
    summary = ", ".join(f"{n:,} {state}" for state, n in states.items())
    yield f"\n{summary}" if summary else "No pins."
    if bounds := some_of(pin.name for pin in found.pins if pin.is_lower_bound):
        yield f"A pin file can hold the lower bound of {bounds}."
    if any(pin.guessed for pin in found.pins):
        yield "? marks a state that was guessed from the ref's name, without the upstream's answer."


def listing(found: Sequence[ListedPin]) -> list[str]:
    rows = [(p.name, short(p.ref), p.form, p.file, str(p.url or p.package)) for p in found]
    return table([("pin", "value", "format", "file", "upstream"), *rows])


def statuses(found: Sequence[PinStatus]) -> Iterator[str]:
    rows = [("pin", "value", "state", "follows", "behind", "newest release")]
    for pin in found:
        amounts = pin.commits_behind, pin.releases_behind, pin.days_behind
        lags = zip(amounts, ("commit", "release", "day"), strict=True)
        lag = ", ".join(count(n, noun) for n, noun in lags if n)
        behind = lag or ("up to date" if pin.newest else "?")
        stands, follows, newest = pin.stands or "?", pin.follows or "?", pin.newest_release or "-"
        rows.append((pin.name, short(pin.revision), stands, follows, behind, newest))
    yield from table(rows)
    yield from (f"\n{s.name}: {printable(s.problem)}" for s in found if s.problem)


def log(found: Log) -> Iterator[str]:
    move = f"{found.name} {short(found.base)} -> {short(found.head)}"
    sizes = ("commit", found.commits), ("dropped commit", found.dropped), ("file", found.files)
    yield f"{move}: {', '.join(count(len(of), noun) for noun, of in sizes if of) or 'nothing new'}"
    if found.wrapped:
        yield f"With the packages that hold its code: {', '.join(found.wrapped)}"
    for title, is_compiled in (("Compiled by your kernels", True), ("Others", False)):
        commits = [commit for commit in found.commits if bool(commit.compiled) == is_compiled]
        files = [file for file in found.files if file.compiled == is_compiled]
        most = None if is_compiled else _MOST_OTHERS
        lines = [*map(_commit, commits[:most])]
        lines += [printable(f"{file.change:8} {file.path}") for file in files[:most]]
        yield from _section(title if found.built else "", lines, len(commits) + len(files))
    dropped = [*map(_commit, found.dropped[:_MOST_OTHERS])]
    yield from _section("Dropped: base has these, and head does not", dropped, len(found.dropped))
    if not found.built and (found.commits or found.files):
        yield "\nAfter a `build`, changes to the files that your kernels compile are listed first."


def _commit(commit: LoggedCommit) -> str:
    source = commit.link if commit.pull_request and commit.link else commit.pull_request
    line = f"{commit.commit[:12]}  {commit.date}  {one_line(commit.title, 200)}  {source or ''}"
    files = f"\n{' ' * 28}{printable(some_of(commit.compiled))}" if commit.compiled else ""
    return line.rstrip() + files


def _section(title: str, lines: list[str], total: int) -> Iterator[str]:
    if lines:
        yield f"\n{title}" if title else ""
        yield from (f"  {line}" for line in lines)
    if total > len(lines):
        yield f"  and {total - len(lines):,} more. --json lists all of them"
