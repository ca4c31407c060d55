"""The gradients of attention, each an output of its own."""

import math
from collections.abc import Collection, Iterator
from typing import Self

from msgspec.structs import replace

from harness.ops.attention import Attention
from harness.ops.case import Axes, Draw, Narrow, OpArgument, Tensors, wanted
from harness.ops.dtypes import FORMATS
from harness.ops.rng import Rng
from harness.ops.softmax import Heads, exactly


class AttentionBackward(Attention, frozen=True, kw_only=True):
    name = "attention_backward"
    features = ("deterministic", *Attention.features)
    outputs = ("dq", "dk", "dv")
    tolerance = 3
    extreme_data = ("lowscores", "highscores")
    spelling = {**Attention.spelling, "deterministic": "deterministic"}

    deterministic: bool = False

    def needs(self) -> set[str]:
        return super().needs() | wanted(deterministic=self.deterministic)

    @classmethod
    def timed(cls, choice: Axes, features: Collection[object], gpu_sized: bool) -> Iterator[Self]:
        """Training has no KV cache, so only cases with as many queries as keys are timed."""
        cases = super().timed(choice, features, gpu_sized)
        return (case for case in cases if case.queries == case.keys)

    @classmethod
    def edges(cls, choice: Axes) -> Iterator[Self]:
        yield from super().edges(choice)
        yield cls._of(choice, 1, 2, 24, 400, deterministic=True)

    @classmethod
    def roll(cls, choice: Axes, rng: Rng) -> Self:
        return replace(super().roll(choice, rng), deterministic=rng.uses("deterministic", 0.3))

    def arguments(self) -> dict[str, OpArgument]:
        return super().arguments() | {
            "dout": self.like_q(),
            "dq": self.like_q(output=True),
            "dk": self.like_k(output=True),
            "dv": self.like_k(output=True),
            "deterministic": int(self.deterministic),
        }

    def inputs(self, draw: Draw) -> Tensors:
        """out and lse come from the reference, so that no forward kernel's error counts here."""
        inputs = super().inputs(draw)
        results = self.forward({name: inputs[name].double() for name in "qkv"}, exactly)
        lse = results["lse"].float()
        return inputs | {
            "out": results["out"].to(inputs["q"].dtype),
            "lse": lse.masked_fill_(lse.isneginf(), math.inf),
        }

    def reference(self, inputs: Tensors, narrow: Narrow) -> Tensors:
        def differentiate(heads: Heads) -> Tensors:
            _, p = heads.softmax(narrow)
            dp = narrow(heads["dout"] @ heads["v"].mT, self.dtype)
            ds = narrow(dp.sub_((p * dp).sum(-1, keepdim=True)).mul_(p), self.dtype)
            gradients = {
                "dq": (ds @ heads["k"]).mul_(self.softmax_scale),
                "dk": (ds.mT @ heads["q"]).sum(2, keepdim=True).mul_(self.softmax_scale),
                "dv": (p.mT @ heads["dout"]).sum(2, keepdim=True),
            }
            return {name: narrow(value, self.dtype) for name, value in gradients.items()}

        return self.all_heads(inputs).in_slices(differentiate)

    def slack(self, inputs: Tensors) -> Tensors:
        def estimate(heads: Heads) -> Tensors:
            q, k, dout = heads["q"], heads["k"], heads["dout"]
            p, share = heads.uncertain_softmax()
            dp, terms = dout @ heads["v"].mT, dout * heads["out"]
            # Kernels take each row's sum of p * dp from dout and the rounded out. Where the rows of
            # out are alike, their rounding errors are alike too, and add up instead of cancelling.
            row_sum = terms.sum(-1, keepdim=True)
            shift = p * (row_sum - (p * dp).sum(-1, keepdim=True))
            in_row_sum = terms.norm(dim=-1, keepdim=True) * self.roundoff
            in_row_sum += terms.abs().sum(-1, keepdim=True) * self.accumulation
            in_p = p * share
            in_ds = dp.sub_(row_sum).mul_(in_p).square_()

            dq = (in_ds @ k.square()).sqrt() + in_row_sum * (p @ k.abs()) + heads.underflow("k")
            dk = (in_ds.add_((p * in_row_sum).square_()).mT @ q.square()).sqrt()
            dk = (dk + heads.underflow("q")) * self.softmax_scale
            dv = (in_p.square_().mT @ dout.square()).sqrt() + heads.underflow("dout")
            shifted = (shift.mT @ q).sum(2, keepdim=True).abs() * self.softmax_scale
            # Where heads share a key, each head's part may be rounded before the sum.
            tiny = FORMATS[self.dtype].underflow
            return {
                "dq": (dq + (shift @ k).abs()) * self.softmax_scale,
                "dk": (dk + tiny).norm(dim=2, keepdim=True) + shifted,
                "dv": (dv + tiny).norm(dim=2, keepdim=True),
            }

        return self.all_heads(inputs).in_slices(estimate)

    @property
    def work(self) -> int:
        return 2 * super().work

    @property
    def flops(self) -> int:
        return super().flops * 5 // 2  # Five products, where the forward pass has two.

    @property
    def bitwise(self) -> tuple[str, ...]:
        return self.outputs if self.deterministic else ()
