from flash_attn import flash_attn_func


def attention(q, k, v, scale, causal):
    out, lse, _ = flash_attn_func(
        q, k, v, softmax_scale=scale, causal=bool(causal), return_attn_probs=True
    )
    return out, lse
