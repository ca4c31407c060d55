"""The part of attention's references that the forward and the backward pass share."""

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from harness.ops.case import Narrow, Tensors, offsets
from harness.ops.dtypes import FORMATS, FP32_ROUNDOFF

if TYPE_CHECKING:
    import torch
    from torch import Tensor

    from harness.ops.attention import Attention

MAX_SCORES = 1 << 25  # At a time, unless one head has more.


class Heads:
    """Some of k's heads. Its tensors are [batch, heads, gqa or 1, tokens, head_dim]."""

    def __init__(self, case: "Attention", inputs: Tensors, hidden: "Tensor", which: slice) -> None:
        self._case, self._inputs, self._hidden, self._which = case, inputs, hidden, which

    def __getitem__(self, name: str) -> "Tensor":
        batch, tokens, _, head_dim = (whole := self._inputs[name]).shape
        grouped = whole.view(batch, tokens, self._case.heads, -1, head_dim)
        return grouped[:, :, self._which].movedim(1, 3)

    def softmax(self, narrow: Narrow) -> tuple["Tensor", "Tensor"]:
        """The scores and their weights. A row that sees no key has weights of 0."""
        case = self._case
        scores = (self["q"] @ self["k"].mT).mul_(case.softmax_scale)
        scores = narrow(scores, case.score_dtype)
        scores.masked_fill_(self._hidden, -math.inf)
        return scores, narrow(scores.softmax(-1).masked_fill_(self._hidden, 0), case.dtype)

    def uncertain_softmax(self) -> tuple["Tensor", "Tensor"]:
        """The weights, and the share of each that rounding it and its score can lose."""
        case = self._case
        scores, weights = self.softmax(exactly)
        longest = math.prod(self[name].norm(dim=-1).max() for name in "qk")
        in_the_sum = longest * (FP32_ROUNDOFF * case.softmax_scale * math.sqrt(case.head_dim) / 2)
        share = (
            scores.masked_fill_(self._hidden, 0).abs_().mul_(FORMATS[case.score_dtype].roundoff / 2)
        )
        return weights, share.add_(in_the_sum + case.roundoff)

    def underflow(self, name: str) -> "Tensor":
        """What a product with this tensor loses if the other factor's smallest values vanish."""
        return self[name].abs().sum(-2, keepdim=True) * FORMATS[self._case.dtype].underflow


def exactly(values: "Tensor", _dtype: str) -> "Tensor":
    return values


def over_heads(case: "Attention", inputs: Tensors, compute: Callable[[Heads], Tensors]) -> Tensors:
    """Puts together what `compute` gives for a few heads at a time. All would take gigabytes."""
    hidden, results = _hidden(case, inputs["q"].device), Tensors()
    step = max(1, MAX_SCORES // (case.batch * case.gqa * hidden.numel()))
    for start in range(0, case.heads, step):
        for name, part in compute(Heads(case, inputs, hidden, slice(start, start + step))).items():
            if step >= case.heads:
                results[name] = part
                continue
            if not start:
                results[name] = part.new_empty(case.batch, case.heads, *part.shape[2:])
            results[name][:, start : start + step] = part
    by_head = {name: whole.flatten(1, 2) for name, whole in results.items()}
    return {name: t.transpose(1, 2) if t.dim() == 4 else t for name, t in by_head.items()}


@functools.lru_cache(maxsize=1)
def _hidden(case: "Attention", device: "torch.device") -> "Tensor":
    """[queries, keys]: true where a query does not see a key."""
    import torch

    hidden = torch.ones(sum(case.queries), sum(case.keys), dtype=torch.bool, device=device)
    right = 0 if case.causal else case.right
    starts = zip(offsets(case.queries).values, offsets(case.keys).values, strict=True)
    for (row, column), queries, keys in zip(starts, case.queries, case.keys, strict=False):
        seen = hidden.new_ones(queries, keys)
        if right is not None:  # Aligned to the bottom right, unlike torch's is_causal.
            seen.tril_(keys - queries + right)
        if case.left is not None:
            seen.triu_(keys - queries - case.left)
        hidden[row : row + queries, column : column + keys] = ~seen
    return hidden
