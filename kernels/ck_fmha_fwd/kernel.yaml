# Composable Kernel's attention. It has never run on an AMD GPU.
# The flags are flash-attention's, less those that force inlining, with which clang 19 takes over
# ten minutes, and one that only AMD's clang has.
op: attention
targets: [gfx90a, gfx942]
generate: [../ck_common/choose_instances.py, "ck:example/ck_tile/01_fmha/generate.py", fwd, "{out}"]
sources: [fmha_fwd.cpp]
include: ["generated:", ../ck_common, "ck:include", "ck:example/ck_tile/01_fmha"]
flags:
  - -DNDEBUG
  - -DCK_TILE_FMHA_FWD_FAST_EXP2=1
  - -DCK_TILE_FLOAT_TO_BFLOAT16_DEFAULT=3
  - -Wno-invalid-constexpr
  - -fgpu-flush-denormals-to-zero
  - -fno-offload-uniform-block
  - -mllvm=--lsr-drop-solution=1
  - -mllvm=-enable-post-misched=0
takes: {features: [gqa, strides, graphs]}
tile: {queries: 128, keys: 128}
bitwise: [out, lse]

instances:
  hdim128_bf16:
    takes: {dtype: bf16, head_dim: 128}
    generate: [instance.cpp=d128_bf16_batch_psskddv_lse]
  hdim128_fp16_causal:
    tier: nightly
    takes: {dtype: fp16, head_dim: 128, causal: true}
    generate: [instance.cpp=d128_fp16_batch_psskddv_mask_lse]
