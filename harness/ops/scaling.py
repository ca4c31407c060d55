"""The scales of a low-precision GEMM, and the values that its matrices stand for."""

import math
from typing import TYPE_CHECKING, Literal, NamedTuple

from harness.ops.case import Operand
from harness.ops.dtypes import Storage

if TYPE_CHECKING:
    from torch import Tensor

ScalingName = Literal["none", "tensor", "row", "block", "mx", "nv"]

_FP4 = [sign * size for sign in (1, -1) for size in (0, 0.5, 1, 1.5, 2, 3, 4, 6)]  # By their bits.
_RANGE = 1 / 8, 2


class Scaling(NamedTuple):
    """How many elements along m, n and k share one scale. 0 stands for all."""

    m: int
    n: int
    k: int
    dtype: Storage = "fp32"

    def for_sizes(self, m: int, n: int, k: int) -> "Scaling":
        return Scaling(self.m or m, self.n or n, self.k or k, self.dtype)

    def of_a(self, *shape: int) -> Operand:
        return self._operand(shape, (self.m, self.k), k_dim=-1)

    def of_b(self, *shape: int) -> Operand:
        return self._operand(shape, (self.k, self.n), k_dim=-2)

    def _operand(self, shape: tuple[int, ...], block: tuple[int, int], k_dim: int) -> Operand:
        """The layouts are those that Hopper's kernels and the MX formats use."""
        counts = (math.ceil(size / step) for size, step in zip(shape[-2:], block, strict=True))
        order = [*range(len(shape))]
        if (k_dim == -1) == (self.dtype == "fp32"):
            order[-2:] = order[-1], order[-2]
        sizes = *shape[:-2], *counts
        return Operand(sizes, self.dtype, order=tuple(order), packed=True, between=_RANGE)


SCALINGS: dict[ScalingName, Scaling] = {
    "tensor": Scaling(0, 0, 0),
    "row": Scaling(1, 1, 0),
    "block": Scaling(1, 128, 128),  # DeepSeek-V3's.
    "mx": Scaling(1, 1, 32, "e8m0"),
    "nv": Scaling(1, 1, 16, "e4m3"),
}


def scaled(matrix: "Tensor", scales: "Tensor", block: tuple[int, int]) -> "Tensor":
    for dim, step in zip((-2, -1), block, strict=True):
        if scales.shape[dim] > 1:  # A single scale broadcasts.
            scales = scales.repeat_interleave(step, dim).narrow(dim, 0, matrix.shape[dim])
    return matrix * scales


def unpacked_fp4(pairs: "Tensor") -> "Tensor":
    """`pairs` has the value of each byte, in a float type. The last dimension doubles."""
    values = pairs.new_tensor([[low, high] for high in _FP4 for low in _FP4])
    return values[pairs.int()].flatten(-2)
