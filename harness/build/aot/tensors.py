"""What the user's function gets in place of a torch tensor."""

import math
from collections.abc import Sequence
from typing import Any, NoReturn

from harness.build.aot.request import GlueError
from harness.build.aot.symbols import Number, Symbol, Trace, code_of, example_of
from harness.ops.dtypes import FORMATS, Storage
from harness.runtime.protocol import Buffer


class SymbolicTensor:
    """Has the part of torch's interface that describes a tensor. Its values cannot be read."""

    device, is_cuda, requires_grad = "cuda", True, False

    def __init__(
        self, address: Symbol, storage: Storage, shape: Sequence[Number], strides: Sequence[Number]
    ) -> None:
        self._address, self.storage = address, storage
        self.shape, self._strides, self.ndim = tuple(shape), tuple(strides), len(shape)

    @classmethod
    def of_argument(cls, trace: Trace, code: str, buffer: Buffer) -> "SymbolicTensor":
        """The type, the rank and the contiguous dimension are constants of the trace."""
        trace.guard(f"{code}.dtype == {FORMATS[buffer.dtype].code}")
        trace.guard(f"{code}.rank == {len(buffer.shape)}")
        shape = [Symbol(trace, f"{code}.size[{dim}]", n) for dim, n in enumerate(buffer.shape)]
        strides: list[Number] = [
            Symbol(trace, f"{code}.stride[{dim}]", n) for dim, n in enumerate(buffer.strides)
        ]
        if contiguous := [dim for dim, stride in enumerate(buffer.strides) if stride == 1]:
            dim = max(reversed(contiguous), key=buffer.shape.__getitem__)
            trace.guard(f"{code}.stride[{dim}] == 1")
            strides[dim] = 1
        return cls(
            Symbol(trace, f"int64_t({code}.data)", buffer.start), buffer.dtype, shape, strides
        )

    @property
    def dtype(self) -> Any:
        import torch  # Many functions need no torch.

        return getattr(torch, FORMATS[self.storage].torch_name)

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
        return self.transpose(-2, -1)

    T = mT = property(t)  # noqa: N815 - These are torch's names.

    def view(self, *sizes: Any) -> "SymbolicTensor":
        shape = _as_shape(sizes)
        known = math.prod(size for size in shape if example_of(size) != -1)
        shape = [self.numel() // known if example_of(size) == -1 else size for size in shape]
        return SymbolicTensor(self.contiguous()._address, self.storage, shape, _packed(shape))

    reshape = view

    def __getitem__(self, index: Number) -> "SymbolicTensor":
        if not isinstance(index, Symbol | int):
            raise GlueError("a tensor can be indexed only by one whole number")
        rows = index + self.shape[0] if index < 0 else index
        address = self._address + rows * self._strides[0] * self.element_size()
        return SymbolicTensor(address, self.storage, self.shape[1:], self._strides[1:])

    def new_empty(self, *sizes: Any, dtype: Any = None) -> "SymbolicTensor":
        """Takes the memory from the workspace."""
        shape, storage = _as_shape(sizes), _storage_of(dtype) if dtype else self.storage
        size = math.prod(shape, start=FORMATS[storage].width)
        return SymbolicTensor(self._address.trace.reserve(size), storage, shape, _packed(shape))

    def new_zeros(self, *sizes: Any, dtype: Any = None) -> "SymbolicTensor":
        return self.new_empty(*sizes, dtype=dtype).zero_()

    def zero_(self) -> "SymbolicTensor":
        size = code_of(self.contiguous().numel() * self.element_size())
        self._address.trace.steps.append(f"kh::zero(context, {self._address}, {size})")
        return self

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"a tensor has no `{name}` when it is compiled ahead of time")

    @classmethod
    def __torch_function__(cls, function: Any, *_: Any, **__: Any) -> NoReturn:
        advice = "Write into the outputs, and get scratch memory from x.new_empty()"
        raise GlueError(f"torch's {function.__name__}() cannot be compiled ahead of time. {advice}")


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
