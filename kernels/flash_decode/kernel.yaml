# FlashAttention-2's split-KV kernel on a paged cache, as flash_attn_with_kvcache calls it.
op: attention
targets: [sm80, sm90]
sources: [flash_decode.cu]
include:
  - ../flash_common
  - ../flash_common/torch_stand_ins
  - flash-attention:csrc/flash_attn/src
  - cutlass:include
flags:
  - -DNDEBUG
  - --use_fast_math
  - --expt-relaxed-constexpr
  - --expt-extended-lambda
  # Each feature left on doubles the number of device kernels to compile.
  - -DFLASHATTENTION_DISABLE_ALIBI
  - -DFLASHATTENTION_DISABLE_SOFTCAP
  - -DFLASHATTENTION_DISABLE_LOCAL
  - -DFLASHATTENTION_DISABLE_UNEVEN_K
bitwise: [out, lse]
tier: pr

instances:
  hdim128_bf16:
    takes:
      dtype: bf16
      head_dim: 128
      page_size: [256, 768]  # It takes only multiples of 256.
      features: [split_kv, gqa, empty, strides, graphs]
    tile: {queries: 64, keys: 128}
    defines: {ELEMENT: cutlass::bfloat16_t, HEAD_DIM: 128, CAUSAL: false}
    known:
      - &lse_overrun
        case: bf16-d128-b1-h1-q1-k1-page256-splits2
        covers: splits2
        code: out-of-bounds
        reason: >-
          The kernel that combines the splits stores four values of lse in each block, with no
          check for the end. So it writes past lse unless batch x heads x queries is a multiple of 4
      - {<<: *lse_overrun, case: bf16-d128-b1-h1-q1-k1-page256-splits3, covers: splits3}
      - {<<: *lse_overrun, case: bf16-d128-b1-h1-q1-k1-page256-splits16, covers: splits16}
      - {<<: *lse_overrun, case: bf16-d128-b1-h1-q1-k1-page256-splits33, covers: splits33}
      - {<<: *lse_overrun, case: bf16-d128-b1-h1-q1-k1-page256-autosplit, covers: autosplit}
