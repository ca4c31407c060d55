"""out = softmax(scale q k^T) v, with the log-sum-exp of each row of scores."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from harness.ops.op import Axis, Case, Dtype, Operand, Takes, combinations

if TYPE_CHECKING:
    from torch import Tensor

_SIZES = ("batch", "heads", "queries", "keys")
_EDGES = [(1, 2, 1, 1), (2, 3, 1, 147), (1, 2, 128, 128), (2, 1, 113, 203), (1, 2, 257, 64)]
_TIMED_ON_CPU = [(1, 2, 64, 64)]
_TIMED_ON_GPU = [(1, 16, 256, 256), (4, 16, 512, 512), (4, 16, 1000, 1000), (1, 16, 8192, 8192)]


class Attention:
    axes: Mapping[str, Axis] = {
        "dtype": Axis(Dtype),
        "head_dim": Axis(Annotated[int, Meta(ge=1, le=1024)]),
        "causal": Axis(bool, default=False),
    }

    def cases(self, takes: Takes, on_gpu: bool) -> Iterator[Case]:
        timed = _TIMED_ON_GPU if on_gpu else _TIMED_ON_CPU
        for choice, sizes in itertools.product(combinations(self.axes, takes), _EDGES + timed):
            params = choice | dict(zip(_SIZES, sizes, strict=True))
            if params["causal"] and params["queries"] > params["keys"]:
                continue  # Some rows would see no key, and libraries disagree on their result.
            name = "{dtype}-d{head_dim}-b{batch}-h{heads}-q{queries}-k{keys}".format(**params)
            yield Case(name + "-causal" * params["causal"], params, sizes in timed)

    def arguments(self, case: Case) -> dict[str, Operand | int | float]:
        batch, heads, queries, keys = (case.params[name] for name in _SIZES)
        dtype, head_dim = case.params["dtype"], case.params["head_dim"]
        return {
            "q": Operand((batch, queries, heads, head_dim), dtype),
            "k": Operand((batch, keys, heads, head_dim), dtype),
            "v": Operand((batch, keys, heads, head_dim), dtype),
            "out": Operand((batch, queries, heads, head_dim), dtype, output=True),
            "lse": Operand((batch, heads, queries), "fp32", output=True),
            "scale": head_dim**-0.5,
            "causal": int(case.params["causal"]),
        }

    def reference(self, case: Case, inputs: Mapping[str, "Tensor"]) -> dict[str, "Tensor"]:
        q, k, v = inputs["q"], inputs["k"], inputs["v"]
        batch, queries, heads, head_dim = q.shape
        keys = k.shape[1]
        mask = q.new_zeros(queries, keys)
        if case.params["causal"]:  # Aligned to the bottom right, unlike torch's is_causal.
            mask = mask.fill_(-math.inf).triu_(1 + keys - queries)

        out, lse = q.new_empty(q.shape), q.new_empty(batch, heads, queries)
        for head in range(heads):  # All heads at once would take gigabytes of scores.
            scores = q[:, :, head] @ k[:, :, head].mT * head_dim**-0.5 + mask
            out[:, :, head] = scores.softmax(-1) @ v[:, :, head]
            lse[:, head] = scores.logsumexp(-1)
        return {"out": out, "lse": lse}

    def depth(self, case: Case) -> int:
        # A score's rounding error passes through exp() into every term of the second sum.
        return int(case.params["keys"] + 4 * case.params["head_dim"])
