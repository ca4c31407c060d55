"""What attention's forward and backward passes share: out = softmax(scale q k^T) v, and its lse."""

import functools
import itertools
import math
from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from msgspec import Meta

from harness.ops.case import (
    Axes,
    Case,
    Data,
    Draw,
    Narrow,
    OpArgument,
    Operand,
    Scale,
    Tensors,
    wanted,
)
from harness.ops.dtypes import FORMATS, FP32_ROUNDOFF, Dtype
from harness.ops.ids import Count, Lengths, Size
from harness.ops.rng import Rng
from harness.ops.softmax import MAX_SCORES, Heads

if TYPE_CHECKING:
    from torch import Tensor, device

# (batch, heads, queries, keys)
_EDGES = [(1, 2, 1, 1), (2, 3, 1, 147), (1, 2, 128, 128), (2, 1, 113, 203), (1, 2, 257, 64)]
_ONE_OF_EACH: list[dict[str, Any]] = [
    {"gqa": 3},
    {"pad": 16, "offset": 16, "head_major": True},
    {"pad": 1, "offset": 1},
    {"graph": True},
]
_SEQUENCES = [((17, 64, 1), (33, 64, 70)), ((0, 40, 24, 5), (50, 40, 9, 0))]
# (batch, heads, queries, keys, gqa)
_TIMED_ON_CPU = [(1, 2, 64, 64, 1), (1, 1, 37, 37, 1), (1, 1, 1, 32771, 1)]
_TIMED_ON_GPU = [
    (1, 16, 256, 256, 1),  # The 16 heads of ViT-L, BERT-large and GPT-2 medium: short inputs,
    (4, 16, 512, 512, 1),
    (4, 16, 1000, 1000, 1),  # a length that is no multiple of a tile,
    (4, 16, 4096, 4096, 1),  # and long inputs.
    (1, 16, 8192, 8192, 1),
    (1, 8, 2048, 2048, 4),  # Llama 3 8B: a prefill,
    (1, 8, 512, 8192, 4),  # a chunk of a long prefill,
    (16, 8, 1, 1024, 4),  # and decoding of short and long sequences.
    (8, 8, 1, 4096, 4),
    (1, 2, 250, 65_539, 4),  # A ragged chunk of a very long context.
]
_MEAN_SCORES = {"opposed": -200, "lowscores": -1e5, "highscores": 1e5}
_DATA: tuple[Data, ...] = ("x3", "x3", "small", "positive", "outliers", "steep", "opposed")


class Attention(Case, frozen=True, kw_only=True):
    axes: ClassVar[tuple[str, ...]] = ("dtype", "head_dim", "causal", "window")
    features: ClassVar[tuple[str, ...]] = ("gqa", "varlen", "empty", *Case.features)
    tiled = ("queries", "keys")
    outputs: ClassVar[tuple[str, ...]] = ("out", "lse")
    extreme_data: ClassVar[tuple[Data, ...]] = ()
    spelling = {
        "dtype": "",
        "head_dim": "d",
        "batch": "b",
        "heads": "h",
        "queries": "q",
        "keys": "k",
        "causal": "causal",
        "window": "window",
        "left": "left",
        "right": "right",
        "gqa": "gqa",
        "varlen": "varlen",
        "scale": "scale",
        "head_major": "headmajor",
        **Case.spelling,
    }

    dtype: Literal["fp32", "fp16", "bf16"]
    head_dim: Annotated[int, Meta(ge=1, le=1024)]
    batch: Size
    heads: Size  # The number of heads of k and v.
    queries: Lengths  # One length for each sequence. Only `varlen` has several.
    keys: Lengths
    causal: bool = False
    window: bool = False
    left: Count | None = None
    right: Count | None = None
    gqa: Size = 1  # How many of q's heads share each head of k and v.
    varlen: bool = False
    scale: Annotated[float, Meta(gt=0, le=1e6)] | None = None
    head_major: bool = False  # In memory, heads come before tokens.

    def needs(self) -> set[str]:
        reach = 0 if self.causal else math.inf if self.right is None else self.right
        pairs = zip(self.queries, self.keys, strict=True)
        return super().needs() | wanted(
            gqa=self.gqa > 1,
            varlen=self.varlen,
            empty=any(not queries or not keys or queries - keys > reach for queries, keys in pairs),
            strides=self.head_major,
        )

    def why_invalid(self) -> str | None:
        if not any(self.queries) or not any(self.keys):
            return "queries and keys must be 1 or more"
        if len(self.queries) != len(self.keys) or (len(self.keys) > 1 and not self.may_be_ragged):
            return "several lengths need `varlen`, and equally many for `queries` and `keys`"
        if self.is_extreme and self.data not in self.extreme_data:
            return f"the data `{self.data}` does not suit {self.name}"
        if self.varlen and self.batch > 1:
            return "with `varlen`, `batch` must be 1"
        if self.window != (self.left is not None or self.right is not None):
            return "`window` needs `left` or `right`, and those need `window`"
        if self.causal and self.right is not None:
            return "a `causal` window cannot have `right`"
        return super().why_invalid()

    @property
    def may_be_ragged(self) -> bool:
        return self.varlen

    @classmethod
    def _of(cls, choice: Axes, *sizes: Any, **more: Any) -> Self:
        batch, heads, *lengths = sizes
        queries, keys = (each if isinstance(each, tuple) else (each,) for each in lengths)
        if choice["window"]:
            more = {"left": max(keys) // 4, "right": None if choice["causal"] else 7} | more
        return cls(**choice, batch=batch, heads=heads, queries=queries, keys=keys, **more)

    @classmethod
    def timed(cls, choice: Axes, features: Collection[object], gpu_sized: bool) -> Iterator[Self]:
        for *sizes, gqa in _TIMED_ON_GPU if gpu_sized else _TIMED_ON_CPU:
            yield cls._of(choice, *sizes, gqa=gqa if "gqa" in features else 1)

    @classmethod
    def edges(cls, choice: Axes) -> Iterator[Self]:
        yield from (cls._of(choice, *sizes) for sizes in _EDGES)
        yield from (cls._of(choice, 2, 2, 24, 70, **more) for more in _ONE_OF_EACH)
        yield from (cls._of(choice, 1, 2, *lengths, varlen=True) for lengths in _SEQUENCES)

    @classmethod
    def sweep(cls, choice: Axes, rng: Rng) -> Iterator[Self]:
        yield from (cls._of(choice, 1, 1, rng.ragged("queries"), k) for k in rng.depths("keys"))
        yield from (cls._of(choice, 1, 1, q, rng.ragged("keys")) for q in rng.depths("queries"))

    @classmethod
    def _at_least(cls, choice: Axes, rng: Rng, heads: int, *lengths: int, **more: Any) -> Self:
        return cls._of(choice, 1, heads, *map(rng.at_least, cls.tiled, lengths), **more)

    @classmethod
    def with_each_data(cls, choice: Axes, rng: Rng) -> Iterator[Self]:
        for lengths, data in itertools.product([(1, 1), (2, 3)], dict.fromkeys(_DATA)):
            yield cls._at_least(choice, rng, 1, *lengths, data=data)
        yield from (cls._at_least(choice, rng, 2, 37, 101, data=data) for data in cls.extreme_data)

    @classmethod
    def lengthy(cls, choice: Axes, rng: Rng, scale: Scale) -> Iterator[Self]:
        yield cls._at_least(choice, rng, 1 + 2**16 // (67 * choice["head_dim"]), 67, 67)
        if scale != "emulator":
            yield cls._at_least(choice, rng, 1, 2, 131_101)
            yield cls._at_least(choice, rng, 1, 66_001, 3)
        if scale == "gpu":
            yield cls._at_least(choice, rng, 1, 4099, 5003)

    @classmethod
    def roll(cls, choice: Axes, rng: Rng) -> Self:
        if varlen := rng.uses("varlen", 0.3):
            count = rng.between(1, 4)
            queries, keys = rng.lengths("queries", count), rng.lengths("keys", count)
        else:
            queries, keys = (rng.size("queries"),), (rng.size("keys"),)

        def side() -> int | None:
            return rng.pick((None, 0, rng.size("keys") - 1, rng.between(0, max(keys))))

        return cls(
            **choice,
            batch=1 if varlen else rng.pick((1, 1, 2, 3)),
            heads=rng.pick((1, 1, 2, 3, 5)),
            queries=queries,
            keys=queries if rng.chance(0.2) else keys,
            left=side() if choice["window"] else None,
            right=side() if choice["window"] and not choice["causal"] else None,
            gqa=rng.pick((2, 3, 4, 8)) if rng.uses("gqa", 0.35) else 1,
            varlen=varlen,
            scale=rng.pick((0.05, 0.25)) if rng.chance(0.1) else None,
            head_major=rng.uses("strides", 0.15),
            data=rng.pick(_DATA) if rng.chance(0.5) else "normal",
        )

    @classmethod
    def large(cls, choice: Axes, gpu_sized: bool) -> Iterator[Self]:
        for name in cls._of(choice, 3, 2, 24, 70).operands:  # Between batches, tokens and heads.
            yield cls._of(choice, 3, 2, 24, 70, far=name)
            yield cls._of(choice, 1, 2, 24, 70, far=name)
            yield cls._of(choice, 1, 3, 24, 70, far=name, head_major=True)

    @classmethod
    def sizes_of(cls, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Any]:
        match shapes:
            case {"q": (batch, queries, all_heads, head_dim), "k": (_, keys, heads, _), "v": _}:
                sizes = {"head_dim": head_dim, "batch": batch, "heads": heads}
                return sizes | {"queries": (queries,), "keys": (keys,), "gqa": all_heads // heads}
        shape = "[batch, tokens, heads, head_dim]"
        raise ValueError(f"the file must hold q, k and v as {shape}, of 16 or 32 bits")

    @property
    def value_dim(self) -> int:
        return self.head_dim

    @property
    def softmax_scale(self) -> float:
        return self.scale or self.head_dim**-0.5

    def all_heads(self, inputs: Tensors) -> Heads:
        # Scores in the hundreds, rounded to 16 bits, would give a limit that any output meets.
        score_dtype: Dtype = "fp32" if self.data in ("steep", *_MEAN_SCORES) else self.dtype
        hidden, has_empty_rows = _hidden(self, inputs["q"].device), "empty" in self.needs()
        return Heads(inputs, hidden, self.softmax_scale, self.dtype, score_dtype, has_empty_rows)

    def like_q(self, output: bool = False) -> Operand:
        return self._tokens(self.queries, self.heads * self.gqa, output)

    def like_k(self, output: bool = False) -> Operand:
        return self._tokens(self.keys, self.heads, output)

    def _tokens(self, lengths: tuple[int, ...], heads: int, output: bool) -> Operand:
        shape = self.batch, sum(lengths), heads, self.head_dim
        return Operand(shape, self.dtype, output, (0, 2, 1, 3) if self.head_major else ())

    def arguments(self) -> dict[str, OpArgument]:
        rows = self.batch, self.heads * self.gqa, sum(self.queries)
        return {
            "q": self.like_q(),
            "k": self.like_k(),
            "v": self.like_k(),
            "out": self.like_q(output="out" in self.outputs),
            "lse": Operand(rows, "fp32", output="lse" in self.outputs, packed=True),
            "scale": self.softmax_scale,
            "causal": int(self.causal),
            "window_left": -1 if self.left is None else self.left,
            "window_right": -1 if self.right is None else self.right,
            "query_offsets": Operand.offsets(self.queries) if self.varlen else None,
            "key_offsets": Operand.offsets(self.keys) if self.varlen else None,
            "max_queries": max(self.queries),
            "max_keys": max(self.keys),
        }

    def inputs(self, draw: Draw) -> Tensors:
        inputs = super().inputs(draw)
        q, k = inputs["q"], inputs["k"]
        if self.data == "steep":  # Scores beyond what exp() can take.
            return inputs | {"q": q * 8, "k": (k.float() * 8).to(k.dtype)}
        # Far from the 0 that padding has, or beyond a finite stand-in for infinity.
        if mean := _MEAN_SCORES.get(self.data):
            shift = math.sqrt(abs(mean) / (self.softmax_scale * self.head_dim))
            k = (k.float() + math.copysign(shift, mean)).to(k.dtype)
            return inputs | {"q": q + shift, "k": k}
        if self.data == "nonfinite":  # It must spoil its own query, and no other.
            q[0, -1, 0, 0] = math.nan
        return inputs

    def forward(self, inputs: Tensors, narrow: Narrow) -> Tensors:
        def attend(heads: Heads) -> Tensors:
            scores, weights = heads.softmax(narrow)
            out = narrow(weights @ heads["v"], self.dtype)
            return {"out": out, "lse": heads.log_sum_exp(scores)}

        return self.all_heads(inputs).in_slices(attend)

    @property
    def accumulation(self) -> float:
        return FP32_ROUNDOFF * math.sqrt(max(*self.queries, *self.keys) + 4 * self.head_dim)

    @property
    def work(self) -> int:
        return self._scores * self.heads * self.head_dim

    @property
    def flops(self) -> int:
        pairs = sum(len(keys) for sequence in self._seen() for keys in sequence)
        return 2 * pairs * self.batch * self.heads * self.gqa * (self.head_dim + self.value_dim)

    @property
    def bytes_read(self) -> int:
        # The last query's window always reaches the last key.
        seen = sum(each[-1].stop - each[0].start for each in self._seen() if each)
        k, v = self.operands["k"], self.operands["v"]
        of_one_key = self.heads * (self.head_dim + self.value_dim) * FORMATS[k.dtype].width
        return super().bytes_read - k.size - v.size + self.batch * seen * of_one_key

    def _seen(self) -> Iterator[list[range]]:
        """For each sequence, the keys that each query sees."""
        for queries, keys in zip(self.queries, self.keys, strict=True):
            left = keys if self.left is None else self.left
            right = 0 if self.causal else queries if self.right is None else self.right
            positions = range(keys - queries, keys)
            yield [range(max(0, at - left), min(keys, at + right + 1)) for at in positions]

    @property
    def scratch_bytes(self) -> int:
        return 56 * min(self._scores * self.heads, max(self._scores, MAX_SCORES))

    @property
    def _scores(self) -> int:
        """The number of scores for each of k's heads."""
        return self.batch * self.gqa * sum(self.queries) * sum(self.keys)


@functools.lru_cache(maxsize=1)
def _hidden(case: Attention, device: "device") -> "Tensor":
    """Returns a mask of [queries, keys] that is true where a query does not see a key."""
    import torch  # Slow to import, and listing cases does not need it.

    blocks = []
    right = 0 if case.causal else case.right
    for queries, keys in zip(case.queries, case.keys, strict=True):
        seen = torch.ones(queries, keys, dtype=torch.bool, device=device)
        if right is not None:  # Aligned to the bottom right, unlike torch's is_causal.
            seen.tril_(keys - queries + right)
        if case.left is not None:
            seen.triu_(keys - queries - case.left)
        blocks.append(seen)
    hidden: Tensor = torch.block_diag(*blocks).logical_not_()  # type: ignore[no-untyped-call]
    return hidden
