"""The dry run's process. It calls a library on each case, and prints one line for each."""

import os
import resource
import sys
from pathlib import Path
from typing import BinaryIO, NoReturn

import msgspec

from harness.codes import Code
from harness.inspect.dry_run import DryCall, DryRequest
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
    lines = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # The library may print too.

    def give_up(why: str) -> NoReturn:
        _print(lines, DryCall(Code.NOT_FOLLOWED, why))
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
    proof = _CALLS_THAT_PROVE_A_LEAK
    for text, case in zip(request.cases, cases, strict=True):
        _print(lines, call := _call(runtime, library, case, proof, text in request.timed))
        proof = 10 if call.requests.kept_bytes else proof  # It is known to leak.
    os._exit(0)  # The library's destructors would call into a Python that has ended.


def _print(lines: BinaryIO, call: DryCall) -> None:
    lines.write(msgspec.json.encode(call) + b"\n")


def _call(
    runtime: StandInRuntime, library: SharedLibrary, case: Case, proof: int, is_timed: bool
) -> DryCall:
    layout, outcome = lay_out(case), [Code.RAN, ""]
    workspace = library.workspace_bytes(layout.arguments)
    span = layout.end, layout.end + workspace
    bound = library.bind(layout.arguments, span, ARENA.__add__, STREAM)

    def launch() -> None:
        try:
            bound()
        except KernelError as error:
            outcome[:] = error.code, error.message

    requests = runtime.record(launch)
    if requests.peak_bytes or Code.WRONG_STREAM in requests.faults:
        requests = runtime.record(launch)  # What is set up only once does not count.
    while requests.kept_bytes and (proof := proof - 1):
        requests = runtime.record(launch)
    (code, message), work = outcome, ""
    if is_timed and code == Code.RAN and not requests.faults:
        more = [runtime.record(launch).work for _ in range(_CALLS_THAT_SHOW_THE_WORK)]
        work = hash_value([requests.work, more, outcome])
    return DryCall(Code(code), message, requests, workspace, work)


if __name__ == "__main__":
    main()
