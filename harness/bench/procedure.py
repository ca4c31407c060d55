"""Decides which case is sampled when, and for how long. `Bench` does the measuring."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Generic, NamedTuple, Protocol, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from harness.bench.decision import (
    LOOKS,
    CaseLimits,
    Limit,
    compare,
    compare_means,
    could_hide_much,
    hints_at_slow_launches,
    means_bear_out,
)
from harness.results.figures import Comparison, Setup, TimingReason

FALSE_ALARM_RISK = 0.001  # The chance that a run calls any case `slower` that is within its limit.
MISS_RISK = 0.01  # The chance that a case beyond its limit is called `same`.

# Numbers of setups. The unused part of a case's allowance goes to a reserve for doubtful cases.
_ALLOWANCE, _FIRST_RESERVE, _TO_CONFIRM = 15, 70, 45
# Three standard deviations of the bias in launch time that the forks of one process share.
_BIAS_OF_FORKS = 0.12

Key = TypeVar("Key")
AnyKey = TypeVar("AnyKey", contravariant=True)
Enough = Callable[[Sequence[Setup]], bool]


class Bench(Protocol[AnyKey]):
    @property
    def has_forks(self) -> bool:
        """Whether each side's workers are forks of one process."""

    def restart(self) -> None:
        """Starts new workers, which are not forks. The two sides start in the opposite order."""

    def sample(self, case: AnyKey, enough: Enough) -> list[Setup] | None:
        """Returns None if the case could not be timed. The bench then reports the case itself."""


class Evidence(Struct, frozen=True):
    time: Comparison
    launch: Comparison | None
    setups: Sequence[Setup]  # Includes the disturbed setups.
    has_hint: bool = False  # Some of head's launches may be slow. More samples could tell.

    @property
    def comparisons(self) -> list[Comparison]:
        return [self.time, self.launch] if self.launch else [self.time]

    @property
    def is_suspect(self) -> bool:
        return any(each.is_suspect for each in self.comparisons)

    @property
    def is_open(self) -> bool:
        is_undecided = self.has_hint or any(each.is_open for each in self.comparisons)
        return is_undecided and not self.is_suspect

    @property
    def blocks(self) -> bool:
        """Whether the case would block the merge as incomplete."""
        return any(each.reason in ("noisy", "disturbed") for each in self.comparisons)


class Conclusion(NamedTuple):
    evidence: Evidence
    first_look: Evidence | None = None  # The earlier measurement that looked slower.


class Procedure(Generic[Key]):
    """`risk` is the share of FALSE_ALARM_RISK that these cases may use."""

    def __init__(self, cases: Mapping[Key, CaseLimits], bench: Bench[Key], risk: float) -> None:
        self._cases, self._bench, self._risk = cases, bench, risk
        self._reserve = _FIRST_RESERVE

    def __iter__(self) -> Iterator[tuple[Key, Conclusion]]:
        doubtful, suspects = dict[Key, Evidence](), dict[Key, Evidence]()
        for case, evidence in self._survey():
            if evidence.is_suspect:
                suspects[case] = evidence
            elif evidence.is_open or evidence.blocks:
                doubtful[case] = evidence
            else:
                yield case, Conclusion(evidence)
        for case, evidence in self._revisit(doubtful):
            if evidence.is_suspect:
                suspects[case] = evidence
            else:
                yield case, Conclusion(evidence)
        yield from self._confirm(suspects)

    def _survey(self) -> Iterator[tuple[Key, Evidence]]:
        for case in self._cases:
            if evidence := self._measure(case, [], _ALLOWANCE, MISS_RISK):
                self._reserve += max(0, _ALLOWANCE - len(evidence.setups))
                yield case, evidence

    def _revisit(self, doubtful: Mapping[Key, Evidence]) -> Iterator[tuple[Key, Evidence]]:
        """Samples the doubtful cases further. Cases that would block get the reserve first."""
        blocking = [case for case, evidence in doubtful.items() if evidence.blocks]
        others = [case for case in doubtful if case not in blocking]
        for group in (blocking, others):
            for done, case in enumerate(group):
                before = doubtful[case]
                earlier = () if before.time.reason == "disturbed" else before.setups
                most = len(_calm(earlier)) + _ALLOWANCE + self._reserve // (len(group) - done)
                if evidence := self._measure(case, earlier, most, MISS_RISK):
                    taken = len(evidence.setups) - len(earlier)
                    self._reserve = max(0, self._reserve + _ALLOWANCE - taken)
                    yield case, evidence

    def _confirm(self, suspects: Mapping[Key, Evidence]) -> Iterator[tuple[Key, Conclusion]]:
        """Times the suspects again. The samples are new, so only the suspects share the risk."""
        if suspects:
            self._bench.restart()
        tests = sum(len(each.comparisons) + 1 for each in suspects.values())  # With the means.
        risk = self._risk / max(1, tests)
        for case, first in suspects.items():
            if not (second := self._measure(case, [], _TO_CONFIRM, risk)):
                continue
            if not second.is_suspect and second.time.reason != "disturbed":
                second = _unconfirmed(first, second.setups, self._cases[case])
            yield case, Conclusion(second, first)

    def _measure(
        self, case: Key, earlier: Sequence[Setup], most: int, risk: float
    ) -> Evidence | None:
        limits, last_look = self._cases[case], max(look for look in LOOKS if look <= most)

        def enough(taken: Sequence[Setup]) -> bool:
            setups = [*earlier, *taken]
            if taken[-1].disturbance:
                return _is_disturbed(taken)
            return len(_calm(setups)) >= last_look or _is_decided(setups, limits, risk)

        if not (taken := self._bench.sample(case, enough)):
            return None
        evidence = _weigh([*earlier, *taken], limits, risk)
        if _needs_independent_workers(evidence) and self._bench.has_forks:
            self._bench.restart()
            return self._measure(case, [], most, risk)
        if not _is_disturbed(taken):
            return evidence
        launch = evidence.launch and _doubted(evidence.launch, "disturbed")
        return replace(evidence, time=_doubted(evidence.time, "disturbed"), launch=launch)


def _needs_independent_workers(evidence: Evidence) -> bool:
    """Whether a bias of forks could hide a slow launch. A suspect gets new workers anyway."""
    if evidence.is_suspect or not evidence.launch:
        return False
    return evidence.launch.change + _BIAS_OF_FORKS > evidence.launch.limit


def _calm(setups: Sequence[Setup]) -> list[Setup]:
    return [setup for setup in setups if not setup.disturbance]


def _is_disturbed(setups: Sequence[Setup]) -> bool:
    """A few disturbed setups can be replaced. If there are more, the rest may be affected too."""
    kept = len(_calm(setups))
    return len(setups) - kept > 2 + kept // 5


def _is_decided(setups: Sequence[Setup], limits: CaseLimits, risk: float) -> bool:
    kept = _calm(setups)
    if len(kept) not in LOOKS or sum(len(each.head) for each in kept) < limits.fewest_launches:
        return False
    evidence = _weigh(setups, limits, risk)
    # The first look is too early to prove rare slow launches, or a small speed-up.
    if len(kept) == LOOKS[0] and not evidence.is_suspect:
        return not evidence.is_open and means_bear_out(kept, evidence.time)
    return not evidence.is_open


def _weigh(setups: Sequence[Setup], limits: CaseLimits, risk: float) -> Evidence:
    kept = _calm(setups)
    if len(kept) < 2:  # The case is disturbed, so its figures are reported but decide nothing.
        kept = list(setups)
    launches = [setup.launch for setup in kept if setup.launch]
    launch = compare(launches, limits.launch, risk) if launches else None
    time = compare(kept, limits.time, risk)
    if time.is_suspect or not hints_at_slow_launches(kept, limits.time):
        return Evidence(time, launch, setups)
    means = compare_means(kept, limits.time, risk)
    if means and (means.is_suspect or not time.is_open):
        return Evidence(means, launch, setups)
    return Evidence(time, launch, setups, has_hint=True)


def _unconfirmed(first: Evidence, setups: Sequence[Setup], limits: CaseLimits) -> Evidence:
    """A case that was once measured as slower is called inconclusive, and never `same`."""

    def review(before: Comparison, now: Comparison, limit: Limit) -> Comparison:
        if now.reason == "within-waiver" or not (before.is_suspect or now.is_suspect):
            return now
        is_noisy = could_hide_much(now.high, now.limit, limit)
        return _doubted(now, "noisy" if is_noisy else "unconfirmed")

    second = _weigh(setups, limits, MISS_RISK)
    launch = first.launch and second.launch and review(first.launch, second.launch, limits.launch)
    return replace(second, time=review(first.time, second.time, limits.time), launch=launch)


def _doubted(comparison: Comparison, reason: TimingReason) -> Comparison:
    return replace(comparison, finding="inconclusive", reason=reason)
