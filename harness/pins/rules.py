"""The rules that ask a pin's upstream: one function or method for each rule."""

import functools
from collections.abc import Callable, Iterator

from harness.codes import Code
from harness.config.pins import CompilerPin, GitPin, Policy, ReleasePin, is_listed, ranges_of, short
from harness.errors import InputError
from harness.pins.bounds import bump_targets
from harness.pins.change import Change, EarlierValue, PinRule, RuleResult, same_upstream
from harness.pins.copies import is_in_step
from harness.pins.following import Following
from harness.pins.notices import same_licence
from harness.pins.titles import PullRequest, title_of
from harness.pins.twins import find_twins
from harness.pins.upstreams import Upstreams
from harness.system.text import count, one_line, some_of
from harness.upstream.refs import BRANCHES, Resolved, Sightings
from harness.upstream.releases import version_of

_CLOCK_SKEW = 3600  # Seconds.


def rules_for(
    change: Change, policy: Policy, upstreams: Upstreams
) -> Iterator[tuple[PinRule, Callable[[], RuleResult]]]:
    """Yields the rules that apply to the change, in the order in which they must run."""
    head, base = change.head, change.base
    if isinstance(head, GitPin):
        rules: _GitRules | _ReleaseRules = _GitRules(change, head, policy, upstreams)
    else:
        rules = _ReleaseRules(change, head, upstreams)
    if is_listed(head):
        yield "revision", rules.revision
        yield "published", rules.published
    if base and change.moves:
        # A changed git URL was waived to get here. A fork has the same commits, so compare them.
        if same_upstream(base, head) or type(base) is type(head) is GitPin:
            yield "direction", rules.direction
        if not any(isinstance(pin, CompilerPin) for pin in (base, head)):
            yield "licence", functools.partial(same_licence, base, head, policy, upstreams)
    if change.copies:
        yield "copies", functools.partial(_copies_in_step, change, upstreams)


class _GitRules:
    def __init__(self, change: Change, pin: GitPin, policy: Policy, upstreams: Upstreams) -> None:
        self._change, self._pin, self._policy, self._upstreams = change, pin, policy, upstreams
        self._seen = Sightings(upstreams.cache, pin.url)

    @functools.cached_property
    def _following(self) -> Following:
        return Following(self._upstreams.history(self._pin), self._policy, self._pin.name)

    @functools.cached_property
    def _head(self) -> Resolved:
        return self._upstreams.resolve(self._pin)

    def revision(self) -> RuleResult:
        """Checks that the pin names a fixed commit: not a branch, and not a tag that has moved."""
        head = self._head
        if head.kind == "branch" and not self._pin.is_from_flag:
            message = f"{head.ref} is a branch, and moves by itself. Pin its commit, {head.commit}"
            return RuleResult(Code.FLOATING, message)
        if head.kind == "tag":
            self._seen.record(head)
            if evidence := self._how_the_tag_moved(head):
                advice = "Review that commit, and pin it by its hash"
                message = f"the tag {head.ref} was moved to {short(head.commit)}: {evidence}"
                return RuleResult(Code.MOVED_TAG, f"{message}. {advice}")
        fixed = RuleResult(Code.FIXED, f"{head.ref} is {head.commit}")
        return _stale_checksum(self._change) or fixed

    def published(self) -> RuleResult:
        following, commit = self._following, self._head.commit
        if release := following.release_at(commit):
            self._seen.record_release(commit, release.tag)
            return RuleResult(Code.RELEASED, f"the release {release.tag}")
        if following.is_published(commit):
            return RuleResult(Code.MERGED, f"on {following.branch.ref}")
        if tag := self._seen.release_at(commit):
            now = following.history.resolve(tag)
            fate = f"was moved to {short(now.commit)}" if now else "was deleted"
            if not now or now.commit != commit:
                message = f"{short(commit)} was the release {tag}, whose tag {fate}"
                return RuleResult(Code.MOVED_TAG, message)
        return self._unpublished(commit)

    def direction(self) -> RuleResult:
        base, history = self._change.base, self._following.history
        assert base
        if not (old := history.resolve(base.revision)):
            gone = f"base's {short(base.revision)} is gone upstream"
            return RuleResult(Code.NO_BASE, f"{gone}, so a downgrade would not show")
        if old.kind == "branch" and not base.is_from_flag:
            return RuleResult(Code.FORWARD, f"base floated on {old.ref}")
        if how := self._following.goes_back(old.commit, self._head.commit):
            return _going_back(self._change, how, self._is_head)
        ahead = count(history.count(self._head.commit, old.commit), "new commit")
        return RuleResult(Code.FORWARD, f"{ahead} since {short(base.revision)}")

    def _is_head(self, earlier: EarlierValue) -> bool:
        pin, commit = earlier.pin, self._head.commit
        if pin.upstream != self._pin.upstream:
            return False
        if len(pin.revision) == len(commit):
            return pin.revision == commit
        found = self._following.history.resolve(pin.revision)
        return bool(found and found.commit == commit and found.kind != "branch")

    def _how_the_tag_moved(self, tag: Resolved) -> str | None:
        """Looks for three kinds of evidence, since git keeps no record of where a tag was."""
        if first := self._seen.moved_from(tag):
            return f"this cache saw it at {short(first)}"
        base, pin = self._change.base, self._pin
        if isinstance(base, GitPin) and base.checksum and pin.checksum:
            same_download = base.archive_url == pin.archive_url
            same_algorithm = len(base.checksum) == len(pin.checksum)
            if same_download and same_algorithm and base.checksum != pin.checksum:
                return "the archive's checksum differs from base's"
        made = self._following.history.commit(tag.commit).time
        for earlier in self._change.pin_history(whole=False):
            if (earlier.pin.upstream, earlier.pin.revision) != (pin.upstream, tag.ref):
                break
            if earlier.time + _CLOCK_SKEW < made:
                return f"that commit was made after {earlier.commit[:12]} had pinned the tag"
        return None

    def _unpublished(self, commit: str) -> RuleResult:
        """Explains a commit that is neither on the tracked branch nor a release."""
        history, branch = self._following.history, self._following.branch
        stray, number = history.commit(commit), history.pull_request_with(commit)
        places = [f"pull request #{number}"] if number else []
        places += [_describe(ref) for ref in history.refs_containing(commit)]
        twin = next(find_twins(history, stray, branch.commit, number), None)
        # After a force-push, other branches still hold old commits that had been merged.
        landed = title_of(stray.message).pull_request
        is_landed = landed and landed != PullRequest(number or 0)
        rewritten = twin and is_landed and landed == title_of(twin.commit.message).pull_request

        if twin:
            title = one_line(title_of(twin.commit.message).text, 80)
            found = f'{twin.commit.hash} on {branch.ref} ("{title}")'
            found += f", which has the same {twin.shared}"
            advice = f"Run `pins bump {self._pin.name} --to {twin.commit.hash[:12]}`"
        if places and not rewritten:
            message = f"{short(commit)} is not on {branch.ref}, only on {some_of(places, 2)}"
            end = (
                f"It was merged as {found}. {advice}" if twin else "No merged copy of it was found"
            )
            return RuleResult(Code.UNMERGED, f"{message}. {end}")
        message = f"{short(commit)} is no longer on {branch.ref}, which was force-pushed"
        if not rewritten:
            causes = "as after a force-push or a deleted branch"
            message = f"{short(commit)} is on no branch, tag or pull request, {causes}"
        end = f"Its twin is {found}. {advice}" if twin else f"No twin was found on {branch.ref}"
        return RuleResult(Code.ORPHANED, f"{message}. {end}")


def _describe(ref: str) -> str:
    kind = "branch" if ref.startswith(BRANCHES) else "tag"
    return f"the {kind} {ref.split('/', 2)[2]}"


class _ReleaseRules:
    def __init__(self, change: Change, pin: ReleasePin, upstreams: Upstreams) -> None:
        self._change, self._pin, self._upstreams = change, pin, upstreams
        self._release = f"{pin.project} {pin.version}"

    def revision(self) -> RuleResult:
        pin, releases = self._pin, self._upstreams.releases(self._pin)
        if version_of(pin) not in releases.files:
            message = f"{pin.origin}: the package index has no {self._release}"
            if ranges_of(pin) and not pin.is_from_flag and (later := bump_targets(pin, releases)):
                advice = f"Run `pins bump {pin.name} --to {later[0]}`"
                message += f". A lower bound must be a release, to be installed. {advice}"
            raise InputError(message, Code.BAD_PIN)
        listed = RuleResult(Code.FIXED, f"the package index has {self._release}")
        return _stale_checksum(self._change) or listed

    def published(self) -> RuleResult:
        pin = self._pin
        reason = self._upstreams.releases(pin).why_yanked(version_of(pin), pin.sha256)
        if reason is None:
            return RuleResult(Code.RELEASED, "released, not yanked")
        message = f"{self._release} was yanked"
        return RuleResult(Code.YANKED, f"{message}: {one_line(reason, 200)}" if reason else message)

    def direction(self) -> RuleResult:
        base = self._change.base
        assert isinstance(base, ReleasePin)
        if version_of(self._pin) >= version_of(base):
            return RuleResult(Code.FORWARD, f"{self._pin.version} is not before {base.version}")
        return _going_back(self._change, "an older release", self._is_head)

    def _is_head(self, earlier: EarlierValue) -> bool:
        pin = earlier.pin
        if not isinstance(pin, ReleasePin) or pin.project != self._pin.project:
            return False
        return version_of(pin) == version_of(self._pin)


def _stale_checksum(change: Change) -> RuleResult | None:
    head, base = change.head, change.base
    if base and head.checksum and head.checksum == base.checksum and head.revision != base.revision:
        advice = f"Renew the checksum with `pins bump {head.name} --to {head.revision}`"
        message = f"{head.origin} moved, but still has the checksum of {short(base.revision)}"
        return RuleResult(Code.STALE_CHECKSUM, f"{message}. {advice}")
    return None


def _going_back(change: Change, how: str, is_head: Callable[[EarlierValue], bool]) -> RuleResult:
    """Classifies a move backwards: a trial with a flag, a revert, or else a downgrade."""
    assert change.base
    move = f"{short(change.base.revision)} -> {short(change.head.revision)}"
    if change.head.is_from_flag or change.base.is_from_flag:
        return RuleResult(Code.TRIED, f"{move} would be a downgrade if it were committed")
    if earlier := next(filter(is_head, change.pin_history(whole=True)), None):
        message = f"{move} is a revert, to the value that {earlier.commit[:12]} had"
        return RuleResult(Code.REVERT, message)
    message = f"{move} is a downgrade ({how}), to a value that the pin never had"
    return RuleResult(Code.DOWNGRADE, message)


def _copies_in_step(change: Change, upstreams: Upstreams) -> RuleResult:
    head, base = change.head, change.base
    assert base
    differing = [
        f"{copy.place} has {short(copy.now) if copy.now else 'no fixed value'}"
        for copy in change.copies
        if is_in_step(base, copy.before, upstreams) and not is_in_step(head, copy.now, upstreams)
    ]
    if not differing:
        return RuleResult(Code.IN_STEP, "this change puts no copy of the pin out of step")
    message = f"{head.name} is {short(head.revision)} in {head.origin}, but {some_of(differing)}"
    advice = "They agree on base. Move them together, as `pins bump` does"
    return RuleResult(Code.OUT_OF_STEP, f"{message}. {advice}")
