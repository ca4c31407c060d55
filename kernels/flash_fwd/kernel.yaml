# FlashAttention-2's forward pass, built against the cutlass pin instead of its own copy.
op: attention
targets: [sm80, sm90, sm100]
sources: [flash_fwd.cu]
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
  - -DFLASHATTENTION_DISABLE_DROPOUT
  - -DFLASHATTENTION_DISABLE_ALIBI
  - -DFLASHATTENTION_DISABLE_SOFTCAP
takes: {features: [gqa, varlen, empty, strides, graphs]}
tier: pr
bitwise: [out, lse]

# BLOCK_N is the tile that flash-attention picks for that head size on an A100 or H100.
instances:
  hdim128_bf16:
    tier: smoke
    takes: {dtype: bf16, head_dim: [96, 128]}
    tile: {queries: 128, keys: 64}
    defines: {ELEMENT: cutlass::bfloat16_t, HEAD_DIM: 128, BLOCK_N: 64, CAUSAL: false}
    flags: [-DFLASHATTENTION_DISABLE_LOCAL]
  hdim128_fp16_causal:
    takes: {dtype: fp16, head_dim: 128, causal: true}
    tile: {queries: 128, keys: 64}
    defines: {ELEMENT: cutlass::half_t, HEAD_DIM: 128, BLOCK_N: 64, CAUSAL: true}
    flags: [-DFLASHATTENTION_DISABLE_LOCAL]
  hdim64_fp16_causal:
    takes: {dtype: fp16, head_dim: [40, 64], causal: true}
    tile: {queries: 128, keys: 128}
    defines: {ELEMENT: cutlass::half_t, HEAD_DIM: 64, BLOCK_N: 128, CAUSAL: true}
    flags: [-DFLASHATTENTION_DISABLE_LOCAL]
  hdim64_bf16_window:
    takes: {dtype: bf16, head_dim: 64, causal: [false, true], window: true}
    tile: {queries: 128, keys: 128}
    defines: {ELEMENT: cutlass::bfloat16_t, HEAD_DIM: 64, BLOCK_N: 128, CAUSAL: false}
  # Not causal: there, the kernel shifts each row's ALiBi bias, and so its lse, by a constant.
  hdim64_fp16_softcap_alibi:
    targets: [sm80, sm90]
    takes: {dtype: fp16, head_dim: 64, features: [softcap, alibi, gqa, varlen, empty, strides]}
    tile: {queries: 128, keys: 128}
    defines: {ELEMENT: cutlass::half_t, HEAD_DIM: 64, BLOCK_N: 128, CAUSAL: false}
    flags:
      - -UFLASHATTENTION_DISABLE_ALIBI
      - -UFLASHATTENTION_DISABLE_SOFTCAP
      - -DFLASHATTENTION_DISABLE_LOCAL
      - -DFLASHATTENTION_DISABLE_UNEVEN_K
