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
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from harness.build.aot import cute_kernels
from harness.build.aot.program import Program
from harness.build.aot.request import ANSWER, GlueError, TraceAnswer, TraceRequest
from harness.build.aot.symbols import Symbol, Trace, c_string
from harness.build.aot.tensors import SymbolicTensor
from harness.ops.calling import load_file, wanted_by
from harness.ops.case import Case
from harness.ops.takes import accepts, combinations
from harness.runtime.layout import lay_out
from harness.runtime.protocol import Argument, Buffer

_C_TYPES = {float: "double", int: "int64_t", bool: "int64_t", str: "const char *"}


def main() -> None:
    request = msgspec.json.decode(sys.stdin.buffer.read(), type=TraceRequest)
    opened, program = _watch_files(), Program(Path("out"), request.unit.target)
    try:
        _intercept_compilers(program)
        sys.path[:0] = map(os.path.abspath, request.import_path)
        is_file = request.place.endswith(".py")
        module = (
            load_file(Path(request.place)) if is_file else importlib.import_module(request.place)
        )
        _trace_all(operator.attrgetter(request.function)(module), request, program)
    except Exception as error:
        traceback.print_exception(error)
        sys.exit(_summary(error))
    answer = TraceAnswer(sorted(program.compilers), program.linked, sorted(opened))
    Path(ANSWER).write_bytes(msgspec.json.encode(answer))


def _watch_files() -> set[str]:
    """Returns a set that will hold what is read. An import lists its folders, so they count too."""
    opened = set[str]()

    def note(event: str, arguments: tuple[object, ...]) -> None:
        is_read = event in ("open", "os.listdir", "os.scandir")
        if is_read and isinstance(path := arguments[0], str | bytes | os.PathLike):
            path = os.path.realpath(os.fsdecode(path))
            with contextlib.suppress(ValueError):
                path = importlib.util.source_from_cache(path)
            opened.add(path.encode(errors="replace").decode())

    sys.addaudithook(note)
    return opened


def _intercept_compilers(program: Program) -> None:
    if importlib.util.find_spec("triton"):
        from harness.build.aot.triton_kernels import TritonKernels

        TritonKernels(program).intercept()
    if any(importlib.metadata.distributions(name=cute_kernels.PACKAGE)):
        cute_kernels.intercept(program, Path(os.environ["TMPDIR"]))


def _trace_all(function: Callable[..., Any], request: TraceRequest, program: Program) -> None:
    unit, members = request.unit, dict[str, str]()
    constants = {name: _literal(text) for name, text in request.defines.items()}
    for case, is_timed in _examples(request):
        trace = program.trace = Trace(is_timed)
        layout = lay_out(case)
        given = dict(zip(layout.names, layout.arguments, strict=True))
        types = {
            f"{name}_": _C_TYPES.get(type(value), "kh_tensor") for name, value in given.items()
        }
        if members and types != members:
            raise GlueError(
                f"the arguments of {case.id} have other types than those of other cases"
            )
        members = types
        extras = {"target": unit.target, "stream": Symbol(trace, "int64_t(context->stream)", 0)}
        offered = extras | constants | given
        names = wanted_by(function, offered, only_by_name=[*extras, *case.outputs])
        if returned := [name for name in case.outputs if name not in names]:
            raise GlueError(f"the function must take `{returned[0]}`, and write the output into it")
        try:
            function(
                **{n: _symbolic(trace, n, given[n]) if n in given else offered[n] for n in names}
            )
        except NotImplementedError as refusal:
            why = c_string(str(refusal) or "not implemented")
            trace.steps = [f"kh_explain(context, KH_REFUSED, {why})"]
        except Exception as error:
            error.add_note(f"in the case {case.id}")
            raise
        program.finish_trace()
    if not program.compilers:
        raise GlueError("the function launches no Triton or CuTe DSL kernel for any case")
    program.write(unit.op, members)


def _examples(request: TraceRequest) -> Iterator[tuple[Case, bool]]:
    """Yields the cases to trace, and whether each is timed."""
    unit = request.unit
    timed, [*_, choice] = unit.timed_cases(), combinations(unit.case_type, unit.takes)
    cases = [*timed, *unit.cases("pr"), *unit.case_type.large(choice, gpu_sized=True)]
    if unit.hardware.has_emulator:
        cases += replace(unit, emulated=True).cases("pr")
    cases += (unit.case(bug.case) for bug in unit.testing.known)
    usable = (case for case in cases if not case.why_invalid() and accepts(request.takes, case))
    # How often a case is launched, and in which way, makes no difference to its arguments.
    plain = (replace(case, repeat=2, graph=False, memcheck=False) for case in usable)
    for case in dict.fromkeys(plain):
        yield _prepared(case, Path(request.op_file)) if request.op_file else case, case in timed


def _prepared(case: Case, op_file: Path) -> Case:
    """Runs a custom op's file. That takes no memory, unless the op reads its tensors' values."""
    import torch

    with contextlib.suppress(ValueError):
        return case.prepared(op_file, torch.device("meta"))
    return case.prepared(op_file, torch.device("cpu"))


def _symbolic(trace: Trace, name: str, value: Argument) -> Any:
    code = f"args.{name}_"
    match value:
        case Buffer():
            return SymbolicTensor.of_argument(trace, code, value)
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
    while type(error).__name__ == "CompilationError" and error.__cause__:
        error = error.__cause__  # Triton's own message is only an excerpt of the source.
    kind = "" if isinstance(error, GlueError) else f"{type(error).__name__}: "
    return f"{place}{kind}{' '.join(str(error).split())[:400]}{notes}"


if __name__ == "__main__":
    main()
