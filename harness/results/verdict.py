"""verdict.json, which is also what --json prints."""

from typing import Literal

from msgspec import Struct

from harness.results.checks import Check, Omission

Outcome = Literal["pass", "fail", "incomplete"]

EXIT_CODES: dict[Outcome, int] = {"pass": 0, "fail": 1, "incomplete": 3}


class Reason(Struct, frozen=True):
    code: str
    message: str  # Stands alone: it says where, as well as what.
    blames_change: bool
    finding: str  # The same without the where.
    check: Check | None = None
    count: int = 1  # How many checks it speaks for.
    reproduce: str | None = None
    smallest: str | None = None  # The smallest case that was found to fail in the same way.


class Note(Struct, frozen=True):
    """Something that does not block, and that a reviewer should see."""

    code: str
    message: str
    detail: str = ""


class Verdict(Struct, frozen=True, kw_only=True):
    format: int = 1
    verdict: Outcome
    cases: int = 0
    passed: int = 0
    failed: int = 0
    incomplete: int = 0
    known: int = 0
    skipped: int = 0
    reasons: list[Reason]
    notes: list[Note] = []
    not_checked: list[Omission] = []
    out: str | None = None
