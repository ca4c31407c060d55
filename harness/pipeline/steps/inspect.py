"""Compares both sides' device code."""

import time
from concurrent.futures import ThreadPoolExecutor

from msgspec.structs import replace

from harness.codes import Code
from harness.config import values
from harness.errors import UnavailableError
from harness.inspect.classify import LibraryCode, classify_code
from harness.inspect.dry_run import dry_cases, dry_run, work_of
from harness.inspect.launch_rules import may_have_same_work, same_work
from harness.inspect.reader import members_of, read_code, registered_in, unresolved
from harness.pipeline.run import Run
from harness.platforms.names import demangle
from harness.platforms.toolchain import Disassembler, UnreadableError
from harness.results.checks import Result, Side
from harness.results.same_work import SameWork
from harness.results.units import Unit
from harness.system import capacity, progress
from harness.system.files import as_json
from harness.system.text import count


def run_step(run: Run) -> None:
    planned = [check for unit in run.units for check in run.scope.checks_of("inspect", unit, [])]
    if not (units := [unit for unit in run.units if unit.is_inspected]):
        return
    run.folder.verify_libraries(units)
    task = progress.task(f"inspect {count(len(units), 'instance')}")
    with task, ThreadPoolExecutor(capacity.cores()) as pool:
        run.recorder.enter(list(pool.map(lambda unit: _inspect(run, unit), units)), planned)


def _inspect(run: Run, unit: Unit) -> Result:
    start, check = time.monotonic(), unit.inspect_check()
    if "head" not in unit.libraries:
        return Result.of(check, Code.NOT_BUILT, unit.missing.get("head", "no library"))
    try:
        result = _compare(run, unit, run.disassembler(unit))
    except UnavailableError as error:
        result = Result(check, "incomplete", error.code, error.message)
    return replace(result, seconds=time.monotonic() - start)


def _compare(run: Run, unit: Unit, tools: Disassembler) -> Result:
    cases = dry_cases(unit) if unit.hardware.platform.has_dry_run else []

    def read(side: Side) -> LibraryCode | str:
        """Returns the side's device code, or the reason why it cannot be read."""
        if side not in unit.libraries:
            return unit.missing.get(side, f"no {side}")
        library = unit.libraries[side]
        try:
            with members_of(run.folder.root / unit.library_path(side), library) as files:
                code = read_code(files, library.sha256, unit.hardware, tools, run.cache)
                found = LibraryCode(code, unresolved(files.values(), tools))
        except UnreadableError as error:
            return f"{side}'s device code cannot be read: {error}"
        if not cases or not code.kernels:
            return found
        return found._replace(calls=dry_run(unit, side, code, cases, run.folder.root))

    if isinstance(head := read("head"), str):
        return Result.of(unit.inspect_check(), Code.UNREADABLE_CODE, head)
    # An unreadable base counts as no base, so that the change that repairs it can pass.
    base = head if unit.is_unchanged_from("base") else read("base")
    if not isinstance(base, str):
        if lost := {k.symbol for k in base.code.kernels} - {k.symbol for k in head.code.kernels}:
            path = run.folder.root / unit.library_path("head")
            with members_of(path, unit.libraries["head"]) as files:
                head = head._replace(still_named=registered_in(files.values(), lost))
        if head.calls and not unit.is_unchanged_from("base"):
            _note_same_work(run, unit, base, head)
    return classify_code(unit, base, head, demangle(head.code.imports, tools), values.today())


def _note_same_work(run: Run, unit: Unit, base: LibraryCode, head: LibraryCode) -> None:
    timed, root = [case.id for case in unit.timed_cases() if case.id in head.calls], run.folder.root
    if may_have_same_work(base.calls, head.calls, base.code.kernels, head.code.kernels, timed):
        old, new = (
            work_of(unit, "base", base.code, timed, root),
            work_of(unit, "head", head.code, timed, root),
        )
        stored = SameWork.of(unit, same_work(old, new))
        run.folder.add(SameWork.path_of(unit), as_json(stored))
