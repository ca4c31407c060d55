"""The dry run's process. It calls a library on each case, and writes one line for each."""

import os
import resource
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NoReturn

import msgspec
from msgspec.structs import replace

from harness.codes import Code
from harness.inspect.dry_run import OUTPUT, DryCall, DryRequest
from harness.ops.case import Case
from harness.platforms.base import KernelError
from harness.platforms.launches import ARENA, STREAM, CannotFollowError, StandInRuntime
from harness.runtime.layout import lay_out
from harness.runtime.library import SharedLibrary
from harness.runtime.meta import without_data
from harness.system.files import hash_value

_CALLS_THAT_PROVE_A_LEAK = 1000  # A pool that fills up slowly is no leak.
_CALLS_THAT_SHOW_THE_WORK = 32  # Host code may keep a count, and launch more now and then.


def main() -> None:
    request = msgspec.json.decode(sys.stdin.buffer.read(), type=DryRequest)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    lines = Path(OUTPUT).open("wb", buffering=0)  # noqa: SIM115  # It is open until the exit.

    def give_up(why: str) -> NoReturn:
        _write(lines, DryCall(Code.NOT_FOLLOWED, why))
        os._exit(0)

    unit = request.unit
    try:
        platform, path = unit.hardware.platform, Path(request.library)
        runtime = platform.stand_in(unit.target, path, request.kernels, give_up)
        cases = [without_data(unit.case(text), Path(request.op_file)) for text in request.cases]
        library = SharedLibrary(runtime.library, unit.op)
    except (CannotFollowError, ValueError, ModuleNotFoundError) as error:
        give_up(str(error))
    except KernelError as error:
        give_up(f"it does not load ({error.message})")
    for call in (_hash_work if request.hashes_work else _find_faults)(runtime, library, cases):
        _write(lines, call)
    os._exit(0)  # The library's destructors would call into a Python that has ended.


def _write(lines: BinaryIO, call: DryCall) -> None:
    lines.write(msgspec.json.encode(call) + b"\n")


def _find_faults(
    runtime: StandInRuntime, library: SharedLibrary, cases: Sequence[Case]
) -> Iterator[DryCall]:
    leaks = False
    for case in cases:
        call = _bind(runtime, library, case)
        last = call()
        if last.requests.peak_bytes or Code.WRONG_STREAM in last.requests.faults:
            last = call()  # What is set up only once does not count.
        for _ in range(10 if leaks else _CALLS_THAT_PROVE_A_LEAK):
            if not last.requests.kept_bytes:
                break
            last = call()
        leaks |= bool(last.requests.kept_bytes)
        yield last


def _hash_work(
    runtime: StandInRuntime, library: SharedLibrary, cases: Sequence[Case]
) -> Iterator[DryCall]:
    """What a library does only once, such as filling a table, counts for all later cases too."""
    set_up = list[str]()
    for case in cases:
        call = _bind(runtime, library, case)
        calls = [call() for _ in range(_CALLS_THAT_SHOW_THE_WORK)]
        works = [each.requests.work for each in calls]
        is_sound = all(each.code == Code.RAN and not each.requests.faults for each in calls)
        yield replace(calls[-1], work=hash_value([set_up, works]) if is_sound else "")
        set_up += (work for work in works if work != works[-1])


def _bind(runtime: StandInRuntime, library: SharedLibrary, case: Case) -> Callable[[], DryCall]:
    layout, failure = lay_out(case), list[KernelError]()
    workspace = library.workspace_bytes(layout.arguments)
    span = layout.end, layout.end + workspace
    bound = library.bind(layout.arguments, span, ARENA.__add__, STREAM)

    def launch() -> None:
        try:
            bound()
        except KernelError as error:
            failure[:] = [error]

    def call() -> DryCall:
        requests = runtime.record(launch)
        code, message = (failure[0].code, failure[0].message) if failure else (Code.RAN, "")
        return DryCall(code, message, requests, workspace)

    return call


if __name__ == "__main__":
    main()
