# FlashAttention-3's forward pass, built against the cutlass pin instead of its own copy.
op: attention
targets: [sm90]
sources: [flash3_fwd.cu]
include:
  - flash-attention-3:hopper
  - cutlass:include
flags:
  - -DNDEBUG
  - --use_fast_math
  - --expt-relaxed-constexpr
  - --expt-extended-lambda
  - -DCUTE_SM90_EXTENDED_MMA_SHAPES_ENABLED
  - -DCUTLASS_ENABLE_GDC_FOR_SM90
defines: {HEAD_DIM_V: 128}
takes: {features: [gqa, strides, graphs]}
bitwise: [out, lse]
tier: pr

instances:
  hdim128_bf16:
    tier: smoke
    takes: {dtype: bf16, head_dim: 128}
    tile: {queries: 128, keys: 176}
    defines: {ELEMENT: cutlass::bfloat16_t, HEAD_DIM: 128, CAUSAL: false, SOFTCAP: false}
  hdim192_v128_fp16_causal:
    takes:
      dtype: fp16
      head_dim: 192
      head_dim_v: 128
      causal: true
      features: [softcap, gqa, empty, strides, graphs]
    tile: {queries: 128, keys: 128}
    defines: {ELEMENT: cutlass::half_t, HEAD_DIM: 192, CAUSAL: true, SOFTCAP: true}
