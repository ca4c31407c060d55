"""What the user's function gets in place of a torch tensor."""

import functools
import math
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from harness.build.aot.program import TracedProgram
from harness.build.aot.request import GlueError
from harness.build.aot.symbols import Number, Symbol, Trace, code_of, example_of
from harness.ops.dtypes import FORMATS, Storage
from harness.runtime.protocol import Buffer


class _TracedDevice(str):
    """Tells a traced tensor's device from the real "cuda", on which fake tensors may be made."""

    type, index = "cuda", 0  # type: ignore[assignment]


class SymbolicTensor:
    """Has the part of torch's interface that describes a tensor. Its values cannot be read."""

    device, is_cuda, requires_grad = _TracedDevice("cuda"), True, False

    def __init__(
        self, address: Symbol, storage: Storage, shape: Sequence[Number], strides: Sequence[Number]
    ) -> None:
        self._address, self.storage = address, storage
        self.shape, self._strides, self.ndim = tuple(shape), tuple(strides), len(shape)

    @classmethod
    def of_argument(
        cls, trace: Trace, code: str, buffer: Buffer, order: Sequence[int]
    ) -> "SymbolicTensor":
        """The type, the rank and the contiguous dimension are constants of the trace."""
        trace.guard(f"{code}.dtype == {FORMATS[buffer.dtype].code}")
        trace.guard(f"{code}.rank == {len(buffer.shape)}")
        shape = [Symbol(trace, f"{code}.size[{dim}]", n) for dim, n in enumerate(buffer.shape)]
        strides: list[Number] = [
            Symbol(trace, f"{code}.stride[{dim}]", n) for dim, n in enumerate(buffer.strides)
        ]
        for dim in (order or range(len(shape)))[-1:]:
            trace.guard(f"{code}.stride[{dim}] == 1")
            strides[dim] = 1
        return cls(
            Symbol(trace, f"int64_t({code}.data)", buffer.start), buffer.dtype, shape, strides
        )

    @property
    def dtype(self) -> Any:
        import torch  # Many functions need no torch.

        return getattr(torch, FORMATS[self.storage].torch_name)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """Makes `isinstance(x, torch.Tensor)` true."""
        return getattr(sys.modules.get("torch"), "Tensor", SymbolicTensor)

    def __len__(self) -> int:
        return int(self.shape[0])

    def data_ptr(self) -> Symbol:
        return self._address

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]

    def stride(self, dim: int | None = None) -> Any:
        return self._strides if dim is None else self._strides[dim]

    def dim(self) -> int:
        return self.ndim

    def numel(self) -> Any:
        return math.prod(self.shape)

    def element_size(self) -> int:
        return FORMATS[self.storage].width

    def span_bytes(self) -> Any:
        """From the first element to the end of the last."""
        steps = (
            stride * (size - 1) for size, stride in zip(self.shape, self._strides, strict=True)
        )
        return (sum(steps) + 1) * self.element_size()

    def is_contiguous(self) -> bool:
        pairs = zip(self.shape, self._strides, _packed(self.shape), strict=True)
        return _all([(stride == packed) | (size == 1) for size, stride, packed in pairs])

    def contiguous(self) -> "SymbolicTensor":
        if not self.is_contiguous():
            raise NotImplementedError("the tensors must be contiguous")
        return self

    def permute(self, *dims: int) -> "SymbolicTensor":
        shape, strides = ([values[dim] for dim in dims] for values in (self.shape, self._strides))
        return SymbolicTensor(self._address, self.storage, shape, strides)

    def transpose(self, one: int, other: int) -> "SymbolicTensor":
        dims = list(range(self.ndim))
        dims[one], dims[other] = dims[other], dims[one]
        return self.permute(*dims)

    def t(self) -> "SymbolicTensor":
        return self.permute(*reversed(range(self.ndim)))

    T = property(t)
    mT = property(lambda self: self.transpose(-2, -1))  # noqa: N815 - This is torch's name.

    def view(self, *sizes: Any) -> "SymbolicTensor":
        shape = _as_shape(sizes)
        if not all(isinstance(size, int) for size in shape):
            raise GlueError("view() takes only sizes when it is compiled ahead of time")
        known = math.prod(size for size in shape if example_of(size) != -1)
        shape = [self.numel() // known if example_of(size) == -1 else size for size in shape]
        if math.prod(shape) != self.numel():
            raise GlueError(f"a tensor of shape {self.shape} cannot get the shape {tuple(shape)}")
        strides = _packed(shape) if self.is_contiguous() else self._strides_for(shape)
        return SymbolicTensor(self._address, self.storage, shape, strides)

    def _strides_for(self, shape: Sequence[Number]) -> list[Number]:
        """Shares out the new dimensions among the runs of old ones that have no gap inside."""
        sizes, strides = list(shape), list[Number]()
        step: Any = self._strides[-1]
        length: Any = 1
        filled: Any = 1
        for dim in reversed(range(self.ndim)):
            length *= self.shape[dim]
            if dim and (self.shape[dim - 1] == 1) | (self._strides[dim - 1] == length * step):
                continue
            while sizes and (filled < length) | (sizes[-1] == 1):
                strides.insert(0, filled * step)
                filled *= sizes.pop()
            if filled != length:
                raise NotImplementedError("the tensor would have to be copied")
            step, length, filled = self._strides[dim - 1], 1, 1
        return strides

    reshape = view

    def flatten(self, start_dim: int = 0, end_dim: int = -1) -> "SymbolicTensor":
        start, end = start_dim % self.ndim, end_dim % self.ndim + 1
        return self.view(*self.shape[:start], math.prod(self.shape[start:end]), *self.shape[end:])

    def unsqueeze(self, dim: int) -> "SymbolicTensor":
        return self[(*[slice(None)] * (dim % (self.ndim + 1)), None)]

    def __getitem__(self, index: Any) -> "SymbolicTensor":
        items = list(index) if isinstance(index, tuple) else [index]
        rest = [slice(None)] * (self.ndim - sum(i is not None and i is not ... for i in items))
        at = next((at for at, item in enumerate(items) if item is ...), len(items))
        items[at : at + 1] = rest
        dims = list(zip(self.shape, self._strides, strict=True))
        offset, kept = 0, list[tuple[Any, Any]]()
        for item in items:
            if item is None:
                kept.append((1, math.prod(dims[0]) if dims else 1))
                continue
            size, stride = dims.pop(0)
            start, length = _selected(item, size)
            offset += start * stride
            kept += [] if length is None else [(length, stride)]
        shape, strides = ([pair[which] for pair in kept] for which in (0, 1))
        address = self._address + offset * self.element_size()
        return SymbolicTensor(address, self.storage, shape, strides)

    def new_empty(self, *sizes: Any, dtype: Any = None) -> "SymbolicTensor":
        return _new(self._address.trace, sizes, _storage_of(dtype) if dtype else self.storage)

    def new_zeros(self, *sizes: Any, dtype: Any = None) -> "SymbolicTensor":
        return self.new_empty(*sizes, dtype=dtype).zero_()

    def zero_(self) -> "SymbolicTensor":
        size = code_of(self.contiguous().numel() * self.element_size())
        self._address.trace.steps.append(f"kh::zero(context, {self._address.code}, {size})")
        return self

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"a tensor has no `{name}` when it is compiled ahead of time")

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, args: Any, kwargs: Any = None) -> Any:
        if function.__name__ in ("empty_like", "zeros_like"):
            new = args[0].new_empty(args[0].shape, dtype=(kwargs or {}).get("dtype"))
            return new.zero_() if function.__name__ == "zeros_like" else new
        advice = "Write into the outputs, and get scratch memory from x.new_empty()"
        raise GlueError(f"torch's {function.__name__}() cannot be compiled ahead of time. {advice}")


@functools.cache
def intercept_allocations(program: TracedProgram) -> None:
    """Makes `torch.empty` and `torch.zeros` use the workspace, if they get a tensor's device."""
    import torch

    def allocate(real: Any, *sizes: Any, **options: Any) -> Any:
        if not isinstance(options.get("device"), _TracedDevice):
            return real(*sizes, **options)
        storage = _storage_of(options.get("dtype") or torch.get_default_dtype())
        new = _new(program.trace, sizes or options["size"], storage)
        return new.zero_() if real.__name__ == "zeros" else new

    for name in ("empty", "zeros"):
        real = getattr(torch, name)
        setattr(torch, name, functools.wraps(real)(functools.partial(allocate, real)))


def _new(trace: Trace, sizes: Sequence[Any], storage: Storage) -> SymbolicTensor:
    """Takes the memory from the workspace."""
    size = math.prod(shape := _as_shape(sizes), start=FORMATS[storage].width)
    return SymbolicTensor(trace.reserve(size), storage, shape, _packed(shape))


def _selected(item: Any, size: Any) -> tuple[Any, Any]:
    """Returns the first index, and how many follow. That is None if the dimension goes away."""
    if isinstance(item, int):
        if (item < -size) | (item >= size):
            raise IndexError(f"index {item} is out of bounds for a size of {size}")
        return item + size if item < 0 else item, None
    if not isinstance(item, slice) or item.step is not None:
        raise GlueError("a tensor's index can have only numbers, slices with no step, None and ...")

    def clamped(end: Any, default: Any) -> Any:
        return default if end is None else max(end + size, 0) if end < 0 else min(end, size)

    start, stop = clamped(item.start, 0), clamped(item.stop, size)
    return start, stop if item.start is None else max(stop - start, 0)


def _all(conditions: Sequence[Any]) -> bool:
    """Makes one guard of all the conditions, and so at most two paths."""
    whole: Any = True
    for condition in conditions:
        whole &= condition
    return bool(whole)


def _as_shape(sizes: Sequence[Any]) -> list[Number]:
    """Like torch, takes a sequence of sizes or the sizes themselves."""
    return list(sizes[0] if sizes and isinstance(sizes[0], tuple | list) else sizes)


def _packed(shape: Sequence[Number]) -> list[Any]:
    return [math.prod(shape[dim + 1 :]) for dim in range(len(shape))]


def _storage_of(dtype: Any) -> Storage:
    for storage, form in FORMATS.items():
        if str(dtype) == f"torch.{form.torch_name}":
            return storage
    raise GlueError(f"a tensor cannot have the type {dtype}")
