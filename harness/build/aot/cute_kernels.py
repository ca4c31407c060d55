"""Makes `cute.compile` return a function that records its launch.

The compiled function is exported with its TVM FFI interface, which checks each argument just as it
does in the user's own process.
"""

import functools
import importlib.metadata
import importlib.util
import inspect
import os
import shutil
from pathlib import Path
from typing import Any

from harness.build.aot.program import TracedProgram
from harness.build.aot.request import GlueError
from harness.build.aot.symbols import Symbol, code_of, example_of
from harness.build.aot.tensors import SymbolicTensor
from harness.ops.dtypes import FORMATS
from harness.platforms import TARGETS

PACKAGE = "nvidia-cutlass-dsl"
_RUNTIME = "libcuda_dialect_runtime_static.a"


def intercept(program: TracedProgram, scratch: Path) -> None:
    for_target = TARGETS[program.target].platform.cute_variables(program.target)
    os.environ |= for_target | {
        "CUTE_DSL_ENABLE_TVM_FFI": "1",
        "CUTE_DSL_KEEP": "cubin",
        "CUTE_DSL_DUMP_DIR": str(scratch),
    }
    from cutlass import cute  # It reads the variables when it is imported.

    compile_now = type(cute.compile).__call__

    def compile_for_later(self: Any, function: Any, *args: Any, **kwargs: Any) -> _CompiledFunction:
        if not for_target:
            raise GlueError(f"the CuTe DSL cannot compile for {program.target}")
        if not importlib.util.find_spec("tvm_ffi"):
            raise GlueError("the CuTe DSL needs apache-tvm-ffi. Add it to `packages`")
        compiled = compile_now(self, function, *args, **kwargs)
        names = inspect.signature(function).parameters
        given = inspect.signature(function).bind_partial(
            *args, **{name: value for name, value in kwargs.items() if name in names}
        )
        hidden = [
            n for n, v in given.arguments.items() if getattr(v, "use_tvm_ffi_env_stream", False)
        ]
        return _CompiledFunction(program, compiled, hidden)

    type(cute.compile).__call__ = compile_for_later


class _CompiledFunction:
    def __init__(self, program: TracedProgram, compiled: Any, hidden: list[str]) -> None:
        """The `hidden` parameters are streams that the function takes from its environment."""
        self._program, self._compiled = program, compiled
        declared = compiled.execution_args.signature.parameters.values()
        self._signature = inspect.Signature([each for each in declared if each.name not in hidden])

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        values = ", ".join(map(_any, bound.arguments.values()))
        self._program.trace.steps.append(f"kh::ffi::call(context, {self._symbol}, {{{values}}})")

    @functools.cached_property
    def _symbol(self) -> str:
        """Exports the function when it is first called."""
        program, name = self._program, self._program.next_kernel()
        export = functools.partial(self._compiled.export_to_c, export_only_tvm_ffi_symbols=True)
        if "host_cpu" in inspect.signature(export).parameters:  # The default is this very CPU.
            is_x86 = os.uname().machine == "x86_64"
            export = functools.partial(export, host_cpu="x86-64" if is_x86 else "generic")
        export(str(program.folder / f"{name}.o"), name)
        if _RUNTIME not in program.linked:
            shutil.copyfile(_runtime_archive(), program.folder / _RUNTIME)
            program.linked.append(_RUNTIME)
        program.linked.insert(0, f"{name}.o")
        program.compilers[PACKAGE] = f"CuTe DSL {importlib.metadata.version(PACKAGE)}"
        program.declare('#include "aot/cute.h"')
        program.declare(f'extern "C" kh::ffi::Function __tvm_ffi_{name};')
        # cuobjdump does not find the cubin inside the object file, so inspection gets a copy.
        program.embed(f"{name}_code", f".kh_cubin.{name}", self._compiled.__cubin__)
        return f"__tvm_ffi_{name}"


def _any(value: Any) -> str:
    if value is None:
        return "kh::ffi::Any()"
    if isinstance(value, SymbolicTensor):
        shape, strides = (", ".join(map(code_of, each)) for each in (value.shape, value.stride()))
        dtype = FORMATS[value.storage].code
        return f"kh::ffi::Tensor({value.data_ptr().code}, {dtype}, {{{shape}}}, {{{strides}}})"
    if isinstance(value, tuple | list):
        return f"kh::ffi::Array({{{', '.join(map(_any, value))}}})"
    if isinstance(value, Symbol | int | float):
        kind = {bool: "bool", int: "int64_t", float: "double"}[type(example_of(value))]
        return f"kh::ffi::Any({kind}({code_of(value)}))"
    advice = "Pass the function's own tensors, numbers, `stream` or None"
    raise GlueError(f"a {type(value).__name__} cannot be passed ahead of time. {advice}")


def _runtime_archive() -> Path:
    """Its folder differs between releases. The CUDA 12 build suits CUDA 13 too."""
    import cutlass

    package = Path(cutlass.__file__).parents[2]
    if not (found := sorted(package.glob(f"**/lib/{_RUNTIME}"))):
        raise GlueError(f"this release of {PACKAGE} has no {_RUNTIME} to link with")
    return found[0]
