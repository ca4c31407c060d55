"""Numbers that remember how they were computed, as C++.

A symbol also has the value that it takes in the case being traced. Whenever Python needs that
value, as `if` does, the trace gets a guard: its code runs only where the answer is the same.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, NoReturn

from harness.build.aot.request import GlueError

_SCRATCH_ALIGNMENT = 512


class Trace:
    """One path through the user's function."""

    def __init__(self, specialises: bool) -> None:
        self.specialises = specialises  # Whether a kernel may be compiled for this path alone.
        self.launches = True
        self.guards: dict[str, None] = {}  # C++ conditions. Each may rely on the earlier ones.
        self.steps: list[str] = []  # C++ calls that return a kh_status.
        self.workspace_bytes: Number = 0

    def guard(self, condition: str) -> None:
        self.guards[condition] = None

    def end_with(self, status: str, message: str) -> None:
        self.launches = False
        self.steps = [f"kh_explain(context, {status}, {c_string(message)})"]

    def reserve(self, size: "Number") -> "Symbol":
        """Returns the address of `size` more bytes of the workspace."""
        start = self.workspace_bytes
        self.workspace_bytes += (size + _SCRATCH_ALIGNMENT - 1) & -_SCRATCH_ALIGNMENT
        return Symbol(self, "workspace", 0) + start


_Operation = Callable[["Symbol", Any], "Symbol"]


def _binary(compute: Callable[[Any, Any], Any], form: str) -> tuple[_Operation, _Operation]:
    """Returns an operator's method and its reflected method."""

    def apply(trace: Trace, left: Any, right: Any) -> Any:
        if not all(isinstance(each, Symbol | int | float) for each in (left, right)):
            return NotImplemented
        example = compute(example_of(left), example_of(right))
        if isinstance(example, int) and not -(2**63) <= example < 2**63:
            raise GlueError(f"{example} needs more than the 64 bits that a traced number has")
        kind = "double" if isinstance(example, float) else "int64_t"
        return Symbol(trace, form.format(code_of(left), code_of(right), kind=kind), example)

    return (lambda a, b: apply(a.trace, a, b)), (lambda a, b: apply(a.trace, b, a))


class Symbol:
    def __init__(self, trace: Trace, code: str, example: float) -> None:
        self.trace, self.code, self.example = trace, code, example

    __add__, __radd__ = _binary(operator.add, "({} + {})")
    __sub__, __rsub__ = _binary(operator.sub, "({} - {})")
    __mul__, __rmul__ = _binary(operator.mul, "({} * {})")
    __truediv__, __rtruediv__ = _binary(operator.truediv, "(double({}) / {})")
    __floordiv__, __rfloordiv__ = _binary(operator.floordiv, "kh::floor_divide({}, {})")
    __mod__, __rmod__ = _binary(operator.mod, "kh::modulo({}, {})")
    __pow__, __rpow__ = _binary(operator.pow, "kh::power<{kind}>({}, {})")
    __lshift__, __rlshift__ = _binary(operator.lshift, "({} << {})")
    __rshift__, __rrshift__ = _binary(operator.rshift, "({} >> {})")
    __and__, __rand__ = _binary(operator.and_, "({} & {})")
    __or__, __ror__ = _binary(operator.or_, "({} | {})")
    __xor__, __rxor__ = _binary(operator.xor, "({} ^ {})")
    __lt__, __gt__ = _binary(operator.lt, "({} < {})")
    __le__, __ge__ = _binary(operator.le, "({} <= {})")
    __eq__ = _binary(operator.eq, "({} == {})")[0]  # type: ignore[assignment]
    __ne__ = _binary(operator.ne, "({} != {})")[0]  # type: ignore[assignment]

    def __neg__(self) -> "Symbol":
        return Symbol(self.trace, f"(-{self.code})", -self.example)

    def __pos__(self) -> "Symbol":
        return self

    def __invert__(self) -> "Symbol":
        return -self - 1

    def __divmod__(self, other: Any) -> tuple["Symbol", "Symbol"]:
        return self // other, self % other

    def bit_length(self) -> "Symbol":
        return Symbol(self.trace, f"kh::bit_length({self.code})", int(self.example).bit_length())

    def __round__(self) -> "Symbol":
        return Symbol(self.trace, f"int64_t(std::nearbyint({self.code}))", round(self.example))

    def __trunc__(self) -> "Symbol":
        return Symbol(self.trace, f"int64_t({self.code})", math.trunc(self.example))

    def __abs__(self) -> "Symbol":
        return Symbol(self.trace, f"std::abs({self.code})", abs(self.example))

    def __ceil__(self) -> "Symbol":
        return Symbol(self.trace, f"int64_t(std::ceil({self.code}))", math.ceil(self.example))

    def __floor__(self) -> "Symbol":
        return Symbol(self.trace, f"int64_t(std::floor({self.code}))", math.floor(self.example))

    def __bool__(self) -> bool:
        self.trace.guard(f"bool({self.code})" if self.example else f"!{self.code}")
        return bool(self.example)

    def __index__(self) -> int:
        return operator.index(constant(self))

    def __int__(self) -> int:
        return int(constant(self))

    def __float__(self) -> float:
        return float(constant(self))

    def __hash__(self) -> NoReturn:
        raise GlueError(
            f"{self.code} is known only at launch. To use it as a key, call int() on it"
        )

    def __repr__(self) -> str:
        return repr(constant(self))  # Text can choose a path too, as a config file's name does.

    def __format__(self, spec: str) -> str:
        return format(constant(self), spec)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Makes `isinstance(size, int)` true."""
        return type(self.example)


Number = Symbol | int


def constant(value: Any) -> Any:
    """Returns a symbol's value, to which the trace is then tied. Other values stay as they are."""
    if type(value) is tuple:
        return tuple(map(constant, value))
    if not isinstance(value, Symbol):
        return value
    value.trace.guard(f"{value.code} == {code_of(value.example)}")
    return value.example


def example_of(value: Any) -> Any:
    return value.example if isinstance(value, Symbol) else value


def code_of(value: Symbol | float) -> str:
    if isinstance(value, Symbol):
        return value.code
    if isinstance(value, int):
        return f"int64_t({int(value)})"
    return f"double({value!r})" if math.isfinite(value) else f'std::atof("{value}")'


def c_string(text: str) -> str:
    """Returns a literal in which no character has a meaning for the compiler."""
    plain = (
        chr(b) if (b < 128 and chr(b).isalnum()) or b == 32 else f"\\{b:03o}" for b in text.encode()
    )
    return f'"{"".join(plain)}"'
