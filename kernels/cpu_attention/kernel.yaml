# Attention from two of CUTLASS's host GEMMs. It says nothing about GPU kernels.
op: attention
targets: [cpu]
sources: [attention.cpp]
include:
  - cutlass:include
  - cutlass:tools/util/include
cuda_headers: true  # CUTLASS includes them even in host code.
flags: [-fpermissive]
bitwise: [out, lse]

instances:
  fp32:
    takes: {dtype: fp32, head_dim: 64, causal: [false, true], features: [gqa, strides]}
