# MXFP4 and NVFP4 on CUTLASS's own number types, which it has from 3.8 on. It runs on any machine,
# and says nothing about GPU kernels.
op: gemm
targets: [cpu]
sources: [gemm.cpp]
include:
  - cutlass:include
cuda_headers: true  # CUTLASS includes them even in host code.
flags: [-fpermissive]
takes: {dtype: e2m1, scaling: [mx, nv], features: [strides]}
multiple: {k: 2}
bitwise: [d]
tier: nightly
