"""The result of `bisect`, as JSON and as text."""

from typing import Literal

import click
from msgspec import Struct

from harness.codes import Code
from harness.config.pins import short
from harness.results.checks import Check
from harness.system.text import count, one_line, printable, table

Mark = Literal["good", "bad", "skip"]


class Step(Struct, frozen=True):
    """One commit or release of the upstream."""

    revision: str
    title: str = ""  # Only a commit has a title, an author and a link.
    author: str = ""
    link: str | None = None
    merges: str | None = None  # The last commit of the branch that it merges.
    mark: Mark | None = None  # None if it was not tried.
    why: str = ""


class Fault(Struct, frozen=True):
    check: Check
    code: Code
    message: str
    error: str | None = None  # The compiler's error line, if a build failed.


class Bisection(Struct, frozen=True, kw_only=True):
    format: int = 1
    outcome: Literal["found", "narrowed", "unconfirmed"]
    pin: str
    fault: Fault
    last_good: str
    suspects: list[Step]  # From good to bad. The last is bad, and the others could not be tried.
    steps: int  # How many commits or releases follow the good value, up to the bad value.
    candidates: int  # How many of those steps change a file that the kernel compiles.
    builds: int
    tried: list[Step]
    downgrade: bool = False  # The good value is the newer one.


def describe(found: Bisection, noun: str) -> str:
    """`noun` is "commit" or "release"."""
    *doubtful, bad = found.suspects
    searched = f"{count(found.steps, noun)} of {found.pin}"
    if found.candidates < found.steps:
        searched += f" ({found.candidates:,} changed a file that the kernel compiles)"
    facts = [
        ("failure", f"{found.fault.check.label}: {found.fault.message}"),
        ("searched", f"{searched}, with {count(found.builds, 'build')}"),
        ("last good", short(found.last_good)),
    ]
    for step in found.suspects:
        facts += [("first bad" if step is bad else "not tried", _headline(step))]
        facts += [("", one_line(line)) for line in (step.why, step.link) if line]
    if bad.merges and not found.downgrade:
        facts.append(("", f"it merges a branch, whose last commit is {short(bad.merges)}"))

    names = " or ".join(short(step.revision) for step in found.suspects)
    answer = f"the failure ({found.fault.code}) was introduced by {found.pin} {names}"
    if found.downgrade:
        answer = f"the failure ({found.fault.code}) starts with going back to {found.pin} {names}"
    if found.outcome == "unconfirmed":
        answer = f"{short(bad.revision)} failed once, but not again. The failure may be flaky"
    elif doubtful:
        skipped = " and ".join(short(step.revision) for step in doubtful)
        answer += f". The search cannot tell which, because {skipped} could not be tested"
    elif found.downgrade:
        answer += f". {short(found.last_good)} is the {noun} that fixed it"
    elif bad.title:
        answer += f": {one_line(bad.title)}"
    colour = "green" if found.outcome == "found" else "yellow"
    word = click.style(found.outcome.upper(), fg=colour, bold=True)
    return "\n".join([*table(facts), "", f"{word}: {printable(answer)}"])


def _headline(step: Step) -> str:
    author = f" ({step.author})" if step.author else ""
    return one_line(f"{short(step.revision)} {step.title}{author}")
