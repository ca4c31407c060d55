"""A waiver lets one kind of failure pass until a date. Pins, kernels and suites all use them."""

import datetime
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Annotated, Literal, get_args
from unicodedata import normalize

import msgspec
from msgspec import Struct, field
from msgspec.structs import asdict

from harness.codes import Code
from harness.config.annotations import Verbatim
from harness.config.values import Date, ReasonText, Ref, Share, is_commit, matching

if TYPE_CHECKING:  # `gate` needs this module, and YAML is slow to import.
    from harness.config.document import Document

_PinCode = Literal[
    "url-changed",
    "floating",
    "moved-tag",
    "stale-checksum",
    "unmerged",
    "orphaned",
    "yanked",
    "downgrade",
    "licence-changed",
    "out-of-step",
]
_InspectionCode = Literal[
    "lost-vectorisation",
    "lost-tensor-cores",
    "serialised-wgmma",
    "unresolved-symbol",
    "more-spills",
    "lower-occupancy",
    "lost-kernel",
    "no-kernels",
    "too-much-shared",
    "wrong-stream",
    "bad-launch",
    "refused",
    "error",
    "crash",
]
_CostCode = Literal["more-memory", "leak", "more-code", "slow-compile"]
_TimingCode = Literal["slower", "slow-launch"]
_SuiteCode = Literal["test-failed", "test-vanished", "test-skipped", "all-skipped"]
CasePattern = Annotated[
    Verbatim, matching(r"[\w.*?!\[\]-]{1,200}", "a case's id, or a pattern", fold_case=True)
]
_KernelPattern = Annotated[Verbatim, matching(r".{1,200}", "a kernel's name, or a pattern")]
_InstructionPattern = Annotated[
    Verbatim, matching(r"[\w.][\w.*]{0,199}", "the name of an instruction, a mode or a HIP call")
]
_TestPattern = Annotated[Verbatim, matching(r".{1,1000}", "a test's id, or a pattern")]


class Waiver(Struct, frozen=True, kw_only=True):
    code: Code
    subject: str  # A pin's revision, or a pattern for what the code is about.
    reason: str
    expires: datetime.date  # The last day on which the waiver holds, in UTC.
    up_to: float = 0.0  # The slowdown that a timing waiver allows.
    is_id: bool = False  # The subject is the whole id of a timed case.

    def covers(self, code: Code, name: str) -> bool:
        """`name` is a revision, a device kernel, a case, an instruction or a test, by the code."""
        if code != self.code:
            return False
        if code in get_args(_PinCode):
            named = self.subject.lower()
            abbreviates = len(named) >= 7 and is_commit(name) and name.startswith(named)
            return named in ("*", name.lower()) or abbreviates
        if code in get_args(_InspectionCode):  # With or without its template arguments.
            return any(fnmatchcase(each, self.subject) for each in (name, name.partition("<")[0]))
        if code == Code.UNMODELLED:
            return fnmatchcase(name.lower(), self.subject.lower())
        if code in (*get_args(_TimingCode), *get_args(_CostCode)):
            return matches_case(self.subject, self.is_id, name)
        # Only * and ? are wildcards, since pytest's ids are full of brackets.
        pattern = normalize("NFC", self.subject).replace("[", "[[]")
        return fnmatchcase(normalize("NFC", name), pattern)

    def has_expired(self, today: datetime.date) -> bool:
        return self.expires < today

    @property
    def size(self) -> str:
        return f"{self.up_to * 100:g}%"

    @property
    def citation(self) -> str:
        size = f" up to {self.size}" if self.up_to else ""
        return f"Waived{size} until {self.expires}: {self.reason}"


def best_waiver(
    waivers: Iterable[Waiver], code: Code, name: str, today: datetime.date
) -> Waiver | None:
    """Returns the most generous waiver that applies, preferring a waiver that has not expired."""
    fitting = (waiver for waiver in waivers if waiver.covers(code, name))
    return max(fitting, key=lambda w: (not w.has_expired(today), w.up_to, w.expires), default=None)


def matches_case(pattern: str, is_id: bool, case: str) -> bool:
    """Unless the pattern is a whole id, it also matches any id that has all the pattern's words."""
    has_words = set(pattern.split("-")) <= set(case.split("-"))
    return fnmatchcase(case, pattern) or (has_words and not is_id)


class _WaiverKeys(Struct, kw_only=True):
    reason: ReasonText
    expires: Date


class _PinWaiverKeys(_WaiverKeys):
    code: _PinCode
    subject: Ref = field(default="*", name="revision")


class _InspectionWaiverKeys(_WaiverKeys):
    code: _InspectionCode
    subject: _KernelPattern = field(default="*", name="kernel")


class _TimingWaiverKeys(_WaiverKeys):
    up_to: Share
    code: _TimingCode = "slower"
    subject: CasePattern = field(default="*", name="case")


class _CostWaiverKeys(_WaiverKeys):
    code: _CostCode
    subject: CasePattern = field(default="*", name="case")


class _SuiteWaiverKeys(_WaiverKeys):
    subject: _TestPattern = field(name="test")
    code: _SuiteCode = "test-failed"


class _EmulationWaiverKeys(_WaiverKeys):
    subject: _InstructionPattern = field(name="instruction")
    code: Literal["unmodelled"] = "unmodelled"


def _as_waiver(keys: _WaiverKeys) -> Waiver:
    return msgspec.convert(asdict(keys), Waiver)


def _as_cost_waiver(keys: _CostWaiverKeys) -> Waiver:
    if keys.subject != "*" and keys.code in ("more-code", "slow-compile"):
        raise ValueError(f"a waiver of {keys.code} is for the whole library. Remove its `case`")
    return _as_waiver(keys)


if TYPE_CHECKING:  # Each is written with its own keys, and read as a Waiver.
    PinWaiver = Waiver
    InspectionWaiver = Waiver
    TimingWaiver = Waiver
    CostWaiver = Waiver
    SuiteWaiver = Waiver
    EmulationWaiver = Waiver
else:
    PinWaiver = Annotated[_PinWaiverKeys, _as_waiver]
    InspectionWaiver = Annotated[_InspectionWaiverKeys, _as_waiver]
    TimingWaiver = Annotated[_TimingWaiverKeys, _as_waiver]
    CostWaiver = Annotated[_CostWaiverKeys, _as_cost_waiver]
    SuiteWaiver = Annotated[_SuiteWaiverKeys, _as_waiver]
    EmulationWaiver = Annotated[_EmulationWaiverKeys, _as_waiver]


class WaiverFile(Struct):
    """The file of `gate --waivers`."""

    waivers: tuple[SuiteWaiver, ...] = ()


def read_waivers(document: "Document") -> tuple[Waiver, ...]:
    return document.read(WaiverFile).waivers
