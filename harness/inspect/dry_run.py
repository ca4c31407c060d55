"""Calls a library on its cases with no GPU, against a stand-in for the GPU's runtime."""

import contextlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from harness.codes import Code
from harness.errors import UnavailableError
from harness.platforms import showing_only
from harness.platforms.code import DeviceCode, DeviceKernel
from harness.platforms.launches import Requests
from harness.results.checks import Side
from harness.results.units import Unit
from harness.system import process
from harness.system.home import private_folders
from harness.system.temporary import temporary_folder

OUTPUT = "calls.jsonl"  # In the process's folder.
_TIMEOUT = 120
_MOST_CRASHES = 20  # Each costs the start of a process.


class DryRequest(Struct, frozen=True):
    unit: Unit
    library: str
    op_file: str
    kernels: dict[str, DeviceKernel]  # By symbol.
    cases: list[str]
    hashes_work: bool = False


class DryCall(Struct, frozen=True, omit_defaults=True):
    code: Code  # `ran`, `refused`, `error`, `crash`, `untraced` or `not-followed`.
    message: str = ""
    requests: Requests = field(default_factory=Requests)
    workspace: int = 0
    work: str = ""  # Only on request: a hash of what many calls in a row give the GPU.


DryRun = dict[str, DryCall]  # By case. It ends early at a call that cannot be followed.


def dry_cases(unit: Unit) -> list[str]:
    """Those of the `pr` tier, timed cases first."""
    cases = (*unit.timed_cases(), *unit.cases("pr"))
    ids = dict.fromkeys(case.plainly_launched().id for case in cases)
    return [text for text in ids if not any(bug.concerns(text) for bug in unit.testing.known)]


def dry_run(unit: Unit, side: Side, code: DeviceCode, cases: Sequence[str], root: Path) -> DryRun:
    """`root` is the output folder."""
    request, calls = _request(unit, side, code, cases, root), DryRun()
    left = request.cases
    for _ in range(_MOST_CRASHES):
        answers = _run(replace(request, cases=left))
        calls |= zip(left, answers, strict=False)
        left = left[len(answers) :]
        if not left or answers[-1].code != Code.CRASH:
            return calls
    return calls | {left[0]: DryCall(Code.NOT_FOLLOWED, f"it crashes in {_MOST_CRASHES} cases")}


def work_of(unit: Unit, side: Side, code: DeviceCode, cases: Sequence[str], root: Path) -> DryRun:
    """Calls each case many times. That is a run of its own, so that its end hides no fault."""
    request = replace(_request(unit, side, code, cases, root), hashes_work=True)
    return dict(zip(request.cases, _run(request), strict=False))


def _request(
    unit: Unit, side: Side, code: DeviceCode, cases: Sequence[str], root: Path
) -> DryRequest:
    files = str(root / unit.library_path(side)), str(root / unit.op_path)
    taken = [text for text in cases if not unit.why_not_on(side, unit.case(text))]
    return DryRequest(unit, *files, _by_symbol(code), taken)


def _by_symbol(code: DeviceCode) -> dict[str, DeviceKernel]:
    """If several kernels have one symbol, a launch does not say whose parameters it has."""
    namesakes = Counter(kernel.symbol for kernel in code.kernels)
    kernels = (
        k if namesakes[k.symbol] == 1 else replace(k, parameter_bytes=None) for k in code.kernels
    )
    return {kernel.symbol: replace(kernel, name="") for kernel in kernels}


def _run(request: DryRequest) -> list[DryCall]:
    command, variables = process.python("harness.inspect.dry_call")
    with temporary_folder() as scratch:
        feed = msgspec.json.encode(request)
        variables |= private_folders(scratch / "home", scratch / "tmp") | showing_only([])
        (output := scratch / OUTPUT).touch()
        ended = None
        with contextlib.suppress(UnavailableError):
            ended = process.run(command, cwd=scratch, env=variables, feed=feed, timeout=_TIMEOUT)
        calls = msgspec.json.Decoder(DryCall).decode_lines(output.read_bytes().rpartition(b"\n")[0])
    if len(calls) == len(request.cases) or (calls and calls[-1].code == Code.NOT_FOLLOWED):
        return calls
    if not ended:
        return [*calls, DryCall(Code.NOT_FOLLOWED, "it does not return, and may wait for the GPU")]
    if ended.returncode == -9:
        return [*calls, DryCall(Code.NOT_FOLLOWED, "it was killed, perhaps for lack of memory")]
    return [*calls, DryCall(Code.CRASH, process.describe_exit(ended.returncode))]
