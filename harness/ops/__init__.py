"""Ops: what a kernel must compute. An op is a kind of `Case`, with its operands and reference.

Only the references need torch, so `plan` can list every case without importing torch.
"""

from harness.ops.attention_backward import AttentionBackward
from harness.ops.attention_forward import AttentionForward
from harness.ops.case import Case
from harness.ops.gemm import Gemm

OPS: dict[str, type[Case]] = {op.name: op for op in (Gemm, AttentionForward, AttentionBackward)}
