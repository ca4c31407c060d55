"""The `timing` of a kernel.yaml: an instance's custom timed cases, limits and waivers."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from harness.config.waivers import Waiver, matches_case

Bound = Literal["threshold", "floor", "launch_threshold", "launch_floor"]
Bounds = dict[Bound, Annotated[float, Meta(ge=0)]]  # Thresholds are shares, floors are seconds.


class LimitRule(Struct, frozen=True, kw_only=True):
    case: str
    is_id: bool = False  # `case` is the whole id of a timed case, and not a pattern.
    bounds: Bounds

    def covers(self, case: str) -> bool:
        return matches_case(self.case, self.is_id, case)


Rules = tuple[LimitRule, ...]  # A later rule overrides an earlier rule.


class Timing(Struct, frozen=True, omit_defaults=True):
    cases: tuple[str, ...] = ()  # The ids of the custom cases.
    limits: Rules = ()
    waivers: tuple[Waiver, ...] = ()
    added: tuple[str, ...] = ()  # Cases new in this change. They cannot override inspection.
    earlier_limits: tuple[Rules, ...] = ()  # Base's rules, one set for each matching instance.

    def bounds_of(self, case: str, defaults: Bounds) -> Bounds:
        """Returns head's bounds for a case, capped by the loosest bounds that base gave it."""
        head, *earlier = (
            defaults | {k: v for rule in rules if rule.covers(case) for k, v in rule.bounds.items()}
            for rules in (self.limits, *self.earlier_limits)
        )
        return {
            name: min(value, max((bounds[name] for bounds in earlier), default=value))
            for name, value in head.items()
        }
