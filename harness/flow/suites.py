"""Runs the project's own suites on both sides, and base's no more often than it has to be."""

import contextlib
import tempfile
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from harness.config.targets import TARGETS
from harness.config.values import today
from harness.errors import HarnessError
from harness.flow.ledger import Ledger
from harness.flow.running import obstacle_to_running, unbuilt
from harness.flow.scope import Scope
from harness.gate.gather import gather
from harness.gate.own_suite import KILLED, Reading, results_of
from harness.gate.suites import Terms, judge_suites
from harness.results.checks import Omission, Result, Side
from harness.results.manifest import Manifest, Unit
from harness.results.verdict import Verdict
from harness.suite.command import WHOLE, Command, Ran
from harness.system import gpu_lock, progress

# In one shard, these may only mean that tests lie in another.
_OF_ABSENCE = {"test-vanished", "no-result", "empty-report", "all-skipped", "nothing-passed"}

_Heard = tuple[Verdict, Reading, Reading | None]  # Of head, and of base if its run was whole.


def run_suites(units: Sequence[Unit], scope: Scope, manifest: Manifest, ledger: Ledger) -> None:
    results = list[Result]()
    for unit in (unit for unit in units if unit.role == "suite"):
        check = unit.suite_check(scope.selection.shard)
        if excuse := obstacle_to_running(unit) or unbuilt(unit):
            results.append(Result(check, *excuse))
            continue
        try:
            with contextlib.ExitStack() as stack:
                for uuid in sorted(gpu.uuid for gpu in TARGETS[unit.target].gpus()):
                    stack.enter_context(gpu_lock.holding(uuid, alone=False))
                scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
                results += _Hearing(unit, scope, manifest, ledger, scratch).results()
        except HarnessError as error:
            results.append(Result(check, "incomplete", error.code, error.message))
    ledger.enter(results, manifest)


class _Hearing:
    def __init__(
        self, unit: Unit, scope: Scope, manifest: Manifest, ledger: Ledger, scratch: Path
    ) -> None:
        self._unit, self._manifest, self._ledger, self._scratch = unit, manifest, ledger, scratch
        self._shard, self._only = scope.selection.shard, scope.tests
        self._heard = set[tuple[Side, tuple[int, int]]]()
        self._commands: dict[Side, Command] = {
            side: Command(library.workspace, library.call, manifest.limits.suite_seconds)
            for side, library in unit.libraries.items()
            if library.workspace and side != "anchor"
        }

    def results(self) -> list[Result]:
        check = self._unit.suite_check(self._shard)
        verdict, head, base = self._hear(self._shard)
        if self._shard != WHOLE and (head.is_whole or not head.tests):
            codes = {reason.code for reason in verdict.reasons}
            strays = set(verdict.tests.get("new", ())) - (base.tests if base else set())
            if codes & _OF_ABSENCE or (base and strays and self._commands["head"].shards_itself):
                verdict, head, base = self._hear(WHOLE)
        if "base" in self._commands and not base:
            message = f"{self._unit.label} against base, whose run of it broke off"
            self._ledger.plan.omissions.append(Omission("no-base", message))
        name = f"{check.report}.{self._unit.instance}{self._ledger.folder.selection.suffix}"
        log = self._ledger.folder.write_log(name, head.output).relative_to(self._ledger.folder.root)
        return [
            replace(r, figures=r.figures | {"log": str(log)}) if r.status == "failed" else r
            for r in results_of(check, verdict, head, base)
        ]

    def _hear(self, shard: tuple[int, int]) -> _Heard:
        head = self._run("head", shard, self._only)
        if "base" not in self._commands:
            return self._judge(head, None), head, None
        if self._unit.is_unchanged_from("base"):
            return self._judge(head, head), head, head
        if earlier := self._commands["base"].recall(shard, self._only):
            self._heard.add(("base", shard))
            if self._still_holds(base := _read(earlier), head, shard):
                return self._weigh(head, base, shard)
        base = self._run_base(shard)
        if not base.is_whole:  # Once may be a mishap, and would hide every test that is gone.
            base = self._run_base(shard)
        if not base.is_whole:  # As when base does not build: its repair has to pass.
            return self._judge(head, None), head, None
        return self._weigh(head, base, shard)

    def _still_holds(self, stored: Reading, head: Reading, shard: tuple[int, int]) -> bool:
        """A failure of another day may have been the machine's, unless head's words are its own."""
        known = self._judge(head, stored).tests.get("known", [])
        if not (doubtful := head.worded_otherwise(stored, known)):
            return True
        again = self._run("base", shard, doubtful)
        return set(doubtful) <= set(self._judge(head, again).tests.get("known", ()))

    def _weigh(self, head: Reading, base: Reading, shard: tuple[int, int]) -> _Heard:
        verdict = self._judge(head, base)
        if base.tests.intersection(verdict.tests.get("new", ())):
            # With all the others: a test that needs an earlier one would fail alone, and be known.
            base = base.with_faults_of(self._run("base", shard, self._only))
            verdict = self._judge(head, base)
        return verdict, head, base

    def _run_base(self, shard: tuple[int, int]) -> Reading:
        base = self._run("base", shard, self._only)
        if base.returncode in (None, *KILLED):
            raise HarnessError("no-baseline", "base's run of it was killed, or ran out of time")
        return base

    def _run(self, side: Side, shard: tuple[int, int], only: Sequence[str]) -> Reading:
        command, again = self._commands[side], " again" * ((side, shard) in self._heard)
        with progress.task(f"suite {self._unit.instance} on {self._unit.target} ({side}{again})"):
            ran = command.run(shard, self._scratch, only)
        self._heard.add((side, shard))
        # Head's too, since it is tomorrow's base.
        if (reading := _read(ran)).is_whole:
            command.remember(shard, only, ran)
        return reading

    def _judge(self, head: Reading, base: Reading | None) -> Verdict:
        edits = self._manifest.changed, self._manifest.deleted
        terms = Terms(base.files if base else {}, [], *edits, self._unit.waivers, today())
        return judge_suites(head.files, terms)


def _read(ran: Ran) -> Reading:
    return Reading(gather([ran.folder]).theirs, ran.returncode, ran.output)
