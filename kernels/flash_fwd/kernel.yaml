# FlashAttention-2's forward pass, built against the cutlass pin instead of its own copy.
op: attention
targets: [sm80, sm90]
sources: [flash_fwd.cu]
include:
  - torch_stand_ins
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
  - -DFLASHATTENTION_DISABLE_LOCAL

# BLOCK_N is the tile that flash-attention picks for that head size on an A100 or H100.
instances:
  hdim128_bf16:
    takes: {dtype: bf16, head_dim: [96, 128], causal: false}
    defines: {ELEMENT: cutlass::bfloat16_t, HEAD_DIM: 128, BLOCK_N: 64, CAUSAL: false}
  hdim64_fp16_causal:
    takes: {dtype: fp16, head_dim: [40, 64], causal: true}
    defines: {ELEMENT: cutlass::half_t, HEAD_DIM: 64, BLOCK_N: 128, CAUSAL: true}
