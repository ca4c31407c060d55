"""Verifies one pin: checks its URL, runs the other rules, and applies waivers to the results."""

import datetime
from collections.abc import Iterator

from msgspec.structs import replace

from harness.codes import Code, Status
from harness.config import values
from harness.config.pins import CompilerPin, GitPin, Pin, Policy
from harness.config.waivers import best_waiver
from harness.errors import HarnessError, InputError
from harness.pins.change import Change, PinRule, RuleResult, same_upstream
from harness.pins.upstreams import Upstreams
from harness.results.checks import Check, Result
from harness.results.figures import WaiverUsed
from harness.system.secrets import without_credentials
from harness.system.urls import canonical

_DECIDED_BY_TRACK = Code.UNMERGED, Code.ORPHANED, Code.DOWNGRADE
_NEEDS_A_MAINTAINER = "will count once a maintainer gives --accept-policy"


def verify(
    change: Change, policy: Policy, draft: bool, upstreams: Upstreams | None
) -> Iterator[Result]:
    """`policy` is the policy in force. With no `upstreams`, only the URL is checked."""
    today = values.today()

    def result(rule: PinRule, found: RuleResult) -> Result:
        check = Check("verify", pin=change.head.name, rule=rule)
        status = found.status or found.code.effect.status
        plain = Result(check, status, found.code, without_credentials(found.message), found.detail)
        return _apply_waivers(plain, change.head, policy, draft, today)

    url = result("url", _same_url(change))
    yield url
    if url.status == "failed" or not upstreams:
        return  # Never contact a server that a pull request chose.
    from harness.pins.rules import rules_for  # Slow to import, and most runs move no pin.

    for rule, apply in rules_for(change, policy, upstreams):
        try:
            yield result(rule, apply())
        except HarnessError as error:
            if isinstance(error, InputError) and rule == "revision":
                yield result(rule, RuleResult(Code.NO_SUCH_REVISION, error.message))
                return  # The other rules have no revision to look at.
            status: Status = "skipped" if error.code == Code.OFFLINE else "incomplete"
            yield result(rule, RuleResult(error.code, error.message, status=status))


def _same_url(change: Change) -> RuleResult:
    head, base = change.head, change.base
    new = _addresses(head)
    url = next(iter(new.values()))
    if base:
        old = _addresses(base)
        old_url = next(iter(old.values()))
        if not same_upstream(base, head):
            return RuleResult(Code.URL_CHANGED, f"the upstream changed from {old_url} to {url}")
        if added := [shown for address, shown in new.items() if address not in old]:
            message = f"{head.origin} now fetches from {added[0]}, and not only from {old_url}"
            return RuleResult(Code.URL_CHANGED, message)
    elif change.is_new:
        return RuleResult(Code.NEW_PIN, f"a new pin, of {' and '.join(new.values())}")
    else:
        unseen = "so a changed URL, a downgrade or a new licence would not show. Give --base"
        return RuleResult(Code.NO_BASE, f"there is no base to compare with, {unseen}")
    held = head.held_urls if isinstance(head, GitPin) else ()
    if held and canonical(held[0]) != head.upstream:
        message = f"the pin is verified against {url}, but the repository fetches from {held[0]}"
        return RuleResult(Code.ANOTHER_URL, message)
    return RuleResult(Code.SAME_URL, url)


def _addresses(pin: Pin) -> dict[str, str]:
    """Maps each canonical source of the pin to its text for messages. The upstream is first."""
    if isinstance(pin, CompilerPin):
        return {pin.compiler: f"the compiler {pin.compiler}"}
    if not isinstance(pin, GitPin):
        return {pin.project: f"the package {pin.project}"}
    return {canonical(url): url for url in (pin.url, *pin.held_urls)} | {pin.upstream: pin.url}


def _apply_waivers(
    result: Result, pin: Pin, in_force: Policy, draft: bool, today: datetime.date
) -> Result:
    """`pin.policy` is what the change proposes, and may be looser than the policy `in_force`."""
    if result.status != "failed":
        return result
    waiver = best_waiver(in_force.waivers, result.code, pin.revision, today)
    if waiver and not waiver.has_expired(today):
        message = f"{result.message}. {waiver.citation}"
        waived = Result.of(result.check, Code.WAIVED, message, result.detail)
        return waived.with_figures(waived_by=WaiverUsed(waiver.expires, waiver.reason))
    if draft and result.code == Code.UNMERGED:
        message = f"{result.message}. A draft pull request may have this pin, but cannot merge"
        return Result.of(result.check, Code.DRAFT, message, result.detail)
    advice = _advice(result.code, pin, in_force, today)
    return replace(result, message=f"{result.message}. {advice}") if advice else result


def _advice(code: Code, pin: Pin, in_force: Policy, today: datetime.date) -> str | None:
    if proposed := best_waiver(pin.policy.waivers, code, pin.revision, today):
        if proposed.has_expired(today):
            return f"Its waiver expired on {proposed.expires}"
        return f"The waiver that this change adds {_NEEDS_A_MAINTAINER}"
    retracked = (pin.policy.track, pin.policy.tags) != (in_force.track, in_force.tags)
    if retracked and code in _DECIDED_BY_TRACK:
        return f"This change's `track` and `tags` {_NEEDS_A_MAINTAINER}"
    if code == Code.LICENCE_CHANGED and pin.policy.licence != in_force.licence:
        return f"This change's `licence: show` {_NEEDS_A_MAINTAINER}"
    if code == Code.URL_CHANGED:
        return "If the new URL is intended, add a waiver to the pin's file"
    return None
