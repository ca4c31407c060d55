"""What every op provides."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal, Protocol

import msgspec
from msgspec import Struct

if TYPE_CHECKING:
    from torch import Tensor

Value = str | int | bool
Takes = dict[str, tuple[Value, ...]]  # For each axis, the values that a kernel instance takes.

Dtype = Literal["fp32", "fp16", "bf16"]

MAX_COMBINATIONS = 256


class Axis(Struct, frozen=True):
    """A way in which kernels of one op differ. Without a default, a kernel must choose."""

    type: Any
    default: Value | None = None


class Case(Struct, frozen=True):
    id: str
    params: dict[str, Any]
    timed: bool


class Operand(Struct, frozen=True):
    shape: tuple[int, ...]
    dtype: Dtype
    output: bool = False
    transposed: bool = False  # In memory, the last two dimensions change places.


class Op(Protocol):
    axes: Mapping[str, Axis]

    def cases(self, takes: Takes, on_gpu: bool) -> Iterator[Case]: ...

    def arguments(self, case: Case) -> dict[str, Operand | int | float]:
        """The members of the op's struct in kernel_harness.h, in order."""

    def reference(self, case: Case, inputs: Mapping[str, "Tensor"]) -> dict[str, "Tensor"]:
        """The outputs by plain torch, in the precision of the inputs."""

    def depth(self, case: Case) -> int:
        """How many terms are summed into one output element."""


def combinations(axes: Mapping[str, Axis], takes: Takes) -> Iterator[dict[str, Any]]:
    choices = [takes.get(name, (axis.default,)) for name, axis in axes.items()]
    for values in itertools.product(*choices):
        yield dict(zip(axes, values, strict=True))


def check_takes(axes: Mapping[str, Axis], takes: Takes) -> None:
    """Raises ValueError unless cases can be made from `takes`."""
    for name, axis in axes.items():
        if axis.default is None and not takes.get(name):
            raise ValueError(f"needs `takes: {{{name}: ...}}`")
        for value in takes.get(name, ()):
            msgspec.convert(value, axis.type)
    if math.prod(map(len, takes.values())) > MAX_COMBINATIONS:
        raise ValueError(f"takes more than the limit of {MAX_COMBINATIONS} combinations")
