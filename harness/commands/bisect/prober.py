"""Compares one value of a pin with the good value, by the same stages that `check` runs."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from harness.change.location import with_pins
from harness.change.project_units import units_of
from harness.change.sides import Sides
from harness.codes import Code
from harness.commands.bisect import faults
from harness.commands.bisect.answer import Fault
from harness.commands.bisect.faults import ProbeResult
from harness.config.pins import short
from harness.config.project import Project
from harness.errors import InputError, UnavailableError
from harness.gate.conclude import Rerun
from harness.pipeline.execute import run_on_folder, run_on_sides, stages_between
from harness.pipeline.run import RunOptions
from harness.pipeline.selection import Scope, narrow
from harness.platforms import TARGETS
from harness.results.checks import Stage
from harness.results.units import emulating
from harness.results.verdict import Record
from harness.system.cache import Cache

_NO_COMMAND = Rerun(["bisect"])
_COUNTED_AS_BUILDS = Code.COMPILED, Code.BUILD_ERROR, Code.BASE_BROKEN


class Prober:
    def __init__(
        self,
        projects: Sequence[Project],
        pin: str,
        good: str,
        scratch: Path,
        cache: Cache,
        emulate: bool = False,
    ) -> None:
        """`projects` are head's, and perhaps base's: an old pin value may need base's glue."""
        self._head, self._fallbacks = projects[0], projects[1:]
        self._pin, self._good, self._scratch, self.cache = pin, good, scratch, cache
        self._base, self._uses_base_glue = self._at(self._head, good), False
        self._emulate = emulate
        self.builds = list[str]()  # The revision of each build.

    def survey(self, bad: str, scope: Scope, last_stage: Stage) -> Record:
        """Checks `bad` against the good value. Falls back on base's glue for the good value."""
        record = self._check(self._head, bad, scope, last_stage)
        if self._fallbacks and _why_base_is_broken(record):
            self._base, self._uses_base_glue = self._at(self._fallbacks[0], self._good), True
            record = self._check(self._head, bad, scope, last_stage)
        if why := _why_base_is_broken(record):
            message = f"{self._good} cannot be the good value: {why}"
            raise UnavailableError(Code.GOOD_BROKEN, message)
        return record

    def require_absent_at_good(self, fault: Fault) -> None:
        """Falling back on base's glue would hide a build error that head's glue causes."""
        if fault.check.stage == "build" and self._uses_base_glue:
            mark, error, _ = self.classify(self.build(self._good, fault), fault)
            if mark == "bad":
                why = f"the pin is not the cause: head has the same error with {short(self._good)}"
                raise UnavailableError(Code.GOOD_BROKEN, f"{why}: {error}")

    def build(self, revision: str, fault: Fault) -> Record | ProbeResult:
        """Builds the revision. Returns its mark if the build decides it, or the record to run."""
        may_fall_back = self._uses_base_glue and fault.check.stage != "build"
        for project in [self._head, *self._fallbacks] if may_fall_back else [self._head]:
            try:
                record = self._check(project, revision, self.scope_of(fault), "build")
            except InputError as error:
                return ProbeResult("skip", error.message)
            _require_fetched(record)
            if not record.verdict.failed:
                break
        return faults.after_build(fault, record.results) or record

    def classify(self, built: Record | ProbeResult, fault: Fault) -> ProbeResult:
        """Runs what `build` returned, if it has no mark yet. An accident is retried once."""
        if isinstance(built, ProbeResult):
            return built
        result = self._run(built, fault)
        return result if result.is_lasting else self._run(built, fault)

    def _run(self, built: Record, fault: Fault) -> ProbeResult:
        stage = fault.check.stage
        is_tested = stage in ("suite", "test") or fault.check.is_of_jit
        stages: list[Stage] = ["suite", "test"] if is_tested else [stage]
        options = RunOptions(stages, _NO_COMMAND, shrinks=False)
        folder = Path(str(built.verdict.out))
        record = run_on_folder(folder, self.scope_of(fault), options, self.cache)
        return faults.after_run(fault, record.results)

    def _check(self, project: Project, revision: str, scope: Scope, last_stage: Stage) -> Record:
        options = RunOptions(
            stages_between("fetch", last_stage),
            _NO_COMMAND,
            out=Path(tempfile.mkdtemp(dir=self._scratch)),
            accept_policy=True,
            fail_fast=True,
            git_stores=self._scratch / "git",
        )
        sides = Sides(self._at(project, revision), self._base, head_label=short(revision))
        record = run_on_sides(sides, scope, options, self.cache)
        made = {r.check.side for r in record.results if r.code in _COUNTED_AS_BUILDS}
        self.builds += (revision if side == "head" else self._good for side in made)
        return record

    def _at(self, project: Project, revision: str) -> Project:
        """Returns the project with the pin at `revision`, and all other pins at head's values."""
        values = {n: self._head.pins.get(n, pin).revision for n, pin in project.pins.items()}
        return with_pins(project, values | {self._pin: revision}, "bisect")

    def scope_of(self, fault: Fault) -> Scope:
        check, named = fault.check, [fault.check.case] if fault.check.case else []
        scope = Scope([str(check.kernel)], [str(check.target)], [str(check.instance)])
        if check.stage == "suite":
            return scope if fault.code == Code.BAD_EXIT else scope._replace(tests=named)
        units = narrow(emulating(units_of(self._head), TARGETS), scope) if self._emulate else []
        return scope._replace(cases=named, emulate=any(unit.emulated for unit in units))


def _require_fetched(record: Record) -> None:
    """Stops the search if a download failed. Skipping would use up every candidate in an outage."""
    for result in record.results:
        if (result.check.stage, result.status) == ("fetch", "incomplete"):
            raise UnavailableError(
                result.code, f"{result.message}. The same command resumes the search"
            )


def _why_base_is_broken(record: Record) -> str | None:
    builds = (r for r in record.results if (r.check.stage, r.check.side) == ("build", "base"))
    return next((result.message for result in builds if result.status == "known"), None)
