"""What the rules look at, and what they answer."""

from collections.abc import Iterator
from typing import Literal, NamedTuple, Protocol

from harness.config.pin_policy import Block, Policy
from harness.config.pins import Pin, short, value_of
from harness.results.checks import Status

Rule = Literal["url", "revision", "published", "direction", "licence"]


class Earlier(NamedTuple):
    """A value that the pin had on the project's default branch."""

    pin: Pin
    commit: str
    time: int


class Past(Protocol):
    def __call__(self, *, whole: bool) -> Iterator[Earlier]:
        """Newest first. Unless it must be `whole`, it ends where a shallow clone does."""


class Change(NamedTuple):
    head: Pin
    base: Pin | None
    past: Past

    @property
    def moves(self) -> bool:
        return not self.base or value_of(self.base) != value_of(self.head)


class Finding(NamedTuple):
    status: Status
    code: str
    message: str
    detail: str = ""


def same_upstream(one: Pin, other: Pin) -> bool:
    return type(one) is type(other) and one.upstream == other.upstream


def block(code: Block, message: str, detail: str = "") -> Finding:
    return Finding("failed", code, message, detail)


def going_back(change: Change, how: str, held_before: Iterator[Earlier]) -> Finding:
    """A downgrade, unless it was asked for. `held_before` has the times that head's value was."""
    assert change.base
    move = f"{short(change.base.revision)} -> {short(change.head.revision)}"
    if change.head.is_from_flag or change.base.is_from_flag:
        return Finding("passed", "tried", f"{move} would be a downgrade if it were committed")
    if earlier := next(held_before, None):
        message = f"{move} is a revert, to the value that {earlier.commit[:12]} had"
        return Finding("passed", "revert", message)
    return block("downgrade", f"{move} is a downgrade ({how}), to a value that it never had")


def governing(change: Change, accepted: bool) -> Policy:
    """A change may tighten its own policy. Loosening it takes a maintainer's word."""
    new = change.head.policy
    if accepted or not change.base:
        return new
    old = change.base.policy
    return Policy(
        track=old.track,
        follow=new.follow,
        tags=old.tags,
        licence="block" if "block" in (old.licence, new.licence) else "show",
        waivers=tuple(waiver for waiver in new.waivers if waiver in old.waivers),
    )
