# FlashAttention-2's backward pass, built like flash_fwd.
op: attention_backward
targets: [sm80, sm90]
sources: [flash_bwd.cu]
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
  - -DFLASHATTENTION_DISABLE_DROPOUT
  - -DFLASHATTENTION_DISABLE_ALIBI
  - -DFLASHATTENTION_DISABLE_SOFTCAP
takes: {features: [gqa, varlen, empty, deterministic, strides, graphs]}
tier: pr
bitwise: [dk, dv]  # dq is summed with atomics, unless the deterministic mode is on.

instances:
  hdim128_bf16:
    tier: smoke
    takes: {dtype: bf16, head_dim: [96, 128]}
    tile: {queries: 64, keys: 128}
    defines: {ELEMENT: cutlass::bfloat16_t, HEAD_DIM: 128, CAUSAL: false}
    flags: [-DFLASHATTENTION_DISABLE_LOCAL]
  hdim128_fp16_causal:
    takes: {dtype: fp16, head_dim: 128, causal: true}
    tile: {queries: 64, keys: 128}
    defines: {ELEMENT: cutlass::half_t, HEAD_DIM: 128, CAUSAL: true}
    flags: [-DFLASHATTENTION_DISABLE_LOCAL]
  hdim64_fp16_causal:
    takes: {dtype: fp16, head_dim: [40, 64], causal: true}
    tile: {queries: 128, keys: 128}
    defines: {ELEMENT: cutlass::half_t, HEAD_DIM: 64, CAUSAL: true}
    flags: [-DFLASHATTENTION_DISABLE_LOCAL]
  hdim64_bf16_window:
    takes: {dtype: bf16, head_dim: 64, causal: [false, true], window: true}
    tile: {queries: 128, keys: 128}
    defines: {ELEMENT: cutlass::bfloat16_t, HEAD_DIM: 64, CAUSAL: false}
