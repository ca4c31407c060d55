"""One case's operands in the arena, with poison values wherever a kernel must not read or write.

The launches of a series share their inputs, but each has its own outputs and workspace. So they
can all be checked afterwards, and a GPU switches between processes once for the whole series.
"""

import itertools
from collections.abc import Callable, Mapping
from random import Random
from typing import Literal

import torch
from torch import Tensor

from harness.codes import Code
from harness.ops.case import Case, Tensors
from harness.ops.dtypes import FORMATS
from harness.runtime.arena import Arena
from harness.runtime.damage import region
from harness.runtime.inputs import torch_dtype
from harness.runtime.layout import GUARD_BYTES, SCATTER_BYTES, Layout, scatter, shift_outputs
from harness.runtime.outcome import Outcome
from harness.runtime.protocol import Buffer, Call
from harness.system.capacity import round_up

PoisonedPart = Literal["workspace", "outputs", "input guards"]

# Each is a NaN in every float format. They differ, so that copying one over another is detected.
_AROUND_INPUTS, _AROUND_OUTPUTS, _UNWRITTEN = 0x7FFF7FFF, 0x7FFB7FFB, -1
_IN_WORKSPACE, _AFTER_WORKSPACE = 0xFF, 0xA5
_BITS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_SERIES_BYTES = 128 << 20  # A series takes no more of the arena, unless it has only one launch.


class GuardedOperands:
    def __init__(self, case: Case, layout: Layout, inputs: Tensors, arena: Arena) -> None:
        self.case, self.layout, self._inputs, self._arena = case, layout, inputs, arena
        self.earlier_inputs: Tensors = {}  # What the buffers held before they were refilled.
        self._last_outputs: Tensors = {}
        self._shifts = list[int]()  # How far each launch's outputs are from the first launch's.
        self._guard = torch.full(
            (GUARD_BYTES,), _AFTER_WORKSPACE, dtype=torch.uint8, device=arena.device
        )
        self._image = torch.empty(layout.end, dtype=torch.uint8, device=arena.device)
        self.poison()
        # Now, so that one wait serves it and the reference.
        self._restore(workspace_bytes=0, launches=min(2, self.longest_series(0)))

    def poison(self, zeroed: PoisonedPart | None = None) -> None:
        """Fills the image that each launch starts from. The `zeroed` part gets zeros instead."""
        self._ready_for: int | None = None  # The workspace's size, if a launch could start now.
        self._output_fill = 0 if zeroed == "outputs" else _UNWRITTEN
        self._workspace_fill = 0 if zeroed == "workspace" else _IN_WORKSPACE
        words, split = self._image.view(torch.int32), self.layout.inputs_end // 4
        words[:split] = 0 if zeroed == "input guards" else _AROUND_INPUTS
        words[split:] = _AROUND_OUTPUTS
        for name, buffer in self.layout.buffers.items():
            bits = _bits(self._image, buffer)
            if name in self._inputs:
                bits.copy_(self._inputs[name].view(bits.dtype))
            else:
                bits.fill_(self._output_fill)

    def has_room_for(self, workspace_bytes: int) -> bool:
        return self._arena.can_hold(self.layout.end + workspace_bytes + GUARD_BYTES)

    def longest_series(self, workspace_bytes: int) -> int:
        return max(1, (_SERIES_BYTES - self.layout.inputs_end) // self._stride(workspace_bytes))

    def reset(self, workspace_bytes: int) -> Call:
        """Makes the arena ready for a launch."""
        return self.reset_for_series(workspace_bytes, 1)[0]

    def reset_for_series(self, workspace_bytes: int, launches: int) -> list[Call]:
        if self._ready_for != workspace_bytes or len(self._shifts) < launches:
            self._restore(workspace_bytes, launches)
        self._ready_for, self._shifts = None, self._shifts[:launches]
        self._arena.synchronize()
        return [self._call(shift_outputs(self.layout, by), workspace_bytes) for by in self._shifts]

    def reset_to_earlier(self, workspace_bytes: int) -> Call:
        call = self.reset(workspace_bytes)
        for name, values in self.earlier_inputs.items():
            bits = _bits(self._arena.bytes, self.layout.buffers[name])
            bits.copy_(values.view(bits.dtype))
        self._arena.synchronize()
        return call

    def scatter(self, workspace_bytes: int, rng: Random) -> tuple[Call, tuple[int, int]]:
        """Moves the operands to new addresses, for timing. Returns the call and a span to flush."""
        layout, flush = scatter(self.layout, rng), self._arena.platform.flush_bytes
        end = self.layout.end + SCATTER_BYTES + round_up(workspace_bytes, GUARD_BYTES)
        self._arena.reserve(end + flush)
        self._scattered, self._ready_for = layout.buffers, None
        self._refill()
        return self._call(layout, workspace_bytes), (end, end + flush)

    def scattered_outputs(self, launch: Callable[[], object]) -> Tensors:
        """Returns the outputs of a launch on the operands that `scatter` last placed."""
        self._refill()
        launch()
        return self._take(self._arena.bytes, self._scattered)

    def take_outputs(self) -> list[Tensors]:
        """Copies each launch's outputs, and poisons them and the workspace. Call `examine` next."""
        (start, end), series = self._workspace, [self._last_outputs]
        self._equalities = list[Tensor]()
        for shift in self._shifts:
            memory, own = self._arena.bytes[shift:], slice(self._own_start(shift), start)
            series.append(outputs := self._take(memory, self.layout.buffers))
            memory[start:end] = self._workspace_fill
            self._equalities.append(
                _are_equal(
                    (memory[own].view(torch.int64), self._image[own].view(torch.int64)),
                    (memory[end : end + GUARD_BYTES], self._guard),
                    *((outputs[name], before) for name, before in series[-2].items()),
                )
            )
        return series[1:]

    def examine(self, series: list[Tensors]) -> tuple[list[Tensors], Outcome | None]:
        """Returns each launch's outputs, and a fault if the kernel changed any other memory.

        An output that is bitwise equal to that of the launch before is replaced by that object.
        """
        (start, end), examined, fault = self._workspace, list[Tensors](), None
        for shift, outputs, equalities in zip(self._shifts, series, self._equalities, strict=True):
            is_intact, is_guarded, *are_unchanged = equalities.tolist()
            unchanged = itertools.compress(self._last_outputs.items(), are_unchanged)
            self._last_outputs = outputs | dict(unchanged)
            examined.append(self._last_outputs)
            if not (fault or is_intact):
                fault = self._stray_write(shift)
            if not (fault or is_guarded):
                detail = f"(the kernel asked for {end - start:,} bytes)"
                fault = Outcome(Code.OUT_OF_BOUNDS, "writes past its workspace", detail)
        self._ready_for = None if fault else end - start
        return examined, fault

    def _stride(self, workspace_bytes: int) -> int:
        """The distance between the outputs of two launches of a series."""
        own_bytes = self.layout.end - self.layout.inputs_end + workspace_bytes + GUARD_BYTES
        return round_up(own_bytes, GUARD_BYTES)

    def _own_start(self, shift: int) -> int:
        """The inputs count as part of the first launch's memory."""
        return self.layout.inputs_end if shift else 0

    def _restore(self, workspace_bytes: int, launches: int) -> None:
        start, end = self._workspace = self.layout.end, self.layout.end + workspace_bytes
        self._shifts = [number * self._stride(workspace_bytes) for number in range(launches)]
        self._arena.reserve(self._shifts[-1] + end + GUARD_BYTES)
        for shift in self._shifts:
            memory, own = self._arena.bytes[shift:], slice(self._own_start(shift), start)
            memory[own] = self._image[own]
            memory[start:end] = self._workspace_fill
            memory[end : end + GUARD_BYTES] = self._guard
        self._ready_for = workspace_bytes

    def _call(self, layout: Layout, workspace_bytes: int) -> Call:
        workspace = layout.end, layout.end + workspace_bytes
        names = layout.names, self.case.outputs, self.case.unused_arguments
        return Call(layout.arguments, workspace, self._arena.shared, *names)

    def _refill(self) -> None:
        for name, old in self.layout.buffers.items():
            new = self._scattered[name]
            self._arena.bytes[new.start : new.end] = self._image[old.start : old.end]
        self._arena.synchronize()

    def _take(self, memory: Tensor, buffers: Mapping[str, Buffer]) -> Tensors:
        outputs = Tensors()
        for name in self.case.outputs:
            bits = _bits(memory, buffers[name])
            copy = bits.clone(memory_format=torch.contiguous_format)
            outputs[name] = copy.view(torch_dtype(buffers[name].dtype))
            bits.fill_(self._output_fill)
        return outputs

    def _stray_write(self, shift: int) -> Outcome:
        """Says where one launch of the series wrote outside its outputs."""
        buffers, memory = self.layout.buffers, self._arena.bytes[shift : shift + self.layout.end]
        changed = (memory != self._image).view(torch.uint8)
        changed[: self._own_start(shift)] = 0
        for name in self._inputs:
            if (mask := _bits(changed, buffers[name]) != 0).any():
                detail = f"(in {region(mask)})"
                return Outcome(Code.INPUT_CHANGED, f"changes its input {name}", detail)
        position = int(changed.argmax())

        def distance(name: str) -> int:
            return max(buffers[name].start - position, position - buffers[name].end)

        name = min(buffers, key=distance)
        buffer = buffers[name]
        if position < buffer.start:
            where = "before the start"
        else:
            where = "between the rows" if position < buffer.end else "past the end"
        element = (position - buffer.start) // FORMATS[buffer.dtype].width
        detail = f"(first at offset {element:,})"
        return Outcome(Code.OUT_OF_BOUNDS, f"writes {where} of {name}", detail)


def are_same(one: Tensors, other: Tensors) -> bool:
    """Whether `examine` has found the outputs bitwise equal. If not, they may still be."""
    return all(one[name] is other[name] for name in one)


def differences(one: Tensor, other: Tensor) -> Tensor:
    """Returns a mask of the elements whose bits differ."""
    return _as_bits(one) != _as_bits(other)


def _are_equal(*pairs: tuple[Tensor, Tensor]) -> Tensor:
    """Compares bits. torch.equal would wait for a GPU, which hands the GPU to another process."""
    bits = [(_as_bits(one), _as_bits(other)) for one, other in pairs]
    if bits[0][0].is_cuda:
        return torch.stack([(one == other).all() for one, other in bits])
    return torch.tensor([torch.equal(one, other) for one, other in bits])


def _as_bits(tensor: Tensor) -> Tensor:
    return tensor.view(_BITS[tensor.element_size()])


def _bits(memory: Tensor, buffer: Buffer) -> Tensor:
    span = memory[buffer.start : buffer.end].view(_BITS[FORMATS[buffer.dtype].width])
    return span.as_strided(buffer.shape, buffer.strides)
