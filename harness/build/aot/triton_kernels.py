"""Makes `kernel[grid](...)` compile a Triton kernel for the target, and record its launch."""

import re
import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime import Autotuner, JITFunction

from harness.build.aot.program import TracedProgram
from harness.build.aot.request import GlueError
from harness.build.aot.symbols import Number, Symbol, code_of, constant, example_of
from harness.build.aot.tensors import SymbolicTensor
from harness.platforms import TARGETS
from harness.system.files import hash_value

_POINTERS = {
    **{name: f"*{name}" for name in ("fp32", "fp16", "bf16")},
    "tf32": "*fp32",
    "e4m3": "*fp8e4nv",
    "e5m2": "*fp8e5",
    "e8m0": "*u8",
    "e2m1": "*u8",
    "int32": "*i32",
    "int64": "*i64",
    "int8": "*i8",
    "uint8": "*u8",
    "bool": "*u1",
}
_C_TYPES = {
    **{f"i{bits}": f"int{bits}_t" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}_t" for bits in (8, 16, 32, 64)},
    "u1": "bool",
    "fp32": "float",
    "fp64": "double",
}
_DIVISIBLE, _UNDER_2_GIB = ("tt.divisibility", 16), ("tt.pointer_range", 32)
_BUNDLE = b"__CLANG_OFFLOAD_BUNDLE__"


class _Parameter(NamedTuple):
    type: str  # As in a Triton signature.
    value: Any  # The constant, or else C++.
    facts: tuple[tuple[str, int], ...] = ()  # What the compiler may assume.


class _CompiledKernel(NamedTuple):
    name: str
    scratch_bytes: int  # Global memory for each program, such as that of TMA descriptors.


class TritonKernels:
    def __init__(self, program: TracedProgram) -> None:
        self._program = program
        self._target = GPUTarget(*TARGETS[program.target].platform.triton_target(program.target))
        self._compiled = dict[tuple[JITFunction, str], _CompiledKernel]()

    def intercept(self) -> None:
        run_autotuner = Autotuner.run

        def run_one_config(tuner: Any, *args: Any, **kwargs: Any) -> Any:
            if len(tuner.configs) > 1:
                advice = "Choose one: call `kernel.fn[grid](...)` with the constants"
                raise GlueError(f"with no GPU, the autotuner cannot try its configs. {advice}")
            return run_autotuner(tuner, *args, **kwargs)

        Autotuner.run = run_one_config
        JITFunction.run = lambda kernel, *args, grid, warmup, **kw: self._launch(
            kernel, grid, args, kw
        )

    def _launch(self, kernel: Any, grid: Any, args: Any, kwargs: Mapping[str, Any]) -> None:
        trace, names = self._program.trace, kernel.arg_names
        options = {key: constant(value) for key, value in kwargs.items() if key not in names}
        bound = kernel.signature.bind(*args, **{k: kwargs[k] for k in kwargs if k in names})
        bound.apply_defaults()
        parameters = {p.name: self._parameter(p, bound.arguments[p.name]) for p in kernel.params}
        constants = {n: p.value for n, p in parameters.items() if p.type == "constexpr"}
        sizes = *(grid(bound.arguments | constants) if callable(grid) else grid), 1, 1
        if not all(isinstance(size, int) for size in sizes):
            raise GlueError(f"the grid of {kernel.__name__} must have whole numbers")

        key = repr([constants, options, [(p.type, p.facts) for p in parameters.values()]])
        if (kernel, key) not in self._compiled:
            self._compiled[kernel, key] = self._compile(kernel, parameters, constants, options)
        name, scratch_bytes = self._compiled[kernel, key]
        scratch = (
            trace.reserve(scratch_bytes * sizes[0] * sizes[1] * sizes[2]) if scratch_bytes else 0
        )
        values = [p.value for p in parameters.values() if p.type != "constexpr"]
        # Triton adds two pointers to each kernel's parameters: its scratch, and its profiler's.
        words = ", ".join([*map(code_of, sizes[:3]), *values, code_of(scratch), code_of(0)])
        trace.steps.append(f"{name}.launch(context, {words})")

    def _parameter(self, declared: Any, value: Any) -> _Parameter:
        """Specialises like Triton's JIT, but only for a few cases: each variant is one compile."""
        may_assume = self._program.trace.specialises and not declared.do_not_specialize
        is_aligned = may_assume and not declared.do_not_specialize_on_alignment
        if declared.is_constexpr or value is None or isinstance(value, str | JITFunction):
            return _Parameter("constexpr", constant(value))
        if isinstance(value, SymbolicTensor):
            facts = [_DIVISIBLE] if is_aligned and _holds(value.data_ptr() % 16 == 0) else []
            if may_assume and self._target.backend == "hip" and _holds(value.span_bytes() < 2**31):
                facts.append(_UNDER_2_GIB)
            return _Parameter(_POINTERS[value.storage], value.data_ptr().code, tuple(facts))
        if not isinstance(value, Symbol | int | float):
            kind = type(value).__name__
            raise GlueError(f"{declared.name} is a {kind}, which cannot be passed ahead of time")
        is_whole = type(example_of(value)) is int
        is_known = may_assume if isinstance(value, Symbol) else not declared.do_not_specialize
        if is_whole and is_known and not declared.annotation_type and _holds(value == 1):
            return _Parameter("constexpr", 1)
        kind = declared.annotation_type or _type_of(value)
        is_divisible = is_whole and is_aligned and _holds(value % 16 == 0)
        code = f"{_C_TYPES[kind]}({code_of(value)})"
        return _Parameter(kind, code, (_DIVISIBLE,) if is_divisible else ())

    def _compile(
        self,
        kernel: Any,
        parameters: Mapping[str, _Parameter],
        constants: Mapping[str, Any],
        options: Mapping[str, Any],
    ) -> _CompiledKernel:
        program, name = self._program, self._program.next_kernel()
        signature = {key: parameter.type for key, parameter in parameters.items()}
        facts = {(i,): list(map(list, p.facts)) for i, p in enumerate(parameters.values())}
        # Each variant gets a name of its own, by which inspection pairs it with base's.
        text = re.sub(" at 0x[0-9a-f]+", "", repr([signature, constants, facts, options]))
        symbol = (
            f"{kernel.__name__}{'_aligned' if any(facts.values()) else ''}_{hash_value(text)[:6]}"
        )
        kernel._repr = lambda _: symbol
        source = ASTSource(kernel, signature, constants, facts)
        known = vars(triton.compiler.make_backend(self._target).parse_options(dict(options)))
        if unknown := options.keys() - known.keys():
            raise GlueError(f"{kernel.__name__} has no parameter or option {min(unknown)}")
        compiled = triton.compile(source, target=self._target, options=dict(options))
        about = compiled.metadata
        if about.num_ctas > 1 or getattr(about, "launch_cooperative_grid", False):
            raise GlueError("num_ctas and cooperative grids cannot be used ahead of time")

        program.compilers["triton"] = f"Triton {triton.__version__}"
        program.declare('#include "aot/triton.h"')
        if self._target.backend == "hip":
            program.embed(f"{name}_code", ".hip_fatbin", _bundle(program.target, compiled.kernel))
        else:
            program.embed(f"{name}_code", f".kh_cubin.{symbol}", compiled.kernel)
        threads = about.num_warps * self._target.warp_size
        fields = f'{name}_code, "{about.name}", {threads}, {about.shared}'
        program.declare(f"static kh::TritonKernel {name}{{{fields}}};")
        return _CompiledKernel(name, getattr(about, "global_scratch_size", 0))


def _holds(condition: Any) -> bool:
    """Guards the trace only if the condition holds: code that assumes nothing suits either way."""
    return bool(example_of(condition) and condition)


def _type_of(value: Number | float) -> str:
    if isinstance(example := example_of(value), bool | float):
        return "u1" if isinstance(example, bool) else "fp32"
    return "i32" if (value >= -(2**31)) & (value < 2**31) else "i64"


def _bundle(target: str, code_object: bytes) -> bytes:
    """Wraps a code object as clang does, so that the HIP runtime can register it."""
    name, start = f"hipv4-amdgcn-amd-amdhsa--{target}".encode(), 4096
    header = _BUNDLE + struct.pack("<4Q", 1, start, len(code_object), len(name)) + name
    return header.ljust(start, b"\0") + code_object
