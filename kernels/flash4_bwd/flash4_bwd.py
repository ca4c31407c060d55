import functools
from typing import Any
from unittest import mock

import torch
from flash4 import BATCH, HEADS, TOKENS, compiling, empty, interface, require_aligned


@functools.cache
def compiled(target: str, dtype: torch.dtype, head_dim: int, causal: bool) -> tuple[Any, ...]:
    """Returns the interface's config, and then its three kernels in the order of their launch."""
    steps = interface._bwd_preprocess, interface._flash_attn_bwd, interface._bwd_postprocess_convert
    select = interface.select_bwd_config
    with (
        mock.patch.object(interface, "select_bwd_config", wraps=select) as spy,
        compiling(target, *steps) as kernels,
    ):
        x = empty(BATCH, TOKENS, HEADS, head_dim, dtype=dtype)
        lse = empty(BATCH, HEADS, TOKENS, dtype=torch.float32)
        interface._flash_attn_bwd(x, x, x, x, x, lse, causal=causal)
    return select(*spy.call_args.args), *kernels


def attention_backward(
    *,
    target: str,
    q: Any,
    k: Any,
    v: Any,
    out: Any,
    lse: Any,
    dout: Any,
    dq: Any,
    dk: Any,
    dv: Any,
    scale: float,
    causal: int,
) -> None:
    require_aligned(q, k, v, out, dout, dq, dk, dv)
    batch, queries, heads, head_dim = q.shape
    config, prepare, differentiate, convert = compiled(target, q.dtype, int(head_dim), bool(causal))

    rows = queries + -queries % config.tile_m
    columns = head_dim + -head_dim % config.hdim_multiple_of
    dq_sum = lse.new_empty(batch, heads, rows * columns)
    row_sums, lse_log2 = lse.new_empty(batch, heads, rows), lse.new_empty(batch, heads, rows)
    prepare(out, dout, row_sums, lse, lse_log2, dq_sum, None, None, None, None, None, 1.0)
    differentiate(q, k, v, dout, lse_log2, row_sums, dq_sum, dk, dv, scale)
    convert(dq_sum, dq, scale, None, None, None)
