import functools
from typing import Any

import torch
from flash4 import BATCH, HEADS, TOKENS, compiling, empty, interface, require_aligned


@functools.cache
def compiled(
    target: str, dtype: torch.dtype, sizes: tuple[int, ...], causal: bool, has_sinks: bool
) -> Any:
    head_dim, head_dim_v, gqa, page_size = sizes
    with compiling(target, interface._flash_attn_fwd) as kernels:
        rows = (BATCH * TOKENS // page_size, page_size) if page_size else (BATCH, TOKENS)
        paged = page_size and {
            "page_table": empty(BATCH, TOKENS // page_size, dtype=torch.int32),
            "seqused_k": empty(BATCH, dtype=torch.int32),
        }
        interface._flash_attn_fwd(
            empty(BATCH, TOKENS, HEADS * gqa, head_dim, dtype=dtype),
            empty(*rows, HEADS, head_dim, dtype=dtype),
            empty(*rows, HEADS, head_dim_v, dtype=dtype),
            causal=causal,
            learnable_sink=empty(HEADS * gqa, dtype=torch.float32) if has_sinks else None,
            return_lse=True,
            **paged or {},
        )
    return kernels[0]


def attention(
    *,
    target: str,
    q: Any,
    k: Any,
    v: Any,
    out: Any,
    lse: Any,
    scale: float,
    causal: int,
    sinks: Any,
    block_table: Any,
    key_lengths: Any,
) -> None:
    require_aligned(q, k, v, out)
    page_size = 0 if block_table is None else k.shape[1]
    sizes = tuple(map(int, (q.shape[3], v.shape[3], q.shape[2] // k.shape[2], page_size)))
    kernel = compiled(target, q.dtype, sizes, bool(causal), sinks is not None)
    more = {"max_seqlen_q": q.shape[1]} if target == "sm100" else {}
    paged = {"mPageTable": block_table, "mSeqUsedK": key_lengths}
    kernel(q, k, v, out, lse, scale, learnable_sink=sinks, **paged, **more)
