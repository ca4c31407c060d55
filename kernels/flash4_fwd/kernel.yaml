# FlashAttention-4's forward pass, compiled ahead of time by the pinned CuTe DSL.
op: attention
targets: [sm90]
aot: flash4_fwd.py:attention
include: [../flash4_common, "flash-attention-4:flash_attn/cute"]
# FlashAttention-4's requirements. quack imports Triton too, which a CUDA build of torch brings.
packages:
  - cutlass-dsl
  - quack-kernels==0.6.5
  - apache-tvm-ffi==0.1.16
  - einops
  - numpy
  - torch
  - triton
takes: {features: [empty, strides, graphs]}
tile: {queries: 128, keys: 128}
bitwise: [out, lse]
tier: pr

# Each ratio of `gqa` and each page size is a kernel of its own, and takes about 4 s to compile.
instances:
  hdim128_bf16_causal:
    tier: smoke
    takes: {dtype: bf16, head_dim: 128, causal: true, features: [gqa, empty, strides, graphs]}
  hdim64_fp16_sinks:
    takes: {dtype: fp16, head_dim: 64, features: [sinks, strides, graphs]}
    tile: {queries: 192}
  hdim192_v128_bf16:  # DeepSeek's prefill.
    tier: nightly
    takes: {dtype: bf16, head_dim: 192, head_dim_v: 128, causal: true}
  hdim128_bf16_paged:  # A page of 128 keys is loaded by TMA, and the others are not.
    tier: nightly
    takes: {dtype: bf16, head_dim: 128, causal: true, page_size: [1, 16, 128]}
  blackwell_hdim128_bf16:  # It has been compiled and inspected, and never run.
    targets: [sm100]
    takes: {dtype: bf16, head_dim: 128, causal: true}
