# CUTLASS's host GEMM: pinned code that runs on any machine. It says nothing about GPU kernels.
op: gemm
targets: [cpu]
sources: [gemm.cpp]
include:
  - cutlass:include
  - cutlass:tools/util/include
cuda_headers: true  # CUTLASS includes them even in host code.
flags: [-fpermissive]
takes: {features: [alpha_beta, strides]}
bitwise: [d]

instances:
  fp32:
    takes: {dtype: fp32}
    defines: {ELEMENT: float}
  bf16:
    takes: {dtype: bf16}
    defines: {ELEMENT: cutlass::bfloat16_t}
