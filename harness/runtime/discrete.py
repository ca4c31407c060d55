"""Compares an FP8, integer or boolean output with the reference, element by element.

A limit for each row would be useless here: one rounding of a row's largest FP8 value is more than
most of the row. Instead, a right element is what either reference gives. An 8-bit element near a
rounding boundary may also be one step further, but only a small share of the elements can be there.
"""

import math

import torch
from msgspec.structs import replace
from torch import Tensor

from harness.ops.case import Case
from harness.ops.dtypes import FORMATS
from harness.results.figures import Deviation
from harness.runtime.damage import count, first, region, sketch

_FEWEST_ON_A_BOUNDARY = 0.01  # A share of the elements. Inputs of few bits give many exact ties.
_MOST_DRIFT = 0.25  # Steps for each element. Truncating loses half a step on average.
_BEYOND_CHANCE = 6  # Standard deviations.


class ExpectedSteps:
    """`exact` is the reference of float64 inputs, and `plain` that of the kernel's own inputs."""

    def __init__(
        self, case: Case, name: str, exact: Tensor, plain: Tensor, slack: Tensor, tolerance: float
    ) -> None:
        self.name, self._exact, self._plain = name, exact, plain.double()
        if not (exact.isfinite().all() and plain.isfinite().all()):
            raise ValueError(f"the reference's {name} is not finite")
        dtype, apart = case.operands[name].dtype, (self._plain - exact).abs()
        stored, larger = FORMATS[dtype], exact.abs().maximum(self._plain.abs())
        is_rounded = stored.width == 1 and dtype != "bool"
        self._step = torch.full_like(exact, float(is_rounded))
        self._allowed = self._step
        if stored.roundoff:
            # Not by log2, which on a GPU gives a little less than 3 for 8.
            binade = (larger / (2 * larger.frexp().mantissa)).nan_to_num(0)
            self._step = 2 * (binade * stored.roundoff).clamp(min=stored.underflow)
            # Near zero the steps are finer than the error of a sum.
            excess = (apart - self._step).max().clamp(min=0)
            self._allowed = self._step + tolerance * slack[..., None].maximum(excess)

        # An error crosses a boundary as often as it is large beside a step.
        error = case.error_before_rounding(larger, slack[..., None])
        crossing = (error / self._step).clamp(max=1).mean() if is_rounded else 0
        share = max(float(crossing), count(apart > 0) / exact.numel(), _FEWEST_ON_A_BOUNDARY)
        expected = tolerance * share * exact.numel()
        self._most_off = expected + _BEYOND_CHANCE * math.sqrt(expected)

    def compare(self, output: Tensor) -> Deviation:
        values = _numbers(output)
        errors, is_off, wrong = self._judge(values)
        finite = errors.nan_to_num(0, 0, 0)
        limits = self._allowed.where(self._allowed > 0, 0.5)  # Half, if only one value will do.
        worst = int((finite / limits).argmax())
        error, limit = float(finite.flatten()[worst]), float(limits.flatten()[worst])
        deviation = Deviation(self.name, error, limit, output.numel(), margin=error / limit)
        deviation = self._with_bias(deviation, values)
        if deviation.margin <= 1 and not deviation.is_biased:  # What counts is how many are off.
            deviation = replace(deviation, margin=count(is_off) / self._most_off)
        if not wrong.any():
            return deviation
        return replace(
            deviation,
            wrong=count(wrong),
            not_finite=count(~values.isfinite()),
            unwritten=count(~(errors <= self._allowed) & _is_poison(output)),
            first_wrong=first(wrong),
            region=region(wrong),
            shape=tuple(wrong.shape),
            map=sketch(wrong),
        )

    def count_unlike(self, output: Tensor, other: Tensor) -> int:
        values, others = _numbers(output), _numbers(other)
        is_same = (values == others) | (values.isnan() & others.isnan())
        return count(self._judge(values)[2] & ~is_same)

    def _judge(self, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Returns each element's distance from the nearer reference, and two masks: off, wrong."""
        errors = (values - self._exact).abs().minimum((values - self._plain).abs())
        is_off, is_far = errors != 0, ~(errors <= self._allowed)
        return errors, is_off, is_off if count(is_off) > self._most_off else is_far

    def _with_bias(self, deviation: Deviation, values: Tensor) -> Deviation:
        if not self._step.all() or not (magnitude := float(self._exact.abs().sum())):
            return deviation
        errors = ((values - self._exact) * self._exact.sign()).nan_to_num(0, 0, 0)
        steps = (errors / self._step).clamp(-1, 1)
        drift, chance = abs(float(steps.sum())), float(steps.square().sum().sqrt())
        most = _MOST_DRIFT * steps.numel()
        if drift <= max(most, _BEYOND_CHANCE * chance):
            return deviation
        bias = float(errors.sum()) / magnitude
        return replace(deviation, bias=bias, bias_limit=abs(bias) * most / drift)


def _numbers(output: Tensor) -> Tensor:
    """A boolean's byte is read whole, so that poison does not pass for True."""
    return (output.view(torch.uint8) if output.dtype == torch.bool else output).double()


def _is_poison(output: Tensor) -> Tensor:
    return (output.unsqueeze(-1).view(torch.uint8) == 0xFF).all(-1)
