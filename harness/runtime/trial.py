"""One case, ready to be put to either side: the checks, and the diagnosis of a wrong result."""

import contextlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec.structs import replace

from harness.ops.case import Case, Tensors
from harness.runtime import sanitizer
from harness.runtime.client import Worker
from harness.runtime.damage import count, region
from harness.runtime.field import Field, Poisoned, differences
from harness.runtime.oracle import Oracle
from harness.runtime.outcome import SOMETIMES_WRONG, Code, Outcome, StoppedError
from harness.runtime.protocol import Argument, Call, Launch, SizeWorkspace

_REPLAYS = 3
_SECOND_LOOKS = 3  # At a wrong result, to see whether it is always the same.
_SANITIZER_SLOWDOWN = 20
_CURES: dict[Poisoned, tuple[Code, str]] = {
    "workspace": ("stale-state", "is right only if its workspace starts as zeros; else it"),
    "outputs": ("stale-state", "is right only if its outputs start as zeros; else it"),
    "surroundings": (
        "out-of-bounds",
        "reads outside its inputs, and unless it finds zeros there it",
    ),
}


class Contender(NamedTuple):
    """One side's library, and the processes that run it."""

    library: Path
    worker: Worker
    watched: Worker | None  # For memchecks. None if this machine cannot do them.


class Trial:
    def __init__(
        self,
        case: Case,
        arguments: list[Argument],
        field: Field,
        oracle: Oracle,
        bitwise: Collection[str],
        timeout: float,
    ) -> None:
        self._case, self._arguments, self._field, self._oracle = case, arguments, field, oracle
        self._bitwise, self.timeout = bitwise, timeout
        self._judged: tuple[Tensors, Outcome] | None = None

    def glance(self, side: Contender) -> Outcome:
        """One launch."""
        try:
            self._load(side)
            return self._judge(self._launch(side.worker))
        except StoppedError as error:
            return error.outcome

    def examine(self, side: Contender, launches: int | None = None) -> Outcome:
        """Every check that the case asks for."""
        try:
            self._load(side)
            first = self._launch(side.worker)
            outcome = self._judge(first)
            if outcome.code == "wrong":
                return self._diagnose(side.worker, first, outcome)
            if outcome.code == "ok":
                for number in range(2, (launches or self._case.repeat) + 1):
                    self._require_same(first, self._launch(side.worker), f"on launch {number}")
                if self._case.graph:
                    self._replay(side.worker, first)
                if self._case.memcheck:
                    self._memcheck(side)
        except StoppedError as error:
            return error.outcome
        return outcome

    def ready(self, side: Contender) -> Call:
        """Fresh operands in the arena, for a worker to copy and time."""
        self._load(side)
        return self._field.reset(self._workspace)

    def judge_arena(self) -> Outcome:
        return self._judge(self._field.collect())

    def _load(self, side: Contender) -> None:
        side.worker.load(side.library, self._case.name, self.timeout)
        self._workspace = int(side.worker.ask(SizeWorkspace(self._arguments), self.timeout))

    def _launch(
        self, worker: Worker, how: Literal["plain", "fenced", "replay"] = "plain"
    ) -> Tensors:
        timeout = self.timeout * (_SANITIZER_SLOWDOWN if how == "fenced" else 1)
        worker.ask(Launch(self._field.reset(self._workspace), how), timeout)
        return self._field.collect()

    def _judge(self, outputs: Tensors) -> Outcome:
        # Most bumps change no bit of most results.
        if self._judged and not differences(self._judged[0], outputs):
            return self._judged[1]
        deviations = self._oracle.compare(outputs)
        outcome = Outcome("ok", deviations=deviations)
        if wrong := [
            deviation for deviation in deviations if deviation.wrong and not deviation.is_biased
        ]:
            others = " and ".join(deviation.tensor for deviation in wrong[1:])
            others = others and f", and in {others}"
            outcome = Outcome("wrong", "is wrong", wrong[0].describe() + others, deviations)
        elif biased := next((deviation for deviation in deviations if deviation.is_biased), None):
            outcome = Outcome(
                "biased", f"is biased in {biased.tensor}", biased.describe(), deviations
            )
        self._judged = outputs, outcome
        return outcome

    def _is_repeated(self, first: Tensors, again: Tensors, when: str) -> bool:
        """Raises StoppedError if it is not, and the kernel claims that it is."""
        differing = differences(first, again)
        for name, mask in differing.items():
            if name in self._bitwise:
                detail = f"({count(mask):,} of its elements changed {when}, within {region(mask)})"
                raise StoppedError(
                    Outcome("unrepeatable", "does not repeat its result", f"in {name} {detail}")
                )
        return not differing

    def _require_same(self, first: Tensors, again: Tensors, when: str) -> None:
        """Bit for bit where the kernel claims so. Otherwise it has only to be right again."""
        if self._is_repeated(first, again, when):
            return
        if (outcome := self._judge(again)).code == "wrong":
            detail = f"{outcome.detail} {when}"
            raise StoppedError(Outcome("wrong", SOMETIMES_WRONG, detail))

    def _diagnose(self, worker: Worker, first: Tensors, wrong: Outcome) -> Outcome:
        for number in range(2, _SECOND_LOOKS + 2):
            again = self._launch(worker)
            is_same = self._is_repeated(first, again, f"on launch {number}")
            if not is_same and self._judge(again).code != "wrong":
                return Outcome("wrong", SOMETIMES_WRONG, wrong.detail)
        for part, (code, message) in _CURES.items():
            with self._sparing(part), contextlib.suppress(StoppedError):
                if self._judge(self._launch(worker)).code == "ok":
                    return replace(wrong, code=code, message=f"{message} is wrong")
            if not worker.is_running:
                break
        return wrong

    @contextlib.contextmanager
    def _sparing(self, part: Poisoned) -> Iterator[None]:
        self._field.spare(part)
        try:
            yield
        finally:
            self._field.spare(None)

    def _replay(self, worker: Worker, eager: Tensors) -> None:
        message = "cannot be captured in a CUDA graph"
        try:
            worker.ask(Launch(self._field.reset(self._workspace), "capture"), self.timeout)
            message = "is right when launched, and not when replayed from a CUDA graph"
            for number in range(1, _REPLAYS + 1):
                self._require_same(eager, self._launch(worker, "replay"), f"on replay {number}")
        except StoppedError as error:
            if error.outcome.code in ("hang", "unavailable"):
                raise
            cause = error.outcome.detail or f"({error.outcome.message})"
            output = error.outcome.output
            raise StoppedError(Outcome("graph-replay", message, cause, output=output)) from None

    def _memcheck(self, side: Contender) -> None:
        try:
            if not side.watched:
                raise StoppedError(Outcome("unavailable", "compute-sanitizer was not found"))
            side.watched.load(side.library, self._case.name, self.timeout * _SANITIZER_SLOWDOWN)
        except StoppedError as error:
            raise StoppedError(replace(error.outcome, code="no-sanitizer")) from None
        try:
            self._launch(side.watched, "fenced")
        except StoppedError as error:
            if error.outcome.code not in ("crash", "error"):
                raise
            cause = sanitizer.finding(error.outcome.output) or error.outcome.message
            message = f"is right, but touches memory outside its buffers ({cause})"
            raise StoppedError(
                replace(error.outcome, code="out-of-bounds", message=message)
            ) from None
