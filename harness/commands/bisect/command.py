"""Reproduces the failure, searches for the first bad value of the pin, and confirms that value."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
from msgspec.structs import replace

from harness.build import compiled_files
from harness.build.compiled.compiler import parallel_jobs
from harness.change.project_units import units_of
from harness.change.sides import sides_or_head
from harness.codes import Code
from harness.commands.bisect import faults, search
from harness.commands.bisect.answer import Bisection, Fault, Mark, Step, describe
from harness.commands.bisect.faults import ProbeResult
from harness.commands.bisect.prober import Prober
from harness.commands.bisect.request import BisectRequest, Steps, read_request, steps_between
from harness.commands.flags import Flags
from harness.config.pins import GitPin, move_pin, short
from harness.errors import UnavailableError
from harness.pins.upstreams import Upstreams
from harness.pipeline.selection import narrow
from harness.report.console import print_answer
from harness.results.units import Unit
from harness.results.verdict import EXIT_CODES, Record
from harness.system import progress
from harness.system.cache import Cache
from harness.system.files import hash_value
from harness.system.text import count

_GPU_COMPILE_BYTES, _CPU_COMPILE_BYTES = 4 << 30, 1 << 30
_PROJECT_BUILDS_AT_ONCE = 2  # Each project build runs many compiles itself.
_MOST_RUNS_AT_ONCE = 4

_BuiltStep = Record | ProbeResult  # A record to run, or the mark that the build decided.


def run_bisect(
    name: str | None, good: str | None, bad: str | None, results: Path | None, flags: Flags
) -> int:
    cache = Cache.from_environment()
    sides = sides_or_head(flags.project, flags.base, flags.pins, cache)
    request = read_request(sides, name, good, bad, results, flags)
    pin = request.projects[0].pins[request.pin]
    ends = move_pin(pin, request.good, "--good"), move_pin(pin, request.bad, "--bad")
    steps = steps_between(*ends, Upstreams(cache))
    with cache.scratch() as scratch:
        first = steps.values[0].revision
        prober = Prober(request.projects, pin.name, first, scratch, cache, request.scope.emulate)
        fault, record = _reproduce(request, steps, prober)
        prober.require_absent_at_good(fault)
        progress.say(f"bisect {fault.check.label}: {fault.message}")
        found = _Search(request, steps, fault, record, prober).run(flags.jobs)
    noun = "commit" if isinstance(pin, GitPin) else "release"
    print_answer(found, ["", describe(found, noun)], flags.as_json)
    return 0 if found.outcome == "found" else EXIT_CODES["incomplete"]


def _reproduce(request: BisectRequest, steps: Steps, prober: Prober) -> tuple[Fault, Record]:
    """Returns the failure to follow, and the record of a run with the good value as base."""
    good, bad = steps.values[0].revision, steps.values[-1].revision
    ends = f"{request.pin} {short(bad)} against {short(request.good)}"
    if (fault := request.fault) and fault.error:
        # Reproducing a build error costs a build, and the answer is confirmed at the end anyway.
        return fault, prober.survey(good, prober.scope_of(fault), "build")
    if fault and fault.check.stage != "build":
        record = prober.survey(bad, prober.scope_of(fault), "build")
        result = prober.classify(faults.after_build(fault, record.results) or record, fault)
        if result.mark == "bad":
            return fault, record
        why = f"{fault.check.label} does not fail as it did, with {ends}: {result.why}"
    else:
        # Older releases did not store the compiler's error line, so such a build is repeated.
        scope = prober.scope_of(fault) if fault else request.scope
        record = prober.survey(bad, scope, "build" if fault else request.last_stage)
        if fault := faults.choose(record.results):
            return fault, record
        doubt = "".join(f": {reason.message}" for reason in record.verdict.reasons[:1])
        why = f"nothing fails here with {ends}{doubt}"
    raise UnavailableError(Code.NOT_REPRODUCED, why)


def _builds_at_once(unit: Unit) -> int:
    if unit.in_project_build:
        return _PROJECT_BUILDS_AT_ONCE
    has_device_code = unit.hardware.has_device_code
    return parallel_jobs(_GPU_COMPILE_BYTES if has_device_code else _CPU_COMPILE_BYTES)


class _Search:
    def __init__(
        self, request: BisectRequest, steps: Steps, fault: Fault, record: Record, prober: Prober
    ) -> None:
        self._pin, self._project, self._fault = request.pin, request.projects[0], fault
        self._steps, self._prober, self._cache = steps, prober, prober.cache
        self._revisions = [step.revision for step in steps.values]
        self._units = narrow(units_of(self._project), prober.scope_of(fault))
        self._cache_key = "bisect", self._identity(record)
        self._results = self._recall()
        self._results[0] = ProbeResult("good", "")
        self._results[len(steps.values) - 1] = ProbeResult("bad", self._fault.message)
        self._watched = self._compiled_files()  # A step is a candidate if it changes such a file.
        self._fresh = set[int]()  # The steps that this run has tried, and not recalled.

    def run(self, jobs: int | None) -> Bisection:
        unit, stage = self._units[-1], self._fault.check.stage
        width = jobs or _builds_at_once(unit)
        # Timing needs the whole machine, and a suite may need it too.
        lanes = min(width, _MOST_RUNS_AT_ONCE) if stage in ("inspect", "test") else 1
        is_repeatable = stage == "build" and not unit.in_project_build
        looked_twice, again = {0}, dict[int, ProbeResult]()
        while True:
            while picks := search.picks(self._marks, self._candidates, width):
                self._round(picks, lanes)
            good, bad = search.bounds(self._marks)
            doubtful = search.between(self._marks, self._candidates)
            # This step may have passed by luck, or be untried since it changes no compiled file.
            before = min(doubtful, default=bad) - 1
            if is_repeatable and bad in self._fresh:
                looked_twice.add(bad)  # Compiling the same files again would give the same error.
                again[bad] = self._results[bad]
            if not (unsure := [step for step in (before, bad) if step not in looked_twice]):
                break
            progress.say("bisect: confirming")
            again |= self._classify_all(dict(search.build_at_once(unsure, self._build)), lanes)
            looked_twice.update(unsure)
            if bad in unsure:
                self._say(bad, again[bad])
            if before in unsure:
                self._enter(before, again[before])
                if again[before].mark == "bad":  # The new answer has failed only once so far.
                    looked_twice.remove(before)
                if again[before].mark != "good" and before not in self._candidates:
                    self._watched = None

        if not (is_confirmed := again[bad].mark == "bad"):
            self._cache.note([], *self._cache_key)
        return Bisection(
            outcome=("narrowed" if doubtful else "found") if is_confirmed else "unconfirmed",
            pin=self._pin,
            fault=self._fault,
            last_good=self._revisions[good],
            suspects=[self._marked(step) for step in (*doubtful, bad)],
            steps=len(self._revisions) - 1,
            candidates=len(self._candidates),
            builds=len(self._prober.builds),
            tried=[self._marked(step) for step in sorted(self._results)],
            downgrade=self._steps.is_downgrade,
        )

    @property
    def _marks(self) -> dict[int, Mark]:
        return {step: result.mark for step, result in self._results.items()}

    @property
    def _candidates(self) -> set[int]:
        if self._watched is None or not self._steps.changes:
            return self._steps.touching(None)
        # A step that does not build cannot list the files that it reads, so watch all it changes.
        broken = (step for step, mark in self._marks.items() if mark == "skip")
        return self._steps.touching(self._watched.union(*(self._steps.changes[s] for s in broken)))

    def _round(self, picks: Sequence[int], lanes: int) -> None:
        """Builds the picks in parallel, then runs each pick that no earlier run has ruled out."""
        left = search.between(self._marks, self._candidates - self._results.keys())
        names = ", ".join(short(self._revisions[step]) for step in picks)
        progress.say(f"bisect: trying {names}, with {count(len(left), 'candidate')} left")
        built = dict[int, Record]()
        for step, outcome in search.build_at_once(picks, self._build, left):
            if isinstance(outcome, ProbeResult):
                self._enter(step, outcome)  # Saved now, so that an interruption does not lose it.
            else:
                built[step] = outcome
        if self._watched is not None:
            self._watched |= self._compiled_files() or set()
        while chosen := search.picks(self._marks, built, lanes):
            for step, result in self._classify_all({s: built[s] for s in chosen}, lanes).items():
                self._enter(step, result)

    def _build(self, step: int) -> _BuiltStep:
        return self._prober.build(self._revisions[step], self._fault)

    def _classify_all(self, built: Mapping[int, _BuiltStep], lanes: int) -> dict[int, ProbeResult]:
        with ThreadPoolExecutor(lanes) as pool:
            results = pool.map(lambda b: self._prober.classify(b, self._fault), built.values())
            return dict(zip(built, results, strict=True))

    def _compiled_files(self) -> set[str] | None:
        """Returns the pin's files that the kernel compiles, or None if any file may matter."""
        instance = self._project.instance(self._units[-1].kernel, self._units[-1].instance)
        if instance and (instance.generate or instance.aot):  # Python may read any file.
            return None
        pin = self._project.pins[self._pin]
        return compiled_files.recall(self._cache, self._units, pin) or None

    def _enter(self, step: int, result: ProbeResult) -> None:
        self._results[step] = result
        self._fresh.add(step)
        self._say(step, result)
        lasting = {self._revisions[s]: r for s, r in self._results.items() if r.is_lasting}
        self._cache.note([msgspec.json.encode(lasting).decode()], *self._cache_key)

    def _say(self, step: int, result: ProbeResult) -> None:
        progress.say(f"bisect: {short(self._revisions[step])} {result.mark}: {result.why}")

    def _recall(self) -> dict[int, ProbeResult]:
        """Returns the results that an earlier run of the same search saved."""
        try:
            kept = "".join(self._cache.recall(*self._cache_key) or ())
            known = msgspec.json.decode(kept, type=dict[str, ProbeResult])
        except msgspec.DecodeError:
            return {}
        found = {step: known[each] for step, each in enumerate(self._revisions) if each in known}
        progress.say(f"bisect: resuming, with {count(len(found) - 2, 'value')} tried before")
        return found

    def _identity(self, record: Record) -> str:
        """Hashes all that a mark depends on. The good libraries stand for glue and compiler."""
        project, fault, units = self._project, self._fault, self._units
        libraries = {u.label: record.libraries.get(u.label, {}).get("base") for u in units}
        pins = {name: pin.revision for name, pin in project.pins.items() if name != self._pin}
        kernels = filter(None, (project.kernels.get(unit.kernel) for unit in units))
        op_files = [(project.root / k.op_file).read_bytes() for k in kernels if k.op_file]
        config = units, project.settings, op_files
        ends = self._revisions[0], self._revisions[-1]
        machine = units[-1].hardware.machine()
        return hash_value([fault.check, fault.code, ends, libraries, pins, config, machine])

    def _marked(self, step: int) -> Step:
        mark, why, _ = self._results[step]
        return replace(self._steps.values[step], mark=mark, why=why)
