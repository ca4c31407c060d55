"""Measures a case's setups: the workers of the two sides take turns on the same operands."""

import itertools
import random
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from harness.bench.procedure import Enough
from harness.codes import Code
from harness.platforms.base import GpuState, Turn
from harness.results.checks import Side
from harness.results.figures import Paired, Setup
from harness.runtime.client import Implementation
from harness.runtime.outcome import Outcome, SideFailedError, StoppedError
from harness.runtime.prepared_case import PreparedCase
from harness.runtime.protocol import ListKernels, PrepareTiming, Reply, Request, Time
from harness.system import capacity

_SETUP_SECONDS = 0.034
_FEWEST_ROUNDS, _MOST_ROUNDS = 6, 30
_ENOUGH_LAUNCHES = 72  # Of a side in a setup. Then their noise is below the bias of a process.
# For a case in which only the host's time matters. A turn's first launch is too erratic to count.
_BRIEF_ROUNDS, _FEWEST_BRIEF_LAUNCHES, _MOST_BRIEF_LAUNCHES = 2, 2, 6
# In a longer turn, the GPU's clock reacts to one side's power draw, which adds noise.
_TURN_SECONDS, _MOST_LAUNCHES = 0.001, 12
# The first launch after the other side's turn can take 40 us longer. So that launch is discarded,
# unless it is the only one. A slow kernel gets a longer turn, so that fewer launches are wasted.
_FEWEST_IN_A_TURN, _LONGEST_TURN_SECONDS = 3, 0.006
# An idle GPU resumes its last context within about 15 us. A longer wait means that it was busy.
_LATE_SECONDS = 0.0002

WorkerPair = Mapping[Side, Implementation]  # Head and its baseline.
ReadGpu = Callable[[], GpuState | None]


class Sampler:
    """Uses each pair of workers in turn, because every process has its own timing bias."""

    def __init__(self, case: PreparedCase, pairs: Sequence[WorkerPair], read_gpu: ReadGpu) -> None:
        self._case, self._pairs, self._read_gpu = case, pairs, read_gpu
        self._baseline = next(side for side in pairs[0] if side != "head")
        self._random = random.Random()

    def sample(self, enough: Enough) -> list[Setup]:
        """Measures setups until `enough`. Raises SideFailedError if a side's result is wrong."""
        first = self._pairs[0]
        self._load_libraries()
        self._require_right(lambda side: self._case.check_once(first[side]))
        self._size_workspace()
        self._settle(first)
        launches, rounds = self._calibrate(first)
        setups = list[Setup]()
        while not setups or not enough(setups):
            self._settle(self._pairs[number := len(setups) % len(self._pairs)])
            setups.append(self._setup(number, launches, rounds))
        # A kernel that keeps state can be right the first time, and then fast by doing nothing.
        self._settle(first)
        self._require_right(
            lambda side: self._case.check_scattered(lambda: self._turn(first, side, 1))
        )
        return setups

    def sample_briefly(self, enough: Enough) -> list[Setup]:
        """For the host's time, which neither the outputs nor the operands' addresses affect."""
        self._load_libraries()
        self._size_workspace()
        self._settle(*self._pairs)
        launches, _ = self._calibrate(self._pairs[0])
        launches = max(_FEWEST_BRIEF_LAUNCHES, min(launches, _MOST_BRIEF_LAUNCHES))
        setups = list[Setup]()
        while not setups or not enough(setups):
            number = len(setups) % len(self._pairs)
            setups.append(self._setup(number, launches, _BRIEF_ROUNDS))
        return setups

    def launched(self, head: Implementation) -> list[str] | None:
        """Returns the symbols of the device kernels, or None if graph capture fails.

        A capture can corrupt a library's state, so `head` must have a worker that times nothing.
        """
        try:
            self._load("head", head)
            self._settle({"head": head})
            return self._ask({"head": head}, "head", ListKernels()).kernels
        except SideFailedError:
            head.worker.stop()
            return None

    def _calibrate(self, pair: WorkerPair) -> tuple[int, int]:
        """Returns the number of launches in a turn, and the number of rounds in a setup."""
        spans = [min(self._turn(pair, side, 1).span for _ in range(2)) for side in pair]
        longest = max(*spans, 1e-9)
        fewest = max(1, min(_FEWEST_IN_A_TURN, int(_LONGEST_TURN_SECONDS / longest)))
        launches = max(fewest, min(_MOST_LAUNCHES, int(_TURN_SECONDS / longest)))
        rounds = int(_SETUP_SECONDS / (launches * sum(spans) + _TURN_SECONDS / 2))
        rounds = min(rounds, _MOST_ROUNDS, _ENOUGH_LAUNCHES // launches)
        return launches, max(rounds, _FEWEST_ROUNDS)

    def _setup(self, number: int, launches: int, rounds: int) -> Setup:
        pair, order = self._pairs[number], list[Side]()
        for _ in range(rounds // 2):
            one, other = self._random.sample(list(pair), 2)
            order += one, other, other, one
        # One round has one more launch to discard. Or a kernel whose every second or fourth launch
        # is slow could have all of those among the discarded ones.
        middle = len(order) // 4 * 2
        longer = range(middle, middle + 2 if launches > 1 else middle)
        turns = [
            (side, self._turn(pair, side, launches + (n in longer))) for n, side in enumerate(order)
        ]
        # When a side runs twice in a row, its second turn waits only if something else has the GPU.
        probes = [turn for (last, _), (side, turn) in itertools.pairwise(turns) if side == last]

        def paired(values: Callable[[Turn], Sequence[float]]) -> Paired:
            base, head = (
                [_tidy(value) for side, turn in turns if side == each for value in values(turn)]
                for each in (self._baseline, "head")
            )
            return Paired(base, head, number)

        counted = slice(-max(launches - 1, 1), None)
        times = paired(lambda turn: turn.seconds[counted])
        return Setup(
            times.base,
            times.head,
            number,
            launch=paired(lambda turn: [median(turn.host[counted])]) if probes[0].host else None,
            waiting=sum(turn.waited > _LATE_SECONDS for turn in probes) / len(probes),
            gpu=self._read_gpu(),
        )

    def _load_libraries(self) -> None:
        """Loads in all workers at once. First launches take turns, as a kernel may autotune."""

        def load(side: Side, each: Implementation) -> None:
            try:
                each.worker.load(each.library, each.function, self._case.launcher.timeout)
            except StoppedError as error:
                raise SideFailedError(side, error.outcome) from None

        with ThreadPoolExecutor(2 * len(self._pairs)) as threads:
            for loading in [threads.submit(load, *each) for p in self._pairs for each in p.items()]:
                loading.result()

    def _size_workspace(self) -> None:
        self._workspace = max(self._load(*each) for pair in self._pairs for each in pair.items())

    def _load(self, side: Side, implementation: Implementation) -> int:
        try:
            return self._case.launcher.load(implementation)
        except StoppedError as error:
            raise SideFailedError(side, error.outcome) from None

    def _settle(self, *pairs: WorkerPair) -> None:
        call, flush = self._case.scatter(self._workspace, self._random)
        request = PrepareTiming(call, flush, capacity.current_core())
        for pair in pairs:
            for side in pair:
                self._ask(pair, side, request)

    def _turn(self, pair: WorkerPair, side: Side, launches: int) -> Turn:
        turn = self._ask(pair, side, Time(launches)).turn
        assert turn
        return turn

    def _ask(self, pair: WorkerPair, side: Side, request: Request) -> Reply:
        try:
            return pair[side].worker.ask(request, self._case.launcher.timeout)
        except StoppedError as error:
            raise SideFailedError(side, error.outcome) from None

    def _require_right(self, check: Callable[[Side], Outcome]) -> None:
        # A LazyOracle assumes that the baseline's outputs are right, until head's differ from them.
        baseline, head = check(self._baseline), check("head")
        if head.deviations and baseline == Outcome(Code.RIGHT):
            baseline = self._case.check_first_again()
        if head.code != Code.RIGHT:
            raise SideFailedError("head", head, on_both=head.code == baseline.code)
        if baseline.code != Code.RIGHT:
            raise SideFailedError(self._baseline, baseline)


def _tidy(seconds: float) -> float:
    """Rounds to nanoseconds. The result is never zero, because ratios are taken of it."""
    return max(round(seconds, 9), 1e-9)
