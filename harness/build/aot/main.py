"""The tracing process. It runs in the sandbox, with one side's packages, and needs no GPU."""

import ast
import contextlib
import importlib
import importlib.metadata
import importlib.util
import operator
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace
from packaging.requirements import Requirement

from harness.build.aot import cute_kernels, reads
from harness.build.aot.program import TracedProgram
from harness.build.aot.request import (
    ANSWER,
    USED_PATHS,
    CaseFailure,
    GlueError,
    TraceAnswer,
    TraceRequest,
)
from harness.build.aot.symbols import Symbol, Trace, c_string
from harness.build.aot.tensors import SymbolicTensor, intercept_allocations
from harness.ops.calling import load_file, wanted_by
from harness.ops.case import Case
from harness.ops.takes import accepts, combinations
from harness.runtime.layout import lay_out
from harness.runtime.meta import without_data
from harness.runtime.protocol import Argument, Buffer

_C_TYPES = {float: "double", int: "int64_t", bool: "int64_t", str: "const char *"}
_ADVICE: dict[type, str] = {
    AssertionError: ". To refuse a case, raise NotImplementedError",
    ModuleNotFoundError: ". Add it to `packages`, or its folder to `include`",
}
_MAX_FAILURES = 25  # Each may have cost a compile.


def main() -> None:
    request = msgspec.json.decode(sys.stdin.buffer.read(), type=TraceRequest)
    used, program = reads.watch(), TracedProgram(Path("out"), request.unit.target)
    try:
        _intercept_compilers(program)
        sys.path[:0] = map(_absolute, request.import_path)
        failures = _trace_all(_function(request), request, program)
    except (Exception, SystemExit) as error:
        traceback.print_exception(error)
        sys.exit(_summary(error))
    Path(USED_PATHS).write_bytes(msgspec.json.encode(used))
    opened = {os.path.normpath(path) for path, ending in used if not ending}
    imported = [name for name in request.pinned if _had_a_part(name, program, opened)]
    compilers, is_complete = sorted(program.compilers.values()), len(failures) < _MAX_FAILURES
    answer = TraceAnswer(compilers, program.linked, imported, failures, is_complete)
    Path(ANSWER).write_bytes(msgspec.json.encode(answer))


def _absolute(path: str) -> str:
    """The sandbox's folders are links, so `..` after one cannot be removed as text."""
    return str(Path(path).resolve() if ".." in Path(path).parts else Path(path).absolute())


def _function(request: TraceRequest) -> Any:
    place, name = request.place, request.function
    module = load_file(Path(place)) if place.endswith(".py") else importlib.import_module(place)
    if not hasattr(module, name.partition(".")[0]):
        raise GlueError(f"{place} does not define `{name}`")
    return operator.attrgetter(name)(module)


def _had_a_part(package: str, program: TracedProgram, opened: set[str]) -> bool:
    if package in ("triton", cute_kernels.PACKAGE):  # We import these ourselves.
        return package in program.compilers
    files = importlib.metadata.files(package) or ()
    code = [file for file in files if not file.parts[0].endswith(".dist-info")]
    if not code:  # A wrapper, whose requirements hold its code.
        needed = map(Requirement, importlib.metadata.requires(package) or ())
        names = (each.name for each in needed if not each.marker or each.marker.evaluate())
        return any(_had_a_part(name, program, opened) for name in names)
    return any(os.path.normpath(file.locate()) in opened for file in code)


def _intercept_compilers(program: TracedProgram) -> None:
    if importlib.util.find_spec("triton"):
        from harness.build.aot.triton_kernels import TritonKernels

        TritonKernels(program).intercept()
    if any(importlib.metadata.distributions(name=cute_kernels.PACKAGE)):
        cute_kernels.intercept(program, Path(os.environ["TMPDIR"]))


def _trace_all(
    function: Callable[..., Any], request: TraceRequest, program: TracedProgram
) -> list[CaseFailure]:
    """An error fails only its case, so that a new case cannot take base out of the comparison."""
    members, errors = dict[str, str](), dict[str, BaseException]()
    for case, specialises in _examples(request):
        trace = program.trace = Trace(specialises)
        if "torch" in sys.modules:
            intercept_allocations(program)
        layout = lay_out(case)
        given = dict(zip(layout.names, layout.arguments, strict=True))
        types = {f"{n}_": _C_TYPES.get(type(value), "kh_tensor") for n, value in given.items()}
        if types != (members := members or types):
            raise GlueError(f"the arguments of {case.id} have other types than other cases'")
        arguments = _arguments(function, request, trace, case, given)
        try:
            function(**arguments)
            program.require_room()
        except NotImplementedError as refusal:
            trace.end_with("KH_REFUSED", str(refusal) or "not implemented")
        except (Exception, SystemExit) as error:
            trace.end_with("KH_FAILED", _cause(error))
            error.add_note(f"in the case {case.id}")
            errors[case.id] = error
        program.finish_trace()
        if len(errors) == _MAX_FAILURES:
            break
    if not program.compilers:
        idle = GlueError("the function launches no Triton or CuTe DSL kernel for any case")
        raise next(iter(errors.values()), idle)
    program.write(request.unit.op, members)
    return [
        CaseFailure(case, _summary(error), "".join(traceback.format_exception(error)))
        for case, error in errors.items()
    ]


def _arguments(
    function: Callable[..., Any],
    request: TraceRequest,
    trace: Trace,
    case: Case,
    given: Mapping[str, Argument],
) -> dict[str, Any]:
    extras = {"target": request.unit.target, "stream": Symbol(trace, "int64_t(context->stream)", 0)}
    constants = {name: _literal(text) for name, text in request.defines.items()}
    offered = {**extras, **constants, **given}
    names = wanted_by(function, offered, [*extras, *case.outputs], case.unused_arguments)
    if returned := [name for name in case.outputs if name not in names]:
        raise GlueError(f"the function must take `{returned[0]}`, and write the output into it")
    if unknown := [name for name in constants if name not in names]:
        raise GlueError(f"`defines` has {unknown[0]}, which the function does not take")
    for name in (name for name in case.unused_arguments if name not in names):
        trace.guard(f"!args.{name}_.rank" if given[name] is None else f"!args.{name}_")
    return {n: _symbolic(trace, case, n, given[n]) if n in given else offered[n] for n in names}


def _examples(request: TraceRequest) -> Iterator[tuple[Case, bool]]:
    """Yields the cases to trace, and whether each gets code of its own, as a JIT gives it."""
    unit = request.unit
    timed, [*_, choice] = unit.timed_cases(), combinations(unit.case_type, unit.takes)
    cases = [*timed, *unit.cases("pr"), *unit.case_type.large(choice, gpu_sized=True)]
    if unit.hardware.has_emulator:
        cases += replace(unit, emulated=True).cases("pr")
    cases += map(unit.case, [*(bug.case for bug in unit.testing.known), *request.more_cases])
    usable = (case for case in cases if not case.why_invalid() and accepts(request.takes, case))
    special = {*timed, *unit.cases("smoke")[:2]}  # For a built-in op, these include a size of 1.
    for case in dict.fromkeys(case.plainly_launched() for case in usable):
        yield without_data(case, Path(request.op_file or "")), case in special


def _symbolic(trace: Trace, case: Case, name: str, value: Argument) -> Any:
    code = f"args.{name}_"
    match value:
        case Buffer():
            return SymbolicTensor.of_argument(trace, code, value, case.operands[name].order)
        case None:
            trace.guard(f"!{code}.rank")
        case str():
            trace.guard(f"!std::strcmp({code}, {c_string(value)})")
        case bool():
            trace.guard(f"{code} == {int(value)}")
        case _:
            return Symbol(trace, code, value)
    return value


def _literal(text: str) -> Any:
    with contextlib.suppress(ValueError, SyntaxError):
        return ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
    return text


def _summary(error: BaseException) -> str:
    """Returns one line, with the innermost place in the project or in a pin."""
    frames = traceback.extract_tb(error.__traceback__)
    places = (f"{os.path.relpath(frame.filename)}:{frame.lineno}: " for frame in reversed(frames))
    place = next((each for each in places if each.startswith(("project/", "pins/"))), "")
    notes = "".join(f" ({note})" for note in getattr(error, "__notes__", ()))
    return f"{place}{_cause(error)}{notes}"


def _cause(error: BaseException) -> str:
    while hasattr(error, "error_message") and error.__cause__:  # Triton wraps it for each caller.
        wrapper, error = error, error.__cause__
        if not hasattr(error, "error_message"):
            return f"{_cause(error)}{_triton_line(wrapper)}"
    kind = "" if isinstance(error, GlueError) else f"{type(error).__name__}: "
    # The whole text of either compiler's error has an excerpt of the source, which the log has.
    message = getattr(error, "error_message", None) or f"{kind}{getattr(error, 'message', error)}"
    text = " ".join(message.replace(f"{Path.cwd()}/", "").split())[:400]
    return f"{text}{_triton_line(error)}{_ADVICE.get(type(error), '')}"


def _triton_line(error: Any) -> str:
    line = getattr(getattr(error, "node", None), "lineno", None)
    return f", in `{error.src.splitlines()[line - 1].strip()}`" if line and error.src else ""


if __name__ == "__main__":
    main()
