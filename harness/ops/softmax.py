"""The softmax that the references of attention's forward and backward passes share."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from harness.ops.case import Narrow, Tensors
from harness.ops.dtypes import FORMATS, FP32_ROUNDOFF, Dtype

if TYPE_CHECKING:
    from torch import Tensor

MAX_SCORES = 1 << 25  # Computed at a time, unless a single head has more.
_FAST_TANH = 2**-11  # The relative error of a GPU's tanh instruction.


class Heads(Struct):
    """A slice of k's heads. `heads[name]` is an input, as [batch, heads, gqa or 1, tokens, dim]."""

    inputs: Tensors
    hidden: "Tensor"  # [queries, keys]: true where a query does not see a key.
    scale: float
    dtype: Dtype
    score_dtype: Dtype
    has_empty_rows: bool  # Whether any query sees no key.
    softcap: float | None = None
    distances: "Tensor | None" = None  # [queries, keys], for ALiBi.
    which: slice = slice(None)

    def __getitem__(self, name: str) -> "Tensor":
        heads, whole = self.inputs["k"].shape[2], self.inputs[name]
        if whole.dim() == 1:  # One value for each head.
            whole = whole.view(1, 1, -1, 1)
        grouped = whole.view(*whole.shape[:2], heads, -1, whole.shape[3])
        return grouped[:, :, self.which].movedim(1, 3)

    def softmax(self, narrow: Narrow) -> tuple["Tensor", "Tensor"]:
        """Returns the scores and their weights. A row that sees no key has weights of 0."""
        scores = narrow((self["q"] @ self["k"].mT).mul_(self.scale), self.score_dtype)
        if self.softcap:
            scores.div_(self.softcap).tanh_().mul_(self.softcap)
        if self.distances is not None:
            scores.sub_(self["alibi_slopes"] * self.distances)
        scores.masked_fill_(self.hidden, -math.inf)
        if "sinks" in self.inputs:
            weights = (scores - self.log_sum_exp(scores)[..., None]).exp_()
        else:
            weights = scores.softmax(-1)
        if self.has_empty_rows:
            weights.masked_fill_(self.hidden, 0)
        return scores, narrow(weights, self.dtype)

    def log_sum_exp(self, scores: "Tensor") -> "Tensor":
        of_keys = scores.logsumexp(-1)
        return of_keys.logaddexp(self["sinks"][..., 0]) if "sinks" in self.inputs else of_keys

    def uncertain_softmax(self) -> tuple["Tensor", "Tensor"]:
        """Returns the weights, and the share of each weight that rounding can lose."""
        scores, weights = self.softmax(exactly)
        head_dim = self.inputs["k"].shape[-1]
        longest = math.prod(self[name].norm(dim=-1).max() for name in "qk")
        in_the_sum = longest * (FP32_ROUNDOFF * self.scale * math.sqrt(head_dim) / 2)
        if self.distances is not None:  # Kernels add the bias in fp32, whatever the type.
            scores.add_(bias := self["alibi_slopes"] * self.distances)
            in_the_sum = bias.mul_(2 * FP32_ROUNDOFF).add_(in_the_sum)
        if "sinks" in self.inputs:  # A large sink is the row's maximum, which is subtracted.
            in_the_sum = in_the_sum + self["sinks"].abs() * FP32_ROUNDOFF
        of_the_score = FORMATS[self.score_dtype].roundoff / 2
        if self.softcap:
            of_the_score += FP32_ROUNDOFF if self.dtype == "fp32" else _FAST_TANH
        in_the_score = scores.masked_fill_(self.hidden, 0).abs_().mul_(of_the_score)
        return weights, in_the_score.add_(in_the_sum + FORMATS[self.dtype].roundoff)

    def underflow(self, name: str) -> "Tensor":
        """What a product with this input loses if the other factor's smallest values become 0."""
        return self[name].abs().sum(-2, keepdim=True) * FORMATS[self.dtype].underflow

    def in_slices(self, compute: Callable[["Heads"], Tensors]) -> Tensors:
        """Joins what `compute` returns for a few heads at a time. All at once takes gigabytes."""
        batch, heads, gqa, *_ = self["q"].shape
        step, results = max(1, MAX_SCORES // (batch * gqa * self.hidden.numel())), Tensors()
        for start in range(0, heads, step):
            for name, part in compute(replace(self, which=slice(start, start + step))).items():
                if step >= heads:
                    results[name] = part
                    continue
                if not start:
                    results[name] = part.new_empty(batch, heads, *part.shape[2:])
                results[name][:, start : start + step] = part
        by_head = {name: whole.flatten(1, 2) for name, whole in results.items()}
        return {name: t.transpose(1, 2) if t.dim() == 4 else t for name, t in by_head.items()}


def exactly(values: "Tensor", _dtype: str) -> "Tensor":
    """The `Narrow` that rounds nothing."""
    return values
