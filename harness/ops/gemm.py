"""d = alpha a b + beta c"""

import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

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
from harness.ops.ids import Lengths, Size
from harness.ops.rng import Rng
from harness.ops.scaling import SCALINGS, Scaling, ScalingName, scaled, unpacked_fp4
from harness.ops.softmax import exactly

if TYPE_CHECKING:
    from torch import Tensor

# (m, n, k): a whole tile, one row, just under and over one, skewed, deep, and unaligned.
_EDGES = [
    (128, 128, 64),
    (1, 64, 8),
    (127, 120, 56),
    (129, 264, 72),
    (8, 496, 192),
    (488, 8, 328),
    (24, 40, 2048),
    (33, 17, 65),
]
_ONE_OF_EACH: list[dict[str, Any]] = [
    {"alpha": 0.5, "beta": -1.5},
    {"batch": 3},
    {"split_k": 3},
    {"pad": 16, "offset": 16},
    {"pad": 1, "offset": 1},
    {"graph": True},
]
_TIMED_ON_CPU = [(64, 96, 128), (8, 256, 256), (37, 56, 104), (3, 5, 32771)]
_TIMED_ON_GPU = [
    (8, 6144, 4096),  # Llama 3 8B decoding 8 sequences: the projection to q, k and v.
    (32, 4096, 14336),  # 32 sequences: the feed-forward down projection.
    (128, 4096, 4096),  # 128 sequences: attention's output.
    (512, 768, 768),  # BERT-base on one sequence: attention's output.
    (1024, 2048, 1024),  # A small model's prefill.
    (4096, 4096, 256),  # LoRA of rank 256. The epilogue takes most of the time.
    (4096, 4096, 4096),  # Llama 3 8B's prefill: attention's output.
    (2048, 28672, 4096),  # Llama 3 8B's prefill: the fused gate and up projections.
    (8192, 8192, 8192),  # Llama 3 70B's long prefill: attention's output.
    (1004, 4112, 4112),  # No size is a multiple of a tile.
    (16, 1024, 65552),  # A weight's gradient over many tokens.
]
# Past 2**16 outputs, then past 2**16 in each size, and then ragged in all.
_LENGTHY = [(263, 259, 16), (66_001, 8, 16), (2, 66_001, 16), (2, 8, 131_101), (521, 1031, 24)]
_LARGE_AND_RAGGED = 4099, 4111, 1031
_DATA: tuple[Data, ...] = ("x3", "small", "positive", "outliers", "whole", "whole", "lopsided")
_LOPSIDED = {"fp32": 2**20, "tf32": 2**20, "bf16": 2**20, "e8m0": 2**20, "fp16": 2**12}
_EXTREME: tuple[Data, ...] = "verylarge", "verysmall", "nonfinite"
_EXTREME_FACTORS = {
    "verylarge": (2**4, 2**24),
    "verysmall": (2**-9, 2**-24),
}  # fp16, and wider.
_LARGEST_FP8 = {"e4m3": 448.0, "e5m2": 57344.0}
_SATURATION = 1.25  # How far an FP8 output's largest element lies beyond the format.

Factor = Annotated[float, Meta(ge=-1e6, le=1e6)]


class Gemm(Case, frozen=True, kw_only=True):
    name = "gemm"
    axes = ("dtype", "dtype_b", "dtype_d", "layout", "sparse", "grouped", "epilogue", "scaling")
    later_axes = ("scaling",)
    later_arguments = ("scale_a", "scale_b", "block_m", "block_n", "block_k", "scale_d")
    features = ("alpha_beta", "batch", "split_k", "empty", *Case.features)
    tiled = ("m", "n", "k")
    outputs = ("d",)
    spelling = {
        "dtype": "",
        "dtype_b": "b_",
        "dtype_d": "d_",
        "scaling": "scaled_",
        "layout": "",
        "batch": "b",
        "m": "m",
        "n": "n",
        "k": "k",
        "sparse": "sparse",
        "grouped": "grouped",
        "epilogue": "",
        "alpha": "alpha",
        "beta": "beta",
        "split_k": "split",
        **Case.spelling,
    }

    m: Lengths  # One value for each group.
    n: Size
    k: Size
    dtype_b: Dtype | None = None
    dtype_d: Literal["fp32", "fp16", "bf16", "e4m3", "e5m2"] | None = None
    scaling: ScalingName = "none"
    layout: Literal["rcr", "rrr", "ccr", "crr", "rcc", "rrc", "ccc", "crc"] = "rcr"  # Of a, b, d.
    sparse: bool = False
    grouped: bool = False
    epilogue: Literal["none", "bias_relu"] = "none"
    batch: Size = 1
    alpha: Factor = 1.0
    beta: Factor = 0.0
    split_k: Size = 1

    def needs(self) -> set[str]:
        return super().needs() | wanted(
            alpha_beta=self.alpha != 1 or self.beta,
            batch=self.batch > 1,
            split_k=self.split_k > 1,
            empty=0 in self.m,
        )

    @classmethod
    def why_impossible(cls, choice: Axes) -> str | None:
        is_fp4 = [(choice[name] or choice["dtype"]) == "e2m1" for name in ("dtype", "dtype_b")]
        if any(fp4 and choice["layout"][i] != "rc"[i] for i, fp4 in enumerate(is_fp4)):
            return "an FP4 matrix must be contiguous along k, as in the layout rcr"
        return "a sparse matrix cannot be FP4" if is_fp4[0] and choice["sparse"] else None

    def why_invalid(self) -> str | None:
        if "e2m1" in self._input_dtypes:
            if why := self.why_impossible(self.choices):
                return why
            if self.k % 2:
                return "FP4 needs an even k"
        if self.is_extreme and self.data not in self._extreme_kinds:
            return f"the data `{self.data}` does not suit this GEMM"
        if not any(self.m):
            return "m must be 1 or more"
        if len(self.m) > 1 and not self.grouped:
            return "only a grouped GEMM has several values of m"
        if self.batch > 1 and self.grouped:
            return "a grouped GEMM has no batch"
        return super().why_invalid()

    @classmethod
    def _of(cls, choice: Axes, m: int, n: int, k: int, **more: Any) -> Self:
        is_split = choice["grouped"] and m >= 4
        groups = (m // 4, m // 2, m - m // 4 - m // 2) if is_split else (m,)
        return cls(**choice, m=groups, n=n, k=k, **more)

    @classmethod
    def timed(cls, choice: Axes, features: Collection[object], gpu_sized: bool) -> Iterator[Self]:
        for sizes in _TIMED_ON_GPU if gpu_sized else _TIMED_ON_CPU:
            yield cls._of(choice, *sizes)

    @classmethod
    def edges(cls, choice: Axes) -> Iterator[Self]:
        yield from (cls._of(choice, *sizes) for sizes in _EDGES)
        yield from (cls._of(choice, 48, 80, 208, **more) for more in _ONE_OF_EACH)
        yield cls(**choice, m=(0, 48, 0, 144, 0), n=80, k=208)
        if choice["scaling"] != "none":  # Several blocks each way, and then a partial block too.
            yield from (cls._of(choice, *sizes) for sizes in ((16, 256, 384), (12, 272, 304)))

    @classmethod
    def sweep(cls, choice: Axes, rng: Rng) -> Iterator[Self]:
        for k, split_k in itertools.product(rng.depths("k"), (1, 2, 3)):
            sizes = rng.ragged("m"), rng.ragged("n"), k
            yield cls._of(choice, *sizes, split_k=split_k, data="whole")
        yield cls._of(choice, 48, 64, 4096)  # Deep enough for a narrow accumulator to show.

    @classmethod
    def _at_least(cls, choice: Axes, rng: Rng, sizes: Iterable[int], **more: Any) -> Self:
        m, n, k = map(rng.at_least, cls.tiled, sizes)
        return cls._of(choice, m, n, k, **more)

    @classmethod
    def with_each_data(cls, choice: Axes, rng: Rng) -> Iterator[Self]:
        for sizes, data in itertools.product([(1, 1, 1), (2, 3, 2)], dict.fromkeys(_DATA)):
            yield cls._at_least(choice, rng, sizes, data=data)
        yield from (cls._at_least(choice, rng, (37, 53, 101), data=data) for data in _EXTREME)

    @classmethod
    def lengthy(cls, choice: Axes, rng: Rng, scale: Scale) -> Iterator[Self]:
        shapes = {"emulator": _LENGTHY[:1], "cpu": _LENGTHY, "gpu": [*_LENGTHY, _LARGE_AND_RAGGED]}
        return (cls._at_least(choice, rng, sizes) for sizes in shapes[scale])

    @classmethod
    def roll(cls, choice: Axes, rng: Rng) -> Self:
        scaled = rng.uses("alpha_beta", 0.35)
        return cls(
            **choice,
            m=rng.lengths("m", rng.between(1, 6)) if choice["grouped"] else (rng.size("m"),),
            n=rng.size("n"),
            k=rng.size("k"),
            batch=rng.between(2, 5) if rng.uses("batch", 0.25) else 1,
            alpha=rng.pick((1.0, 0.5, -1.0, 1.7)) if scaled else 1.0,
            beta=rng.pick((0.0, 1.0, -1.5, 0.3)) if scaled else 0.0,
            split_k=rng.pick((2, 3, 4, 7, 16)) if rng.uses("split_k", 0.6) else 1,
            data=rng.pick(_DATA) if rng.chance(0.55) else "normal",
        )

    @classmethod
    def large(cls, choice: Axes, gpu_sized: bool) -> Iterator[Self]:
        side = 2048 if gpu_sized else 32  # So that whole tiles lie past 2**31 elements.
        for far in "abd":
            yield cls._of(choice, side, side, side, far=far)
            yield cls._of(choice, 48, 80, 208, far=far, batch=3)
        if gpu_sized:
            yield cls._of(choice, 66_048, 32_768, 64)
        if gpu_sized and not choice["sparse"]:
            yield cls._of(choice, 2_113_536, 16, 1024)

    @classmethod
    def sizes_of(cls, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Any]:
        match shapes:
            case {"a": (m, k), "b": (_, n)} | {"a": (_, m, k), "b": (_, _, n)}:
                return {"batch": math.prod(shapes["a"][:-2]), "m": (m,), "n": n, "k": k}
            case {"a": (_, k), "b": (_, _, n)}:
                return {"grouped": True, "n": n, "k": k}
        raise ValueError("the file must hold a as [m, k] and b as [k, n], of 32 bits or fewer")

    @property
    def _input_dtypes(self) -> tuple[Dtype, Dtype]:
        return self.dtype, self.dtype_b or self.dtype

    @property
    def _result_dtype(self) -> Dtype:
        wider: dict[Dtype, Dtype] = {"tf32": "fp32", "e4m3": "bf16", "e5m2": "bf16", "e2m1": "bf16"}
        return self.dtype_d or wider.get(self.dtype, self.dtype)

    @property
    def _extreme_kinds(self) -> tuple[Data, ...]:
        if self._has_fp8_result or self.sparse or "e2m1" in self._input_dtypes:
            return ()
        return _EXTREME if FORMATS[self.dtype].width > 1 else ("nonfinite",)

    @property
    def _has_fp8_result(self) -> bool:
        return self._result_dtype in _LARGEST_FP8

    @property
    def _blocks(self) -> Scaling | None:
        scaling = SCALINGS.get(self.scaling)
        return scaling and scaling.for_sizes(sum(self.m), self.n, self.k)

    def arguments(self) -> dict[str, OpArgument]:
        def matrix(which: int, *shape: int, dtype: Dtype, output: bool = False) -> Operand:
            order = [*range(len(shape))]
            if self.layout[which] == "c":
                order[-2:] = order[-1], order[-2]
            return Operand(shape, dtype, output, tuple(order))

        m, n, k, result = sum(self.m), self.n, self.k, self._result_dtype
        batch = (self.batch,) if self.batch > 1 else ()
        stack = (len(self.m),) if self.grouped else batch
        k_of_a, k_of_b = (k // 2 if dtype == "e2m1" else k for dtype in self._input_dtypes)
        added: Dtype = "bf16" if self._has_fp8_result else result
        blocks = self._blocks
        return {
            "a": matrix(0, *batch, m, k_of_a, dtype=self.dtype),
            "b": matrix(1, *stack, k_of_b, n, dtype=self.dtype_b or self.dtype),
            "d": matrix(2, *batch, m, n, dtype=result, output=True),
            "c": matrix(2, *batch, m, n, dtype=added) if self.beta else None,
            "bias": Operand((n,), added) if self.epilogue == "bias_relu" else None,
            "group_offsets": Operand.offsets(self.m) if self.grouped else None,
            "alpha": self.alpha,
            "beta": self.beta,
            "split_k": self.split_k,
            "scale_a": blocks and blocks.of_a(*batch, m, k),
            "scale_b": blocks and blocks.of_b(*stack, k, n),
            "block_m": blocks.m if blocks else 0,
            "block_n": blocks.n if blocks else 0,
            "block_k": blocks.k if blocks else 0,
            "scale_d": Operand.factors(1, 1, 1) if self._has_fp8_result else None,
        }

    def inputs(self, draw: Draw) -> Tensors:
        inputs = super().inputs(draw)
        if self.data == "lopsided":  # Beyond fp16's range, or down among its subnormals.
            names = ("scale_a", "scale_b") if self._blocks else ("a", "b")
            factor = min(_LOPSIDED.get(self.operands[name].dtype, 1) for name in names)
            for name, scale in zip(names, (factor, 1 / factor), strict=True):
                inputs[name] = (inputs[name].float() * scale).to(inputs[name].dtype)
        if factors := _EXTREME_FACTORS.get(self.data):
            scale = factors["fp16" not in (*self._input_dtypes, self._result_dtype)]
            inputs |= {n: (inputs[n].float() * scale).to(inputs[n].dtype) for n in "ab"}
        if self.data == "nonfinite":  # They must spoil their own rows, and no others.
            inputs["a"][..., 0, -1], inputs["a"][..., -1, 0] = math.nan, math.inf
        if self.sparse:
            inputs["a"] = _prune(inputs["a"])
        if self._has_fp8_result:
            singles = {name: tensor.float() for name, tensor in inputs.items()}
            largest = float(self._before_rounding(singles, exactly).abs().max()) or 1.0
            inputs["scale_d"] *= _SATURATION * _LARGEST_FP8[self._result_dtype] / largest
        return inputs

    def reference(self, inputs: Tensors, narrow: Narrow) -> Tensors:
        d, dtype = self._before_rounding(inputs, narrow), self._result_dtype
        if not self._has_fp8_result:
            return {"d": narrow(d, dtype)}
        import torch  # Slow to import, and listing cases does not need it.

        # An FP8 output is compared step by step, so even the exact reference rounds it.
        d.clamp_(-_LARGEST_FP8[dtype], _LARGEST_FP8[dtype])
        return {"d": d.to(getattr(torch, FORMATS[dtype].torch_name)).to(d.dtype)}

    def _before_rounding(self, inputs: Tensors, narrow: Narrow) -> "Tensor":
        a, b = self._factors(inputs)
        if "tf32" in (self.dtype, self.dtype_b):
            a, b = narrow(a, "tf32"), narrow(b, "tf32")
        d = self._product(a, b).mul_(self.alpha)
        if "c" in inputs:
            d.add_(inputs["c"], alpha=self.beta)
        if "bias" in inputs:
            d.add_(inputs["bias"]).relu_()
        return d.mul_(inputs["scale_d"]) if "scale_d" in inputs else d

    def _factors(self, inputs: Tensors) -> tuple["Tensor", "Tensor"]:
        """Returns the values that a and b stand for."""
        a, b = inputs["a"], inputs["b"]
        a = unpacked_fp4(a) if self.dtype == "e2m1" else a
        b = unpacked_fp4(b.mT).mT if self._input_dtypes[1] == "e2m1" else b
        if blocks := self._blocks:
            a = scaled(a, inputs["scale_a"], (blocks.m, blocks.k))
            b = scaled(b, inputs["scale_b"], (blocks.k, blocks.n))
        return a, b

    def slack(self, inputs: Tensors) -> Tensors:
        a, b = self._factors(inputs)
        terms, share = (
            self._product(a.square(), b.square()).sqrt_(),
            self.roundoff + self.accumulation,
        )
        if self._has_fp8_result:
            return {"d": terms.mul_(abs(self.alpha) * 2 * share).mul_(inputs["scale_d"])}
        # The result's roundoff is added so that a short row passes if its terms happen to cancel.
        return {
            "d": terms.mul_(abs(self.alpha) * (2 * share + FORMATS[self._result_dtype].roundoff))
        }

    def error_before_rounding(self, size: "Tensor", slack: "Tensor") -> "Tensor":
        return slack / 2  # It comes from the terms of the sum, however small the sum is.

    def _product(self, a: "Tensor", b: "Tensor") -> "Tensor":
        if not self.grouped:
            return a @ b
        d = a.new_empty(a.shape[0], self.n)
        for group, (start, end) in enumerate(itertools.pairwise(Operand.offsets(self.m).values)):
            d[start:end].addmm_(a[start:end], b[group], beta=0)
        return d

    @property
    def accumulation(self) -> float:
        # Tensor cores truncate as they add, so their error grows with k and not with sqrt(k).
        roundings = max(math.sqrt(self.k), 0 if self.dtype == "fp32" else self.k / 4)
        # Serial split-K keeps the running sum in d.
        running_sum = "fp32" if self._has_fp8_result else self._result_dtype
        between_slices = FORMATS[running_sum].roundoff * math.sqrt(self.split_k - 1)
        roundings += 0 if self.scaling == "none" else 2  # A kernel may apply each scale by itself.
        return FP32_ROUNDOFF * roundings + between_slices

    @property
    def roundoff(self) -> float:
        # Products of 16-bit numbers are exact in fp32. FP8 tensor cores keep about as much as TF32.
        rounded = {self.dtype, self.dtype_b} & {"tf32", "e4m3", "e5m2", "e2m1"}
        return FORMATS["tf32"].roundoff if rounded else 0.0

    @property
    def is_exact(self) -> bool:
        plain = (self.alpha, self.beta, self.split_k, self.epilogue) == (1, 0, 1, "none")
        is_whole = self.data == "whole" and not self.saved and "e2m1" not in self._input_dtypes
        return plain and is_whole and self.scaling == "none" and not self._has_fp8_result

    @property
    def work(self) -> int:
        return self.batch * sum(self.m) * self.n * self.k

    @property
    def speed_up(self) -> float:
        widths = (0.5 if dtype == "e2m1" else FORMATS[dtype].width for dtype in self._input_dtypes)
        return 2 / min(widths) * (2 if self.sparse else 1)

    @property
    def bytes_read(self) -> int:
        pruned = self.operands["a"].size // 2 if self.sparse else 0
        unused = self.operands["b"].size * self.m.count(0) // len(self.m)
        return super().bytes_read - pruned - unused


def _prune(a: "Tensor") -> "Tensor":
    """Keeps the larger 2 of each 4 elements (1 of 2 at 32 bits). Like real masking, leaves -0.0."""
    run, k = 2 if a.element_size() == 4 else 4, a.shape[-1]
    padded = a.float().new_zeros(*a.shape[:-1], k + -k % run)
    padded[..., :k] = a
    runs = padded.view(*a.shape[:-1], -1, run)
    kept = runs.abs().argsort(stable=True, dim=-1, descending=True)[..., : run // 2]
    mask = runs.new_zeros(runs.shape).scatter_(-1, kept, 1)
    return (runs * mask).flatten(-2)[..., :k].to(a.dtype)
