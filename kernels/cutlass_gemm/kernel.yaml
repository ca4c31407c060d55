# Tensor-core GEMMs with fp32 accumulation: multistage on Ampere, TMA and WGMMA on Hopper.
op: gemm
targets: [sm80, sm90]
include:
  - cutlass:include
flags: [-DNDEBUG, --expt-relaxed-constexpr, --expt-extended-lambda]

instances:
  multistage_fp16:
    targets: [sm80]
    sources: [sm80.cu]
    takes: {dtype: fp16}
    defines: {ELEMENT: cutlass::half_t}
  multistage_bf16:
    targets: [sm80]
    sources: [sm80.cu]
    takes: {dtype: bf16}
    defines: {ELEMENT: cutlass::bfloat16_t}
  tma_fp16:
    targets: [sm90]
    sources: [sm90.cu]
    takes: {dtype: fp16}
    defines: {ELEMENT: cutlass::half_t}
  tma_bf16:
    targets: [sm90]
    sources: [sm90.cu]
    takes: {dtype: bf16}
    defines: {ELEMENT: cutlass::bfloat16_t}
