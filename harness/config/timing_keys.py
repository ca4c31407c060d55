"""Reads the `timing` of a kernel.yaml."""

from collections.abc import Iterator
from typing import get_args

from msgspec import Struct
from msgspec.structs import replace
from yaml.nodes import Node

from harness.config.annotations import KeyPath
from harness.config.timing import Bound, Bounds, LimitRule, Timing
from harness.config.values import Duration, Share
from harness.config.waivers import CasePattern, TimingWaiver


class _BoundKeys(Struct, kw_only=True):
    threshold: Share | None = None
    floor: Duration | None = None
    launch_threshold: Share | None = None
    launch_floor: Duration | None = None

    def bounds(self) -> Bounds:
        values = {name: getattr(self, name) for name in get_args(Bound)}
        return {name: value for name, value in values.items() if value is not None}


class _RuleKeys(_BoundKeys, kw_only=True):
    case: CasePattern


class TimingKeys(_BoundKeys, kw_only=True):
    cases: tuple[Node, ...] = ()
    limits: tuple[_RuleKeys, ...] = ()
    waivers: tuple[TimingWaiver, ...] = ()

    def patterns(self) -> Iterator[tuple[KeyPath, str]]:
        yield from ((("limits", i, "case"), rule.case) for i, rule in enumerate(self.limits))
        yield from ((("waivers", i, "case"), each.subject) for i, each in enumerate(self.waivers))


def merge(kernel: TimingKeys, instance: TimingKeys, custom: list[str], timed: list[str]) -> Timing:
    """A limit that names a case beats a general limit. After that, an instance beats its kernel."""
    rules = [LimitRule(case="*", bounds=kernel.bounds() | instance.bounds())]
    for keys in kernel.limits + instance.limits:
        rules.append(LimitRule(case=keys.case, is_id=keys.case in timed, bounds=keys.bounds()))
    limits = tuple(rule for rule in rules if rule.bounds)
    waivers = tuple(replace(w, is_id=w.subject in timed) for w in kernel.waivers + instance.waivers)
    return Timing(tuple(dict.fromkeys(custom)), limits, waivers)
