# FlashAttention-4's backward pass, compiled ahead of time by the pinned CuTe DSL.
op: attention_backward
targets: [sm90]
aot: flash4_bwd.py:attention_backward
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
tile: {queries: 64, keys: 128}
bitwise: [dk, dv]  # dq is summed by atomic additions.
tier: pr

instances:
  hdim128_bf16_causal:
    tier: smoke
    takes: {dtype: bf16, head_dim: 128, causal: true}
  blackwell_hdim128_bf16:  # It has been compiled and inspected, and never run.
    targets: [sm100]
    takes: {dtype: bf16, head_dim: 128, causal: true}
