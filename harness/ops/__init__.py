"""Ops: what a kernel must compute. An op owns the cases, the operands and the reference.

Cases are listed without torch, so that a plan can name them all. The references use only methods
of the tensors that they are given.
"""

from harness.ops.attention import Attention
from harness.ops.gemm import Gemm
from harness.ops.op import Op

OPS: dict[str, Op] = {"gemm": Gemm(), "attention": Attention()}
