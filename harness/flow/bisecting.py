"""From a failure, or from a good and a bad value of a pin, to the first value that is bad."""

from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from harness.bisect import faults, search
from harness.bisect.faults import Seen
from harness.build.builder import parallel_jobs
from harness.config.pins import move_pin, short
from harness.config.targets import TARGETS
from harness.errors import UnavailableError
from harness.flow import compiled
from harness.flow.probing import Prober, scope_of
from harness.flow.question import Question
from harness.flow.scope import narrow, units_of
from harness.flow.steps import Steps, steps_between
from harness.flow.verifying import upstreams_for
from harness.results.bisection import Bisection, Fault, Mark, Step
from harness.results.record import Record
from harness.system import gpus, progress
from harness.system.cache import Cache
from harness.system.files import hash_value
from harness.system.text import count

_COMPILE_BYTES = {True: 4 << 30, False: 1 << 30}  # For a GPU, and for the CPU.
_OWN_BUILDS = 2  # Each has many compiles of its own going.


def bisect(question: Question, jobs: int | None, cache: Cache) -> Bisection:
    pin = question.glues[0].pins[question.pin]
    good, bad = move_pin(pin, question.good, "--good"), move_pin(pin, question.bad, "--bad")
    steps = steps_between(good, bad, upstreams_for(cache))
    with cache.scratch() as scratch:
        prober = Prober(question.glues, pin.name, steps.values[0].revision, scratch, cache)
        start = _reproduce(question, steps.values[-1].revision, prober)
        progress.say(f"bisect {start.fault.check.label}: {start.fault.message}")
        return _Hunt(question, steps, start, prober, cache).run(jobs)


class _Start(NamedTuple):
    fault: Fault
    record: Record  # Of the bad value against the good.


def _reproduce(question: Question, bad: str, prober: Prober) -> _Start:
    ends = f"{question.pin} {short(bad)} against {short(question.good)}"
    if fault := question.fault:
        record = prober.survey(bad, scope_of(fault), "build")
        seen = prober.judge(faults.after_build(fault, record.results) or record, fault)
        if seen.mark == "bad":
            return _Start(fault, record)
        why = f"{fault.check.label} does not fail as it did, with {ends}: {seen.why}"
    else:
        record = prober.survey(bad, question.scope, question.last_stage)
        if fault := faults.choose(record.results):
            return _Start(fault, record)
        doubt = "".join(f": {reason.message}" for reason in record.verdict.reasons[:1])
        why = f"nothing fails here with {ends}{doubt}"
    raise UnavailableError("not-reproduced", why)


class _Hunt:
    def __init__(
        self, question: Question, steps: Steps, start: _Start, prober: Prober, cache: Cache
    ) -> None:
        self._pin, self._project = question.pin, question.glues[0]
        self._steps, self._fault, self._prober, self._cache = steps, start.fault, prober, cache
        self._units = narrow(units_of(self._project), scope_of(start.fault))
        ends = {0: Seen("good", ""), len(steps.values) - 1: Seen("bad", start.fault.message)}
        self._subject = "bisect", self._identity(start)
        self._seen = self._recall() | ends
        self._watched = self._compiled()

    def run(self, jobs: int | None) -> Bisection:
        unit = self._units[-1]
        width = jobs or (_OWN_BUILDS if unit.is_own else parallel_jobs(_COMPILE_BYTES[unit.on_gpu]))
        while True:
            while picks := search.picks(self._marks, self._candidates, width):
                self._round(picks)
            good, bad = search.bounds(self._marks)
            doubtful = search.between(self._marks, self._candidates)
            if doubtful or bad == good + 1 or bad - 1 in self._seen:
                break
            # It was taken to be as good as the last that was tried. If not, trust no such guess.
            self._round([bad - 1])
            if self._marks[bad - 1] != "good":
                self._watched = None

        again = self._prober.judge(self._build(bad), self._fault)
        self._say(bad, again, "again ")
        if again.mark != "bad":
            self._cache.note([], *self._subject)
        return Bisection(
            outcome="unconfirmed" if again.mark != "bad" else "narrowed" if doubtful else "found",
            pin=self._pin,
            fault=self._fault,
            last_good=self._steps.values[good].revision,
            suspects=[self._told(step) for step in (*doubtful, bad)],
            steps=len(self._steps.values) - 1,
            candidates=len(self._candidates),
            builds=len(self._prober.builds),
            tried=[self._told(step) for step in sorted(self._seen)],
        )

    @property
    def _marks(self) -> dict[int, Mark]:
        return {step: seen.mark for step, seen in self._seen.items()}

    @property
    def _candidates(self) -> set[int]:
        if self._watched is None or not self._steps.changes:
            return self._steps.touching(None)
        # What does not build cannot say which files it reads.
        broken = (step for step, mark in self._marks.items() if mark == "skip")
        return self._steps.touching(self._watched.union(*(self._steps.changes[s] for s in broken)))

    def _round(self, picks: Sequence[int]) -> None:
        """They are built at once, and then run in turn, halving, so that most need no run."""
        left = len(search.between(self._marks, self._candidates - self._seen.keys()))
        progress.say(f"bisect: trying {len(picks)}, with {count(left, 'candidate')} left")
        with ThreadPoolExecutor(len(picks)) as pool:
            built = dict(zip(picks, pool.map(self._build, picks), strict=True))
        if self._watched is not None:
            self._watched |= self._compiled() or set()
        for step, outcome in built.items():
            if isinstance(outcome, Seen):
                self._enter(step, outcome)
        for _ in picks:
            for step in search.picks(self._marks, picks, 1):
                self._enter(step, self._prober.judge(built[step], self._fault))

    def _build(self, step: int) -> Record | Seen:
        return self._prober.build(self._steps.values[step].revision, self._fault)

    def _compiled(self) -> set[str] | None:
        """None if any file may count, as for a generator, whose reading is not seen."""
        instance = self._project.instance(self._units[-1].kernel, self._units[-1].instance)
        if instance and instance.generate:
            return None
        return compiled.recall(self._cache, self._units, self._project.pins[self._pin]) or None

    def _enter(self, step: int, seen: Seen) -> None:
        self._seen[step] = seen
        self._say(step, seen)
        lasting = (
            (self._steps.values[s].revision, e) for s, e in self._seen.items() if e.is_lasting
        )
        self._cache.note([msgspec.json.encode(dict(lasting)).decode()], *self._subject)

    def _recall(self) -> dict[int, Seen]:
        """What an earlier run of the same search had found."""
        try:
            kept = "".join(self._cache.recall(*self._subject) or ())
            known = msgspec.json.decode(kept, type=dict[str, Seen])
        except msgspec.DecodeError:
            return {}
        found = {
            s: known[v.revision] for s, v in enumerate(self._steps.values) if v.revision in known
        }
        progress.say(f"bisect: resuming, with {count(len(found) - 2, 'value')} tried before")
        return found

    def _identity(self, start: _Start) -> str:
        """All that a mark depends on. The good side's libraries stand for the glue and compiler."""
        libraries = {label: sides.get("base") for label, sides in start.record.libraries.items()}
        others = {n: pin.revision for n, pin in self._project.pins.items() if n != self._pin}
        machine = gpus.describe(TARGETS[self._units[-1].target].gpu())
        ends = self._steps.values[0].revision, self._steps.values[-1].revision
        terms = self._units, self._project.settings, self._op_files()
        ours = {unit.label: libraries.get(unit.label) for unit in self._units}
        return hash_value([self._fault.check, self._fault.code, ends, ours, others, terms, machine])

    def _op_files(self) -> Collection[bytes]:
        kernels = filter(None, (self._project.kernels.get(unit.kernel) for unit in self._units))
        return [(self._project.root / k.op_file).read_bytes() for k in kernels if k.op_file]

    def _say(self, step: int, seen: Seen, prefix: str = "") -> None:
        progress.say(
            f"bisect: {short(self._steps.values[step].revision)} {prefix}{seen.mark}: {seen.why}"
        )

    def _told(self, step: int) -> Step:
        mark, why, _ = self._seen[step]
        return replace(self._steps.values[step], mark=mark, why=why)
