"""What every op provides. A case is one whole test: the problem, its data, and how it is run."""

import functools
import itertools
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, get_args

from msgspec import Meta, Struct
from msgspec.structs import replace

from harness.ops import ids
from harness.ops.dtypes import FORMATS, Dtype, Storage
from harness.ops.rng import Rng

if TYPE_CHECKING:
    from torch import Tensor, device

Axes = Mapping[str, Any]  # One value for each axis of an op.
Tensors = dict[str, "Tensor"]
Draw = Callable[[str], "Tensor"]  # Returns the values of the input with this name.
Narrow = Callable[["Tensor", Dtype], "Tensor"]  # Rounds values to a format, or leaves them exact.
_UsualData = Literal[
    "normal", "x3", "small", "positive", "outliers", "whole", "lopsided", "steep", "opposed"
]
# A sound kernel need not handle these, so they are judged only where base does.
_ExtremeData = Literal["verylarge", "verysmall", "lowscores", "highscores", "nonfinite"]
Data = Literal[_UsualData, _ExtremeData]
Scale = Literal["gpu", "cpu", "emulator"]  # What runs the cases, which decides their size.


class Operand(Struct, frozen=True):
    shape: tuple[int, ...]
    dtype: Storage
    output: bool = False
    order: tuple[int, ...] = ()  # Its dimensions as they lie in memory, the outermost first.
    packed: bool = False  # Stays contiguous even in a case with padded strides.
    values: tuple[int, ...] = ()  # Fixed contents, in place of random values.
    between: tuple[float, float] | None = None  # Log-uniform values, whatever the kind of data.

    @classmethod
    def offsets(cls, lengths: tuple[int, ...]) -> Self:
        starts = (0, *itertools.accumulate(lengths))
        return cls((len(starts),), "int32", packed=True, values=starts)

    @classmethod
    def factors(cls, count: int, least: float, most: float) -> Self:
        return cls((count,), "fp32", packed=True, between=(least, most))

    @property
    def size(self) -> int:
        """In bytes."""
        return math.prod(self.shape) * FORMATS[self.dtype].width


OpArgument = Operand | bool | int | float | str | None


class Case(ids.IdFields, frozen=True, kw_only=True, dict=True):
    axes: ClassVar[tuple[str, ...]]  # The fields for which a kernel lists the values that it takes.
    features: ClassVar[tuple[str, ...]] = ("strides", "graphs")  # Optional capabilities.
    tiled: ClassVar[tuple[str, ...]]  # The sizes that kernels cut into tiles.
    outputs: ClassVar[tuple[str, ...]]
    # Axes and arguments that the first release lacked. They must not change what its kernels get.
    later_axes: ClassVar[tuple[str, ...]] = ()
    later_arguments: ClassVar[tuple[str, ...]] = ()  # Each is 0 or None if a case does not use it.
    tolerance: ClassVar[float] = 2
    spelling: ClassVar[Mapping[str, str]] = {
        "pad": "pad",
        "offset": "offset",
        "far": "far_",
        "data": "",
        "saved": "saved_",
        "seed": "seed",
        "repeat": "repeat",
        "is_refill": "refill",
        "graph": "graph",
        "memcheck": "memcheck",
    }

    dtype: Dtype
    pad: ids.Count = 0  # Elements between rows. Each operand gets a different multiple of `pad`.
    offset: ids.Count = 0  # Elements between an aligned address and each operand.
    far: str = ""  # The operand whose strides reach past 2**31 elements.
    data: Data = "normal"
    saved: str = ""  # The name of a file of saved inputs.
    seed: ids.Count = 0
    repeat: Annotated[int, Meta(ge=1, le=100_000)] = 2
    is_refill: bool = False  # A call with other data in the same buffers comes first.
    graph: bool = False
    memcheck: bool = False

    @functools.cached_property
    def id(self) -> str:
        return ids.spell(self)

    @functools.cached_property
    def operands(self) -> dict[str, Operand]:
        return {name: arg for name, arg in self.arguments().items() if isinstance(arg, Operand)}

    def needs(self) -> set[str]:
        """The features that a kernel must take to be given this case."""
        return wanted(strides=self.pad or self.offset or self.far, graphs=self.graph)

    @property
    def choices(self) -> Axes:
        """The values of the fields that choose between behaviours."""
        return {name: getattr(self, name) for name in self.axes}

    @functools.cached_property
    def unused_arguments(self) -> list[str]:
        arguments = self.arguments()
        return [name for name in self.later_arguments if not arguments[name]]

    @classmethod
    def why_impossible(cls, choice: Axes) -> str | None:
        """Returns why no case can have these values of the axes."""
        return None

    def why_invalid(self) -> str | None:
        """Returns why the fields do not fit together, or None for a valid case."""
        if self.far and self.far_dimension() is None:
            return f"there is no operand '{self.far}' with three rows or more, which `far` needs"
        return None

    def far_dimension(self) -> int | None:
        operand = self.operands.get(self.far)
        if not operand or operand.packed:
            return None
        outer = (operand.order or range(len(operand.shape)))[:-1]
        dim = next((dim for dim in outer if operand.shape[dim] > 1), None)
        return dim if dim is not None and operand.shape[dim] >= 3 else None

    @classmethod
    def timed(cls, choice: Axes, features: Collection[object], gpu_sized: bool) -> Iterator[Self]:
        """The cases to time. Never remove a released case: users' limits name it."""
        raise NotImplementedError

    @classmethod
    def edges(cls, choice: Axes) -> Iterator[Self]:
        """A few fixed cases that cover every feature. The caller drops what a kernel lacks."""
        raise NotImplementedError

    @classmethod
    def roll(cls, choice: Axes, rng: Rng) -> Self:
        """Returns one random case."""
        raise NotImplementedError

    @classmethod
    def sweep(cls, choice: Axes, rng: Rng) -> Iterator[Self]:
        """Cases that deepen the main loop tile by tile, if the op has tiles."""
        return iter(())

    @classmethod
    def with_each_data(cls, choice: Axes, rng: Rng) -> Iterator[Self]:
        """The smallest shapes with each kind of data, and a ragged shape with each extreme kind."""
        return iter(())

    @classmethod
    def lengthy(cls, choice: Axes, rng: Rng, scale: Scale) -> Iterator[Self]:
        """Cases that are long in one dimension and cheap in the others, or pass 2**16 outputs."""
        return iter(())

    @classmethod
    def usual_tiling(cls) -> tuple[dict[str, int], dict[str, int]]:
        """The op's own defaults for a kernel's `tile` and `multiple`."""
        return {}, {}

    @classmethod
    def large(cls, choice: Axes, gpu_sized: bool) -> Iterator[Self]:
        """Cases that reach past 2**31 elements, if the op has any."""
        return iter(())

    @classmethod
    def sizes_of(cls, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Any]:
        """The fields that saved inputs of these shapes imply. Raises ValueError."""
        raise NotImplementedError

    def prepared(self, file: Path, device: "device") -> Self:
        """Returns the case, ready for the methods below. A custom op runs its `file` here."""
        return self

    def arguments(self) -> dict[str, OpArgument]:
        """The members of the op's struct in kernel_harness.h, in order. None: an absent tensor."""
        raise NotImplementedError

    def inputs(self, draw: Draw) -> Tensors:
        return {name: draw(name) for name, operand in self.operands.items() if not operand.output}

    def reference(self, inputs: Tensors, narrow: Narrow) -> Tensors:
        """Computes the outputs, calling `narrow` wherever torch's operators would round."""
        raise NotImplementedError

    def slack(self, inputs: Tensors) -> Tensors:
        """For each output element, the size of the error that rounding its terms can leave."""
        raise NotImplementedError

    def error_before_rounding(self, size: "Tensor", slack: "Tensor") -> "Tensor":
        """The usual error of an 8-bit output's elements. `slack` has one value for each row."""
        return size * self.roundoff

    @property
    def accumulation(self) -> float:
        """The relative error that summing the terms of an output element can cause."""
        raise NotImplementedError

    @property
    def roundoff(self) -> float:
        """The relative error of rounding one term of an output element."""
        return FORMATS[self.dtype].roundoff

    @property
    def seed_of_inputs(self) -> str:
        """A refill must not bring back an earlier case's data, which a kernel may have kept."""
        return f"{self.seed} refill" if self.is_refill else str(self.seed)

    def plainly_launched(self) -> Self:
        """How often a case is launched, and in which way, makes no difference to its arguments."""
        return replace(self, repeat=2, is_refill=False, graph=False, memcheck=False)

    @property
    def is_extreme(self) -> bool:
        return self.data in get_args(_ExtremeData)

    @property
    def is_exact(self) -> bool:
        """Whether a sound kernel rounds nothing but its outputs."""
        return False

    @property
    def work(self) -> int:
        """The number of multiplications in the reference, or 0 if unknown."""
        return 0

    @property
    def flops(self) -> int:
        """Two for each multiplication that the result depends on, or 0 if unknown."""
        return 2 * self.work

    @property
    def speed_up(self) -> float:
        """The peak tensor core rate for this case, divided by the dense 16-bit rate."""
        return 2 / FORMATS[self.dtype].width

    @property
    def bytes_read(self) -> int:
        """The fewest bytes that any kernel has to read."""
        return sum(operand.size for operand in self.operands.values() if not operand.output)

    @property
    def scratch_bytes(self) -> int:
        """The memory that the reference needs, besides copies of the operands."""
        return 0

    @property
    def bitwise(self) -> tuple[str, ...]:
        """The outputs that any kernel must repeat bit for bit."""
        return ()


def wanted(**features: object) -> set[str]:
    return {name for name, is_needed in features.items() if is_needed}
