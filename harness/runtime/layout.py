"""Where a case's operands lie in the arena: inputs, then outputs, each between two guards."""

from random import Random
from typing import NamedTuple

from msgspec.structs import replace

from harness.ops.case import Case, Operand
from harness.ops.dtypes import FORMATS
from harness.runtime.protocol import Argument, Buffer
from harness.system.capacity import round_up

GUARD_BYTES = 16 << 10
ALIGNMENT = 512
SCATTER_BYTES = 128 << 20  # The most that scattering adds.
_PAGE = 4096
_FAR_ELEMENTS = 9 << 28  # An eighth more than 2**31.


class Layout(NamedTuple):
    buffers: dict[str, Buffer]
    arguments: list[Argument]
    inputs_end: int
    end: int  # Where the workspace starts.
    names: list[str]  # The name of each argument.


def lay_out(case: Case) -> Layout:
    buffers = dict[str, Buffer]()

    def place_all(position: int, outputs: bool) -> int:
        for number, (name, operand) in enumerate(case.operands.items()):
            if operand.output == outputs:
                buffers[name] = _place(case, name, operand, position, case.pad * (1 + number))
                position = round_up(buffers[name].end, ALIGNMENT) + GUARD_BYTES
        return position

    inputs_end = place_all(GUARD_BYTES, outputs=False)
    end = place_all(inputs_end + GUARD_BYTES, outputs=True)
    given = case.arguments()
    arguments = [buffers[n] if isinstance(value, Operand) else value for n, value in given.items()]
    return Layout(buffers, arguments, inputs_end, end, list(given))


def scatter(layout: Layout, rng: Random) -> Layout:
    """Returns the layout with a gap of random size before each operand and the workspace."""
    in_order = sorted(layout.buffers.values(), key=lambda buffer: buffer.start)
    *shifts, last = sorted(rng.randrange(0, SCATTER_BYTES, _PAGE) for _ in range(len(in_order) + 1))
    moved = {
        old: replace(old, start=old.start + shift, end=old.end + shift)
        for old, shift in zip(in_order, shifts, strict=True)
    }
    buffers = {name: moved[old] for name, old in layout.buffers.items()}
    arguments = [moved[each] if isinstance(each, Buffer) else each for each in layout.arguments]
    return layout._replace(buffers=buffers, arguments=arguments, end=layout.end + last)


def _place(case: Case, name: str, operand: Operand, position: int, pad: int) -> Buffer:
    shape, width = operand.shape, FORMATS[operand.dtype].width
    far = case.far_dimension() if name == case.far else None
    pad, offset = (0, 0) if operand.packed else (pad, case.offset)
    strides, span, step = [0] * len(shape), 1, 1
    for dim in reversed(operand.order or range(len(shape))):
        if dim == far:
            step = max(step, round_up(_FAR_ELEMENTS // (shape[dim] - 1), ALIGNMENT))
        strides[dim] = step
        span += step * (shape[dim] - 1)
        step = step * shape[dim] + pad
    start = position + offset * width
    return Buffer(operand.dtype, shape, tuple(strides), start, start + span * width)
