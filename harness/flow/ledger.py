"""What a run planned and what was reported. Results reach the disk as each stage ends."""

import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from harness.gate.judge import Rerun, judge
from harness.gate.overrule import overrule
from harness.results.checks import Check, Omission, Plan, Result
from harness.results.folder import OutputFolder
from harness.results.manifest import Manifest, Selection
from harness.results.verdict import Note, Verdict
from harness.system.cache import Cache

_KEEP_RUNS_DAYS = 7


class Run(NamedTuple):
    manifest: Manifest
    results: list[Result]
    verdict: Verdict


class Ledger:
    def __init__(
        self, folder: OutputFolder, omissions: list[Omission], notes: Sequence[Note] = ()
    ) -> None:
        self._notes = notes
        self.folder, self.plan = folder, Plan([], omissions)
        self.results: list[Result] = []

    def enter(
        self, results: list[Result], manifest: Manifest, planned: Sequence[Check] | None = None
    ) -> None:
        """Without `planned`, the stage ran in this process, and its results are its plan."""
        reported = dict.fromkeys(result.check for result in results)
        planned = list(reported) if planned is None else planned
        silent = [Result.of_silence(check) for check in planned if check not in reported]
        self.plan.checks.extend(planned)
        self.results += results + silent
        self.folder.write_results(results + silent, manifest)

    def close(self, manifest: Manifest, rerun: Rerun) -> Run:
        if (revised := overrule(self.results)) != self.results:
            reports = {
                r.check.report for r, old in zip(revised, self.results, strict=True) if r != old
            }
            self.folder.write_results((r for r in revised if r.check.report in reports), manifest)
            self.results = revised
        verdict = judge(self.plan, self.results, rerun, str(self.folder.root))
        verdict = replace(verdict, notes=[*self._notes, *verdict.notes])
        self.folder.write_verdict(verdict)
        return Run(manifest, self.results, verdict)


def fresh_folder(out: Path | None, cache: Cache, selection: Selection) -> OutputFolder:
    if out is None:
        for old in cache.unused("runs", _KEEP_RUNS_DAYS):
            cache.remove(old)
        out = cache.path("runs", f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}")
    folder = OutputFolder(out, selection)
    folder.start_afresh()
    return folder
