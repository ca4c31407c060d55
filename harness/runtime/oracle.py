"""Judges a kernel's outputs against a float64 reference.

A fixed tolerance is too tight for one shape and too loose for the next. So the limit is what a
sound implementation in the same precision loses on these very inputs, with a margin.
"""

import math
from collections.abc import Mapping

import torch

from harness.ops.op import Case, Op
from harness.runtime.protocol import Deviation

_MARGIN = 2


class Oracle:
    def __init__(self, op: Op, case: Case, inputs: Mapping[str, torch.Tensor]) -> None:
        self._exact = op.reference(case, {name: tensor.double() for name, tensor in inputs.items()})
        plain = op.reference(case, inputs)
        self._limits = {
            name: _limit(exact, plain[name], op.depth(case)) for name, exact in self._exact.items()
        }

    def compare(self, outputs: Mapping[str, torch.Tensor]) -> tuple[Deviation, ...]:
        return tuple(self._deviation(name, outputs[name]) for name in self._exact)

    def _deviation(self, name: str, output: torch.Tensor) -> Deviation:
        errors = (output.double() - self._exact[name]).abs()
        finite = errors.isfinite()
        wrong = ~finite | (errors > self._limits[name])
        return Deviation(
            tensor=name,
            error=float(errors.where(finite, 0).max()),
            limit=self._limits[name],
            size=output.numel(),
            wrong=int(wrong.sum()),
            not_finite=int((~finite).sum()),
            first_wrong=tuple(wrong.nonzero()[0].tolist()) if wrong.any() else None,
        )


def _limit(exact: torch.Tensor, plain: torch.Tensor, depth: int) -> float:
    scale = float(exact.abs().max())
    torchs_error = float((plain.double() - exact).abs().max())
    # On a small case torch can be lucky, and it sums in a kinder order than a plain loop does.
    one_rounding = _roundoff(plain.dtype) * scale
    long_sum = _roundoff(torch.float32) * math.sqrt(depth) * scale
    return _MARGIN * max(torchs_error, one_rounding, long_sum)


def _roundoff(dtype: torch.dtype) -> float:
    return torch.finfo(dtype).eps / 2
