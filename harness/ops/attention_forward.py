"""Attention's forward pass, with what serving adds: a paged or FP8 cache, and other scores."""

import functools
import itertools
import math
from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from msgspec import Meta
from msgspec.structs import replace

from harness.ops.attention import Attention
from harness.ops.case import Axes, Case, Draw, Narrow, OpArgument, Operand, Tensors, wanted
from harness.ops.dtypes import FP32_ROUNDOFF
from harness.ops.pages import Pages
from harness.ops.rng import Rng
from harness.ops.softmax import Heads, exactly

if TYPE_CHECKING:
    from torch import Tensor, device

_SCORE_FEATURES: dict[str, dict[str, Any]] = {
    "softcap": {"softcap": 30.0},
    "alibi": {"alibi": True},
    "sinks": {"sinks": True},
}
# (batch, heads, queries, keys), and the other fields.
_EDGES: list[tuple[tuple[int, ...], dict[str, Any]]] = [
    ((2, 3, 24, 70), {"softcap": 1.5}),  # Low enough to change ordinary scores.
    ((2, 3, 24, 70), {"alibi": True}),
    ((2, 3, 24, 70), {"sinks": True}),
    ((1, 2, 70, 24), {"sinks": True}),
    ((2, 2, 3, 700), {"splits": 3}),
    ((2, 2, 1, 40), {"splits": 16}),  # Most of the splits are empty.
    ((1, 2, 1, 1100), {"auto_splits": True}),
]
# (batch, heads, queries, keys, gqa). All have Llama 3 8B's heads.
_DECODING_ON_CPU = [(2, 2, 1, 256, 1)]
_DECODING_ON_GPU: list[tuple[Any, ...]] = [
    (1, 8, 1, 32768, 4),  # One long conversation,
    (8, 8, 1, 4096, 4),  # batches,
    (32, 8, 1, 4096, 4),
    (64, 8, 1, 1024, 4),
    (8, 8, 4, 4096, 4),  # and speculative decoding.
]
_ONLY_PAGED_ON_GPU: list[tuple[Any, ...]] = [
    (1, 8, (1,) * 6, (9000, 300, 4100, 17, 2500, 700), 4),  # Conversations of unequal lengths,
    (1, 8, 512, 8192, 4),  # and a chunk of a long prefill.
]


class AttentionForward(Attention, frozen=True, kw_only=True):
    name = "attention"
    later_axes = ("head_dim_v", "dtype_kv", "page_size")
    axes = (*Attention.axes, *later_axes)
    features = ("split_kv", *_SCORE_FEATURES, *Attention.features)
    extreme_data = ("lowscores", "highscores", "nonfinite")
    later_arguments = (
        *("block_table", "key_lengths", "splits", "softcap"),
        *("alibi_slopes", "sinks", "k_scale", "v_scale"),
    )
    spelling = {
        "dtype": "",
        "dtype_kv": "kv_",
        "head_dim": "d",
        "head_dim_v": "dv",
        **{name: word for name, word in Attention.spelling.items() if name not in Case.spelling},
        "page_size": "page",
        "splits": "splits",
        "auto_splits": "autosplit",
        "softcap": "softcap",
        "alibi": "alibi",
        "sinks": "sinks",
        **Case.spelling,
    }

    head_dim_v: Annotated[int, Meta(ge=0, le=1024)] = 0  # 0 stands for head_dim.
    dtype_kv: Literal["e4m3", "e5m2"] | None = None
    page_size: Annotated[int, Meta(ge=0, le=65536)] = 0  # 0 if the cache is not paged.
    splits: Annotated[int, Meta(ge=1, le=1024)] = 1
    auto_splits: bool = False
    softcap: Annotated[float, Meta(gt=0, le=1e6)] | None = None
    alibi: bool = False
    sinks: bool = False

    def needs(self) -> set[str]:
        return super().needs() | wanted(
            split_kv=self.splits > 1 or self.auto_splits,
            softcap=self.softcap,
            alibi=self.alibi,
            sinks=self.sinks,
        )

    @property
    def may_be_ragged(self) -> bool:
        return self.varlen or bool(self.page_size)

    def why_invalid(self) -> str | None:
        if self.auto_splits and self.splits > 1:
            return "`auto_splits` leaves the number of `splits` to the kernel"
        if self._is_stacked and (self.batch > 1 or len(set(self.queries)) > 1):
            return "several paged sequences need a `batch` of 1, and `varlen` or equal `queries`"
        return super().why_invalid()

    @property
    def _is_stacked(self) -> bool:
        """Whether the sequences differ only in their keys, and so lie along q's batch dimension."""
        return bool(self.page_size) and len(self.keys) > 1 and not self.varlen

    @classmethod
    def timed(cls, choice: Axes, features: Collection[object], gpu_sized: bool) -> Iterator[Self]:
        is_paged, can_split = choice["page_size"], "split_kv" in features
        decoding = _DECODING_ON_GPU if gpu_sized else _DECODING_ON_CPU
        decoding = decoding + _ONLY_PAGED_ON_GPU if is_paged and gpu_sized else decoding
        cases = [] if is_paged else list(super().timed(choice, features, gpu_sized))
        for *sizes, gqa in decoding if is_paged or can_split else ():
            more = {"gqa": gqa if "gqa" in features else 1, "auto_splits": can_split}
            cases.append(cls._of(choice, *sizes, **more))
        yield from cases
        longest = max(cases, key=lambda case: case.work)
        yield from (
            replace(longest, **f) for name, f in _SCORE_FEATURES.items() if name in features
        )

    @classmethod
    def edges(cls, choice: Axes) -> Iterator[Self]:
        yield from super().edges(choice)
        yield from (cls._of(choice, *sizes, **more) for sizes, more in _EDGES)
        if page := choice["page_size"]:
            lengths = 2 * page + 1, page, max(1, page - 1), 1
            yield cls._of(choice, 1, 2, (1, 1, 1, 1), lengths)
            yield cls._of(choice, 1, 2, (2, 2, 2), (page + 3, 0, 3 * page + 40), splits=3)

    @classmethod
    def sweep(cls, choice: Axes, rng: Rng) -> Iterator[Self]:
        yield from super().sweep(choice, rng)
        for keys, splits in itertools.product(rng.depths("keys"), (2, 3)):
            yield cls._of(choice, 1, 1, 1, keys, splits=splits)

    @classmethod
    def roll(cls, choice: Axes, rng: Rng) -> Self:
        case = super().roll(choice, rng)
        if case.page_size and not case.varlen and rng.chance(0.6):  # A step of decoding.
            keys = rng.lengths("keys", rng.between(1, 5))
            case = replace(case, batch=1, queries=(rng.pick((1, 1, 2, 5)),) * len(keys), keys=keys)
        splits = rng.pick((0, 0, 2, 3, 16, 33)) if rng.uses("split_kv", 0.6) else 1
        return replace(
            case,
            splits=max(splits, 1),
            auto_splits=not splits,
            softcap=rng.pick((1.5, 5.0, 30.0, 50.0)) if rng.uses("softcap", 0.4) else None,
            alibi=rng.uses("alibi", 0.4),
            sinks=rng.uses("sinks", 0.4),
        )

    @classmethod
    def sizes_of(cls, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Any]:
        sizes = super().sizes_of(shapes)
        own_size = shapes["v"][-1:] not in ((), (sizes["head_dim"],))
        return sizes | {"head_dim_v": shapes["v"][-1]} if own_size else sizes

    @property
    def value_dim(self) -> int:
        return self.head_dim_v or self.head_dim

    @functools.cached_property
    def _pages(self) -> Pages:
        return Pages(self.keys * self.batch, self.page_size, self.seed)

    def arguments(self) -> dict[str, OpArgument]:
        q, k, heads = self.like_q(), self.like_k(), self.heads * self.gqa
        if self._is_stacked:
            q = replace(q, shape=(len(self.queries), self.queries[0], *q.shape[2:]))
        if self.page_size:
            k = replace(k, shape=(self._pages.count, self.page_size, *k.shape[2:]))
        k = replace(k, dtype=self.dtype_kv or self.dtype)
        scale = Operand.factors(self.heads, 0.5, 2) if self.dtype_kv else None
        arguments = super().arguments() | {
            "q": q,
            "k": k,
            "v": replace(k, shape=(*k.shape[:3], self.value_dim)),
            "out": replace(q, shape=(*q.shape[:3], self.value_dim), output=True),
            "lse": Operand((q.shape[0], heads, q.shape[1]), "fp32", output=True, packed=True),
            "block_table": self._pages.table if self.page_size else None,
            "key_lengths": self._pages.lengths if self.page_size else None,
            "splits": -1 if self.auto_splits else self.splits if self.splits > 1 else 0,
            "softcap": self.softcap or 0.0,
            "alibi_slopes": Operand.factors(heads, 2**-8, 0.7) if self.alibi else None,
            "sinks": Operand((heads,), "fp32", packed=True) if self.sinks else None,
            "k_scale": scale,
            "v_scale": scale,
        }
        return arguments | {"key_offsets": None} if self.page_size else arguments

    def inputs(self, draw: Draw) -> Tensors:
        inputs = super().inputs(draw)
        if self.sinks and not self.saved:  # Near the log-sum-exp of the keys, so that both count.
            inputs["sinks"] = 2 * inputs["sinks"] + math.log(max(self.keys))
        return inputs | {
            name: self._pages.poisoned(inputs[name]) for name in "kv" if self.page_size
        }

    def all_heads(self, inputs: Tensors) -> Heads:
        distances = _distances(self, inputs["q"].device) if self.alibi else None
        return replace(super().all_heads(inputs), softcap=self.softcap, distances=distances)

    def reference(self, inputs: Tensors, narrow: Narrow) -> Tensors:
        return self._as_stored(self.forward(self._plain(inputs, narrow), narrow))

    def slack(self, inputs: Tensors) -> Tensors:
        def estimate(heads: Heads) -> Tensors:
            weights, share = heads.uncertain_softmax()
            errors = weights * share
            out = (errors.square() @ heads["v"].square()).sqrt() + heads.underflow("v")
            return {"out": out, "lse": errors.sum(-1)}

        return self._as_stored(self.all_heads(self._plain(inputs, exactly)).in_slices(estimate))

    def _plain(self, inputs: Tensors, narrow: Narrow) -> Tensors:
        """Returns the inputs as they would be with neither pages nor scales."""
        plain = inputs | {"q": inputs["q"].reshape(self.like_q().shape)}
        for name in "kv":
            if self.page_size:
                plain[name] = self._pages.gather(plain[name]).view(*self.like_k().shape[:3], -1)
            if self.dtype_kv:
                plain[name] = narrow(plain[name] * inputs[f"{name}_scale"][:, None], self.dtype)
        return plain

    def _as_stored(self, outputs: Tensors) -> Tensors:
        if not self._is_stacked:
            return outputs
        sizes = len(self.queries), self.queries[0]
        lse = outputs["lse"].reshape(-1, *sizes).transpose(0, 1)
        return {"out": outputs["out"].reshape(*sizes, -1, self.value_dim), "lse": lse}

    @property
    def accumulation(self) -> float:
        # Each split is normalised, and then weighted again by its own log-sum-exp.
        splits = max(self.keys) // 64 + 1 if self.auto_splits else self.splits
        return super().accumulation + 2 * FP32_ROUNDOFF * math.sqrt(splits - 1)


def _distances(case: AttentionForward, device: "device") -> "Tensor":
    """Returns how far each query's position is from each key of its sequence."""
    import torch  # Slow to import, and listing cases does not need it.

    blocks = [
        torch.arange(keys - queries, keys, device=device)[:, None]
        - torch.arange(keys, device=device)
        for queries, keys in zip(case.queries, case.keys, strict=True)
    ]
    distances: Tensor = torch.block_diag(*blocks).abs_()  # type: ignore[no-untyped-call]
    return distances
