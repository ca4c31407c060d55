# The backward pass, built like ck_fmha_fwd. It has never run on an AMD GPU.
op: attention_backward
targets: [gfx90a, gfx942]
generate: [../ck_common/choose_instances.py, "ck:example/ck_tile/01_fmha/generate.py", bwd, "{out}"]
sources: [fmha_bwd.cpp]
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
takes: {features: [strides, graphs]}
tile: {queries: 16, keys: 128}
bitwise: [dk, dv]  # dq is summed with atomics.

instances:
  hdim128_bf16:
    takes: {dtype: bf16, head_dim: 128}
    generate:
      - dot_do_o.cpp=dot_d128_bf16_batch_ps
      - dq_dk_dv.cpp=iglp_d128_bf16_batch_pssk
      - convert_dq.cpp=convert_d128_bf16_batch_ps
