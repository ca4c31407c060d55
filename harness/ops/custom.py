"""A custom op. Its cases are listed without running its code. Only the coordinator runs that."""

import functools
import math
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, cast

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from harness.ops.case import Axes, Case, Data, Draw, Narrow, OpArgument, Tensors
from harness.ops.dtypes import FORMATS, Storage
from harness.ops.rng import Rng
from harness.ops.softmax import exactly

if TYPE_CHECKING:
    import torch

    from harness.ops.custom_sample import Sample

Row = tuple[bool | int | float | str, ...]  # The dtype, and then a value for each parameter.


_WORK_OF_ELEMENT = 16  # An element also takes memory, which a multiplication does not.
USUAL_DATA: tuple[Data, ...] = "x3", "small", "positive", "outliers"


class SizeAxis(Struct, frozen=True):
    """A parameter whose values the harness generates."""

    name: str
    tile: int
    least: int
    most: int
    step: int = 1

    def __contains__(self, size: int) -> bool:
        return size in range(self.least, self.most + 1, self.step)

    def nearest(self, size: int) -> int:
        """A size below the range is moved up by whole tiles."""
        if size < self.least:
            size += self.least - self.least % self.tile
        inside = min(max(size, self.least), self.most)
        return inside - (inside - self.least) % self.step


class CustomOp(Struct, frozen=True):
    name: str
    outputs: tuple[str, ...]
    parameters: tuple[str, ...]
    cases: tuple[Row, ...]
    timed: tuple[Row, ...]
    timed_on_cpu: tuple[Row, ...]
    size_axes: tuple[SizeAxis, ...] = ()
    data: tuple[Data, ...] = ()  # The kinds of data, besides `normal`.

    @property
    def rows(self) -> tuple[Row, ...]:
        return *self.cases, *self.timed, *self.timed_on_cpu

    def fields(self, row: Row) -> dict[str, Any]:
        return dict(zip(("dtype", *self.parameters), row, strict=True))


class CustomOpCase(Case, frozen=True, kw_only=True):
    op: ClassVar[CustomOp]
    axes = ("dtype",)
    tiled = ()

    @classmethod
    def _listed(cls, rows: tuple[Row, ...], choice: Axes) -> Iterator[Self]:
        return (cls(**cls.op.fields(row)) for row in rows if row[0] == choice["dtype"])

    @classmethod
    def timed(cls, choice: Axes, features: Collection[object], gpu_sized: bool) -> Iterator[Self]:
        return cls._listed(cls.op.timed if gpu_sized else cls.op.timed_on_cpu, choice)

    @classmethod
    def edges(cls, choice: Axes) -> Iterator[Self]:
        return cls._listed(cls.op.cases, choice)

    @classmethod
    def roll(cls, choice: Axes, rng: Rng) -> Self:
        """Starts from a listed case, since only the user knows which values the op supports."""
        fields = cls.op.fields(rng.pick([r for r in cls.op.cases if r[0] == choice["dtype"]]))
        fields |= {axis.name: axis.nearest(rng.size(axis.name)) for axis in cls.op.size_axes}
        has_other_data = cls.op.data and rng.chance(0.4)
        return cls(**fields, data=rng.pick(cls.op.data) if has_other_data else "normal")

    @classmethod
    def sweep(cls, choice: Axes, rng: Rng) -> Iterator[Self]:
        """Walks along each axis, with the other parameters as in the first listed case."""
        start = next(cls.edges(choice))
        for axis in cls.op.size_axes:
            for size in (axis.least, *rng.depths(axis.name), axis.most):
                yield replace(start, **{axis.name: axis.nearest(size)})

    @classmethod
    def usual_tiling(cls) -> tuple[dict[str, int], dict[str, int]]:
        axes = cls.op.size_axes
        return {axis.name: axis.tile for axis in axes}, {axis.name: axis.step for axis in axes}

    @classmethod
    def sizes_of(cls, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Any]:
        raise ValueError("a custom op cannot use `saved`. Load the file in the op's inputs()")

    def why_invalid(self) -> str | None:
        if self.far or self.saved:
            return "a custom op makes its inputs itself, so `far` and `saved` do not apply"
        if self.data not in ("normal", *self.op.data):
            return f"the op's DATA_KINDS does not have {self.data}"
        for axis in self.op.size_axes:
            if getattr(self, axis.name) not in axis:
                return f"{axis.name} is outside its range in the op's SIZE_AXES"
        return None

    @property
    def choices(self) -> Axes:
        given = {name: getattr(self, name) for name in ("dtype", *self.op.parameters)}
        return {name: value for name, value in given.items() if isinstance(value, bool | str)}

    @property
    def work(self) -> int:
        """Only a guess, which keeps the generated cases small."""
        sizes = [getattr(self, axis.name) for axis in self.op.size_axes]
        return _WORK_OF_ELEMENT * math.prod(sizes) if sizes else 0

    @property
    def flops(self) -> int:
        return 0

    def prepared(self, file: Path, device: "torch.device") -> Self:
        from harness.ops.custom_sample import Sample  # Imports torch, which is slow.

        given = {name: getattr(self, name) for name in self.op.parameters}
        ready = replace(self)  # A copy holds the tensors, so that they are freed with it.
        vars(ready)["_sample"] = Sample(file, self, given, device)
        return ready

    @property
    def sample(self) -> "Sample":
        sample: Sample = vars(self)["_sample"]
        return sample

    def arguments(self) -> dict[str, OpArgument]:
        return self.sample.arguments

    def inputs(self, draw: Draw) -> Tensors:
        return self.sample.tensors

    def reference(self, inputs: Tensors, narrow: Narrow) -> Tensors:
        return self.sample.exact() if narrow is exactly else self.sample.plain

    def slack(self, inputs: Tensors) -> Tensors:
        """The op's terms are unknown, so we assume that they are as large as a typical result."""
        share = 2 * self.accumulation + self.roundoff
        return {
            name: (values.square().mean().sqrt() * share).expand(values.shape)
            for name, values in self.sample.plain.items()
        }

    @property
    def roundoff(self) -> float:
        """No kernel computes in FP8, so FP8 gets the roundoff of TF32 or of a 16-bit output."""
        if FORMATS[self.dtype].width > 1:
            return FORMATS[self.dtype].roundoff
        formats: list[Storage] = ["tf32", *(self.operands[name].dtype for name in self.outputs)]
        return max(FORMATS[each].roundoff for each in formats if FORMATS[each].width > 1)

    @property
    def accumulation(self) -> float:
        return FORMATS["fp32"].roundoff * float(self.sample.longest_dimension**0.5)


@functools.cache
def case_type(op: CustomOp) -> type[CustomOpCase]:
    fields: list[Any] = []
    spelling = {"dtype": ""}
    for name, values in zip(op.parameters, list(zip(*op.rows, strict=True))[1:], strict=True):
        kind = type(values[0])
        if kind is bool:
            fields.append((name, bool, False))
        else:
            fields.append((name, Literal[tuple(dict.fromkeys(values))] if kind is str else kind))
        is_ambiguous = kind is str or (name[-1].isdigit() and kind is not bool)
        spelling[name] = f"{name}_" if is_ambiguous else name
    spelling.update(Case.spelling)
    if "refill" in op.parameters:
        spelling["is_refill"] = "is_refill"
    namespace = {"op": op, "name": op.name, "outputs": op.outputs, "spelling": spelling}
    namespace["tiled"] = tuple(axis.name for axis in op.size_axes)
    made = msgspec.defstruct(
        op.name, fields, bases=(CustomOpCase,), namespace=namespace, frozen=True, kw_only=True
    )
    return cast(type[CustomOpCase], made)
