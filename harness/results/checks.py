"""A check is one thing that must be reported on, and a result is that report."""

import datetime
from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from harness.codes import SEVERITY, Code, Status
from harness.config.waivers import Waiver
from harness.results.figures import Figures, Finding, WaiverUsed

Side = Literal["base", "head", "anchor"]  # The anchor is an older state, which is only timed.

Stage = Literal["plan", "verify", "fetch", "build", "inspect", "test", "bench", "suite"]
_KINDS: dict[Status, str] = {"failed": "blocks", "known": "waived", "passed": "warning"}


class Check(Struct, frozen=True):
    stage: Stage
    kernel: str | None = None
    target: str | None = None
    instance: str | None = None
    case: str | None = None  # Set for a test or a timing.
    side: Side | None = None  # Set for a fetch, a build, or a timing against the anchor.
    pin: str | None = None  # Set for a fetch or a rule.
    rule: str | None = None  # The rule that a pin is verified against, or "jit" for a JIT's code.

    @property
    def where(self) -> str:
        words = (self.kernel, self.target, self.instance) if self.kernel else (self.side, self.pin)
        return " ".join(filter(None, words))

    @property
    def label(self) -> str:
        return " ".join(filter(None, (self.where, self.case or self.rule)))

    @property
    def report(self) -> str:
        """The name of the result files that hold this check."""
        if self.is_of_jit:  # The test stage writes it, and so must be the one to replace it.
            return f"test.{self.kernel}.{self.target}.{self.rule}"
        return ".".join(filter(None, (self.stage, self.kernel, self.target)))

    @property
    def is_pin_rule(self) -> bool:
        return bool(self.rule) and not self.is_of_jit

    @property
    def is_of_jit(self) -> bool:
        """Whether it inspects code that was compiled while the cases ran."""
        return self.stage == "inspect" and bool(self.rule)


class Result(Struct, frozen=True, omit_defaults=True):
    check: Check
    status: Status
    code: Code
    message: str = ""  # One line, for people. No decision may depend on its words.
    detail: str = ""
    seconds: float = 0.0
    figures: Figures = Figures()

    @classmethod
    def of(cls, check: Check, code: Code, message: str = "", detail: str = "") -> "Result":
        """A result with the usual status of its code."""
        return cls(check, code.effect.status, code, message, detail)

    @classmethod
    def of_silence(cls, check: Check) -> "Result":
        return cls.of(check, Code.NO_RESULT, "nothing was reported")

    def with_figures(self, **figures: object) -> "Result":
        return replace(self, figures=replace(self.figures, **figures))


def most_severe(results: Iterable[Result]) -> dict[Check, Result]:
    """If a check has several results, a milder result must not hide a failure."""
    worst = dict[Check, Result]()
    for result in results:
        earlier = worst.setdefault(result.check, result)
        if SEVERITY.index(result.status) > SEVERITY.index(earlier.status):
            worst[result.check] = result
    return worst


class Omission(Struct, frozen=True):
    """Something that was not checked, which a reader might assume was."""

    code: Code
    message: str
    command: str | None = None  # A command that checks it, as far as this machine can.


class PlannedWaiver(Struct, frozen=True):
    """A waiver and the checks that it covers, so that the gate can tell whether it was used."""

    subject: str
    stage: Stage
    covers: tuple[str, ...]  # The `where` or `label` of checks.
    expires: datetime.date
    reason: str


def absence_of(side: Side | None) -> Code:
    """The code for a check that has no base, or no anchor, to compare with."""
    return Code.NO_ANCHOR if side == "anchor" else Code.NO_BASE


def under_waiver(finding: Finding, waiver: Waiver, today: datetime.date) -> Finding:
    """Returns the finding as waived, or with a word on why the waiver no longer counts."""
    if waiver.has_expired(today):
        message = f"{finding.message}. Its waiver expired on {waiver.expires}"
        return replace(finding, message=message)
    used = WaiverUsed(waiver.expires, waiver.reason)
    return replace(finding, waiver=waiver.citation, waived_by=used)


def with_findings(result: Result, findings: Sequence[Finding]) -> Result:
    """The most severe finding gives the status and the message. The others become the detail."""
    result = result.with_figures(findings=list(findings))
    if not findings:
        return result
    first, *rest = sorted(findings, key=lambda f: (-SEVERITY.index(f.status), not f.blocks))
    code = {"failed": first.code, "known": Code.WAIVED, "passed": Code.CODE_WARNING}[first.status]
    message = _line(first)
    if code == Code.CODE_WARNING:  # Another compiler may give other code for the same source.
        message += f" (built by {result.figures.compiler})"
    detail = "\n".join(f"{_KINDS[each.status]}, {each.code}: {_line(each)}" for each in rest)
    return replace(result, status=first.status, code=code, message=message, detail=detail)


def _line(finding: Finding) -> str:
    if finding.blocks and finding.timed:
        return f"{finding.message}. This kernel was timed, so the timing decides"
    return f"{finding.message}. {finding.waiver}" if finding.waiver else finding.message
