"""Compares a kernel's outputs with a float64 reference.

A fixed tolerance is too tight for one shape and too loose for the next. So the limit is a multiple
of plain torch's error on the same inputs in the same precision. Under a causal mask one row can be
100 times larger than another, so errors are measured in units of each row's rounding error.
"""

import math
from collections import defaultdict
from collections.abc import Mapping

import torch
from msgspec.structs import replace
from torch import Tensor
from torch.linalg import vector_norm
from torch.utils.weak import WeakTensorKeyDictionary

from harness.ops.case import Case, Tensors
from harness.ops.dtypes import FORMATS, NEGLIGIBLE, Dtype
from harness.ops.softmax import exactly
from harness.results.figures import Deviation
from harness.runtime.damage import count, first, region, sketch
from harness.runtime.discrete import ExpectedSteps
from harness.runtime.inputs import torch_dtype

_FEWEST_ROWS, _FEWEST_ELEMENTS = 32, 2048  # The mean error of a smaller output is mostly chance.
_BEYOND_CHANCE = 6  # Standard deviations.


class Oracle:
    """Raises ValueError if the reference is not finite, or does not fit in an output's dtype."""

    def __init__(self, case: Case, inputs: Tensors, tolerance: Mapping[str, float]) -> None:
        exact = _exact(case, inputs)
        self._spoilt = dict[str, tuple[Tensor, Tensor]]()  # A mask, and values for its elements.
        if case.data == "nonfinite":  # The limits are those of the case without these values.
            inputs = {name: tensor.float().nan_to_num(0, 0, 0) for name, tensor in inputs.items()}
            spoilt, exact = exact, _exact(case, inputs)
            for name, values in exact.items():
                self._spoilt[name] = values.isfinite() & ~spoilt[name].isfinite(), values.clone()
        singles = {name: tensor.float() for name, tensor in inputs.items()}
        slack = {name: value.amax(-1) for name, value in case.slack(singles).items()}
        plain = case.reference(singles, _narrow)
        self._expected = [
            _kind(case, n)(case, n, exact[n], plain[n], slack[n], tolerance.get(n, case.tolerance))
            for n in case.outputs
        ]
        for expected in self._expected:
            if isinstance(expected, _Expected):
                expected.read_summary(case)
        self._compared = defaultdict[str, WeakTensorKeyDictionary](WeakTensorKeyDictionary)

    def compare(self, outputs: Tensors) -> tuple[Deviation, ...]:
        """Remembers the result for each tensor, so do not change a tensor after comparing it."""
        fresh = [e for e in self._expected if outputs[e.name] not in self._compared[e.name]]
        values = {each.name: self._unspoilt(each.name, outputs[each.name]) for each in fresh}
        measured = {e: e.measure(values[e.name]) for e in fresh if isinstance(e, _Expected)}
        for each in fresh:
            self._compared[each.name][outputs[each.name]] = (
                each.compare(values[each.name], measured[each])
                if isinstance(each, _Expected)
                else each.compare(values[each.name])
            )
        return tuple(self._compared[each.name][outputs[each.name]] for each in self._expected)

    def count_unlike(self, outputs: Tensors, others: Tensors) -> int:
        """Counts the wrong elements of `outputs` whose value differs from that in `others`."""
        return sum(e.count_unlike(outputs[e.name], others[e.name]) for e in self._expected)

    def _unspoilt(self, name: str, output: Tensor) -> Tensor:
        """An element that must not be finite becomes right if it is not, and NaN if it is."""
        if name not in self._spoilt:
            return output
        mask, values = self._spoilt[name]
        return values.masked_fill(output.isfinite(), math.nan).to(output.dtype).where(mask, output)


class _Expected:
    """Queues work on the GPU in one method, and reads the result in the next.

    That way all outputs share one wait. Each wait hands the GPU to another process.
    """

    def __init__(
        self, case: Case, name: str, exact: Tensor, plain: Tensor, slack: Tensor, tolerance: float
    ) -> None:
        self.name, self._tolerance = name, tolerance
        stored = FORMATS[case.operands[name].dtype]
        # A row with no keys has a log-sum-exp of minus infinity.
        self._void = exact.isneginf() if "empty" in case.needs() else None
        self._exact = exact if self._void is None else exact.masked_fill_(self._void, 0)
        self._signs = exact.sign().to(torch.int8)
        largest = vector_norm(exact, math.inf, -1)

        unit = largest * (stored.roundoff + case.accumulation) + slack + stored.underflow
        if case.is_exact:
            unit.fill_(NEGLIGIBLE)
        errors = self._errors(plain).nan_to_num_(0, 0, 0)  # An overflow in torch sets no limit.
        torchs_errors = vector_norm(errors, math.inf, -1)
        in_units = (torchs_errors / unit).max().clamp(min=1)
        # A small row in which torch does badly must not loosen the limits of the large rows.
        largest_allowed = torchs_errors.maximum(unit).max()
        self._limits = (unit * in_units).minimum(largest_allowed) * self._tolerance

        self._summary = torch.stack(
            [
                largest.max(),
                self._limits.max(),
                vector_norm(exact, 1),
                errors.mul_(self._signs).sum(),
                vector_norm(vector_norm(exact, 2, -1) / self._limits),
            ]
        )

    def read_summary(self, case: Case) -> None:
        top, loosest, self._magnitude, torchs_drift, size_in_limits = self._summary.tolist()
        name, dtype = self.name, case.operands[self.name].dtype
        if not math.isfinite(top + loosest):
            raise ValueError(f"the reference's {name} is not finite")
        if top > torch.finfo(torch_dtype(dtype)).max:
            raise ValueError(f"the reference's {name} reaches {top:.3g}, which {dtype} cannot hold")

        size, rows = self._exact.numel(), self._limits.numel()
        roundoff = max(FORMATS[dtype].roundoff, case.roundoff)
        self._rounding = (roundoff + case.accumulation) * self._tolerance
        noise = max(roundoff / 2, case.accumulation) * size_in_limits / math.sqrt(size)
        has_means = rows >= _FEWEST_ROWS and size >= _FEWEST_ELEMENTS and not case.is_exact
        self._unavoidable = noise if has_means else None
        # Truncating instead of rounding loses 0.7 of the roundoff on average.
        drift = roundoff / 4 + case.accumulation + self._share(abs(torchs_drift))
        # With other input data, a correct kernel may round every row in the same direction.
        is_normal = case.data == "normal" and not case.saved
        self._bias_limit = drift * self._tolerance / 2 if is_normal else None

    def measure(self, output: Tensor) -> Tensor:
        errors = self._errors(output)
        extremes = self._extremes(errors)
        typical = vector_norm(vector_norm(errors, 2, -1) / self._limits)
        drifts = errors.mul_(self._signs).sum(-1)
        return torch.stack([*extremes, typical, drifts.sum(), vector_norm(drifts)])

    def compare(self, output: Tensor, measured: Tensor) -> Deviation:
        error, limit, margin, spread, drift, chance = measured.tolist()
        deviation = Deviation(self.name, error, limit, output.numel(), margin=margin)
        if math.isfinite(margin):
            deviation = replace(
                deviation,
                typical=spread / math.sqrt(output.numel()),
                unavoidable=self._unavoidable,
                tolerance=self._tolerance,
                bias=self._share(drift),
                bias_limit=self._bias_limit if abs(drift) > _BEYOND_CHANCE * chance else None,
            )
        return deviation if margin <= 1 else self._damage(deviation, output)

    def count_unlike(self, output: Tensor, other: Tensor) -> int:
        is_wrong = ~(self._errors(output).abs_() <= self._limits[..., None])
        other = other.to(torch.float64, copy=True)
        # Wrong values can be far larger than right values, and so have larger rounding errors.
        rounding = vector_norm(other.nan_to_num(0, 0, 0), math.inf, -1) * self._rounding
        neither_is_finite = ~output.isfinite() & ~other.isfinite()
        is_near = other.sub_(output).abs_() <= 2 * (self._limits + rounding)[..., None]
        return count(is_wrong & ~is_near & ~neither_is_finite)

    def _damage(self, deviation: Deviation, output: Tensor) -> Deviation:
        errors = self._errors(output).abs_()
        wrong, not_finite = ~(errors <= self._limits[..., None]), ~(errors < math.inf)
        extremes = self._extremes(errors.masked_fill_(not_finite, 0))
        error, limit, margin = torch.stack(extremes).tolist()
        as_bits = output.view(torch.int16 if output.element_size() == 2 else torch.int32)
        return replace(
            deviation,
            error=error,
            limit=limit,
            margin=margin,
            wrong=count(wrong),
            not_finite=count(not_finite),
            unwritten=count(as_bits == -1),
            first_wrong=first(wrong),
            region=region(wrong),
            shape=tuple(wrong.shape),
            map=sketch(wrong),
        )

    def _extremes(self, errors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the largest error, that error's limit, and the margin."""
        by_row = vector_norm(errors, math.inf, -1)
        largest, row = by_row.flatten().max(0)
        return largest, self._limits.take(row), (by_row / self._limits).max()

    def _errors(self, output: Tensor) -> Tensor:
        errors = output.double().sub_(self._exact)
        if self._void is None:
            return errors
        return errors.where(~self._void, torch.where(output.isinf(), 0.0, math.inf))

    def _share(self, total: float) -> float:
        return total / self._magnitude if self._magnitude else 0.0


def _exact(case: Case, inputs: Tensors) -> Tensors:
    return case.reference({name: tensor.double() for name, tensor in inputs.items()}, exactly)


def _kind(case: Case, output: str) -> type[_Expected | ExpectedSteps]:
    return ExpectedSteps if FORMATS[case.operands[output].dtype].is_discrete else _Expected


def _narrow(values: Tensor, dtype: Dtype) -> Tensor:
    if dtype == "tf32":  # Round to nearest: add half a unit in the last place, then drop 13 bits.
        return (values.view(torch.int32) + (1 << 12)).bitwise_and_(-1 << 13).view(torch.float32)
    return values.to(torch_dtype(dtype)).float()
