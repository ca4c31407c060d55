"""The `timing` of a kernel.yaml: an instance's own cases, its limits and its waivers."""

import datetime
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Annotated, Literal, get_args

from msgspec import Meta, Struct
from msgspec.structs import asdict
from yaml.nodes import Node

from harness.config.document import Keys, Verbatim
from harness.config.values import Date, Duration, Reason, Share, matching

Slowdown = Literal["slower", "slow-launch"]
Bound = Literal["threshold", "floor", "launch_threshold", "launch_floor"]
Bounds = dict[Bound, Annotated[float, Meta(ge=0)]]  # Shares, and seconds.

_Pattern = Annotated[
    Verbatim, matching(r"[\w.*?!\[\]-]{1,200}", "a case's id, or a pattern", fold_case=True)
]


class Rule(Struct, frozen=True):
    case: str
    bounds: Bounds


class Waiver(Struct, frozen=True):
    case: str
    code: Slowdown
    up_to: float
    expires: datetime.date  # The last day on which it holds, in UTC.
    reason: str

    @property
    def size(self) -> str:
        return f"{self.up_to * 100:g}%"


class Timing(Struct, frozen=True, omit_defaults=True):
    cases: tuple[str, ...] = ()  # The ids of the user's own.
    limits: tuple[Rule, ...] = ()  # A later one overrides an earlier one.
    waivers: tuple[Waiver, ...] = ()

    def bounds_of(self, case: str, defaults: Bounds) -> Bounds:
        rules = (rule for rule in self.limits if covers(rule.case, case))
        return defaults | {name: value for rule in rules for name, value in rule.bounds.items()}

    def waivers_of(self, case: str) -> list[Waiver]:
        return [waiver for waiver in self.waivers if covers(waiver.case, case)]


def covers(pattern: str, case: str) -> bool:
    """As a shell pattern, or as some of the id's words."""
    return fnmatchcase(case, pattern) or set(pattern.split("-")) <= set(case.split("-"))


class _BoundKeys(Struct, kw_only=True):
    threshold: Share | None = None
    floor: Duration | None = None
    launch_threshold: Share | None = None
    launch_floor: Duration | None = None

    def bounds(self) -> Bounds:
        values = {name: getattr(self, name) for name in get_args(Bound)}
        return {name: value for name, value in values.items() if value is not None}


class _RuleKeys(_BoundKeys, kw_only=True):
    case: _Pattern


class _WaiverKeys(Struct):
    up_to: Share
    expires: Date
    reason: Reason
    case: _Pattern = "*"
    code: Slowdown = "slower"


class TimingKeys(_BoundKeys, kw_only=True):
    cases: tuple[Node, ...] = ()
    limits: tuple[_RuleKeys, ...] = ()
    waivers: tuple[_WaiverKeys, ...] = ()

    def patterns(self) -> Iterator[tuple[Keys, str]]:
        yield from ((("limits", i, "case"), rule.case) for i, rule in enumerate(self.limits))
        yield from ((("waivers", i, "case"), each.case) for i, each in enumerate(self.waivers))


def merge(shared: TimingKeys, own: TimingKeys, cases: tuple[str, ...]) -> Timing:
    """What names a case overrides what does not, and then an instance overrides its kernel."""
    rules = [Rule("*", shared.bounds() | own.bounds())]
    rules += (Rule(rule.case, rule.bounds()) for rule in shared.limits + own.limits)
    waivers = tuple(Waiver(**asdict(keys)) for keys in shared.waivers + own.waivers)
    return Timing(cases, tuple(rule for rule in rules if rule.bounds), waivers)
