"""One case's operands in the arena, with poison values wherever a kernel must not read or write."""

import itertools
import random
from collections.abc import Callable, Iterator, Mapping
from typing import Literal

import torch
from torch import Tensor

from harness.codes import Code
from harness.ops.case import Case, Tensors
from harness.ops.dtypes import FORMATS
from harness.runtime.arena import USUAL_BYTES, Arena
from harness.runtime.damage import region
from harness.runtime.inputs import torch_dtype
from harness.runtime.layout import GUARD_BYTES, SCATTER_BYTES, Layout, scatter
from harness.runtime.outcome import Outcome
from harness.runtime.protocol import STAMP_BYTES, Buffer, Call, Launch, LaunchAndCopy
from harness.system.capacity import round_up

PoisonedPart = Literal["workspace", "outputs", "input guards"]

# Each is a NaN in every float format. They differ, so that copying one over another is detected.
_AROUND_INPUTS, _AROUND_OUTPUTS, _UNWRITTEN = 0x7FFF7FFF, 0x7FFB7FFB, -1
_IN_WORKSPACE, _AFTER_WORKSPACE = 0xFF, 0xA5
_BITS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
# A series keeps its copies in this part of the arena, out of reach of any ordinary overrun.
_COPIES = range(USUAL_BYTES // 2, USUAL_BYTES)
_IN_PLACE = 0  # The last launch needs no copy.


class GuardedOperands:
    def __init__(self, case: Case, layout: Layout, inputs: Tensors, arena: Arena) -> None:
        self.case, self.layout, self._inputs, self._arena = case, layout, inputs, arena
        self.earlier_inputs: Tensors = {}  # What the buffers held before they were refilled.
        self._last_outputs: Tensors = {}
        self._places = [_IN_PLACE]  # For each launch since the reset, where its memory lies.
        self._guard = torch.full(
            (GUARD_BYTES,), _AFTER_WORKSPACE, dtype=torch.uint8, device=arena.device
        )
        self._image = torch.empty(layout.end, dtype=torch.uint8, device=arena.device)
        self.poison()
        self._restore(workspace_bytes=0)  # Now, so that one wait serves it and the reference.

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
        return self._arena.can_hold(self._span(workspace_bytes))

    def reset(self, workspace_bytes: int) -> Call:
        """Makes the arena ready for a launch."""
        if self._ready_for != workspace_bytes:
            self._restore(workspace_bytes)
        self._ready_for, self._places = None, [_IN_PLACE]
        self._arena.synchronize()
        return self._call(self.layout, self._workspace)

    def room_for_launches(self, workspace_bytes: int) -> int:
        """How many launches a series can have."""
        is_small = self._span(workspace_bytes) <= self._arena.largest_for_series
        return len(self._places_for_copies(workspace_bytes)) if is_small else 0

    def reset_for_series(self, workspace_bytes: int, launches: int) -> list[Launch | LaunchAndCopy]:
        call, size = self.reset(workspace_bytes), self._span(workspace_bytes)
        spare, *copies = self._places_for_copies(workspace_bytes)[:launches]
        self._places = [*copies, _IN_PLACE]
        self._stamp = random.SystemRandom().randrange(1, 1 << 31)  # A user's op may seed `random`.
        copying = (LaunchAndCopy(call, size, c, spare, c == copies[0], self._stamp) for c in copies)
        return [*copying, Launch(call)]

    def keep_finished_launches(self) -> int:
        """For a series that broke off. Returns how many of its launches can still be examined."""

        def is_stamped(place: int) -> bool:
            stamp = self._arena.bytes[place - STAMP_BYTES : place].view(torch.int32)
            return int(stamp) == self._stamp

        self._places = list(itertools.takewhile(is_stamped, self._places[:-1]))
        return len(self._places)

    def reset_to_earlier(self, workspace_bytes: int) -> Call:
        call = self.reset(workspace_bytes)
        for name, values in self.earlier_inputs.items():
            bits = _bits(self._arena.bytes, self.layout.buffers[name])
            bits.copy_(values.view(bits.dtype))
        self._arena.synchronize()
        return call

    def scatter(self, workspace_bytes: int, rng: random.Random) -> tuple[Call, tuple[int, int]]:
        """Moves the operands to new addresses, for timing. Returns the call and a span to flush."""
        layout, flush = scatter(self.layout, rng), self._arena.platform.flush_bytes
        end = self.layout.end + SCATTER_BYTES + round_up(workspace_bytes, GUARD_BYTES)
        self._arena.reserve(end + flush)
        self._scattered, self._ready_for = layout.buffers, None
        self._refill()
        workspace = layout.end, layout.end + workspace_bytes
        return self._call(layout, workspace), (end, end + flush)

    def scattered_outputs(self, launch: Callable[[], object]) -> Tensors:
        """Returns the outputs of a launch on the operands that `scatter` last placed."""
        self._refill()
        launch()
        return self._take(self._arena.bytes, self._scattered)

    def take_outputs(self) -> list[Tensors]:
        """Copies each launch's outputs, and poisons them and the workspace. Call `examine` next."""
        (start, end), series = self._workspace, [self._last_outputs]
        self._arena.bytes[start:end] = self._workspace_fill
        self._equalities = list[Tensor]()
        for memory in (self._arena.bytes[place:] for place in self._places):
            outputs = self._take(memory, self.layout.buffers)
            equalities = _are_equal(
                (memory[:start].view(torch.int64), self._image.view(torch.int64)),
                (memory[end : end + GUARD_BYTES], self._guard),
                *((outputs[name], before) for name, before in series[-1].items()),
            )
            series.append(outputs)
            self._equalities.append(equalities)
        return series[1:]

    def examine(self, series: list[Tensors]) -> Iterator[tuple[Tensors, Outcome | None]]:
        """Yields each launch's outputs, and a fault if it changed any other memory.

        An output that is bitwise equal to that of the launch before is replaced by that object.
        """
        start, end = self._workspace
        for place, outputs, equalities in zip(self._places, series, self._equalities, strict=True):
            is_intact, is_guarded, *are_unchanged = equalities.tolist()
            unchanged = itertools.compress(self._last_outputs.items(), are_unchanged)
            self._last_outputs, fault = outputs | dict(unchanged), None
            if not is_intact:
                fault = self._stray_write(self._arena.bytes[place : place + start] != self._image)
            elif not is_guarded:
                detail = f"(the kernel asked for {end - start:,} bytes)"
                fault = Outcome(Code.OUT_OF_BOUNDS, "writes past its workspace", detail)
            elif place == _IN_PLACE:
                self._ready_for = end - start
            yield self._last_outputs, fault

    def _span(self, workspace_bytes: int) -> int:
        return self.layout.end + workspace_bytes + GUARD_BYTES

    def _places_for_copies(self, workspace_bytes: int) -> range:
        step = round_up(self._span(workspace_bytes) + STAMP_BYTES, GUARD_BYTES)
        return range(_COPIES.start, _COPIES.stop - step + 1, step)

    def _restore(self, workspace_bytes: int) -> None:
        start, end = self._workspace = self.layout.end, self.layout.end + workspace_bytes
        self._arena.reserve(end + GUARD_BYTES)
        memory = self._arena.bytes
        memory[:start] = self._image
        memory[start:end] = self._workspace_fill
        memory[end : end + GUARD_BYTES] = self._guard
        self._ready_for = workspace_bytes

    def _call(self, layout: Layout, workspace: tuple[int, int]) -> Call:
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

    def _stray_write(self, changed: Tensor) -> Outcome:
        """Says where the kernel wrote outside its outputs. `changed` has a flag for each byte."""
        buffers, changed = self.layout.buffers, changed.view(torch.uint8)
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
