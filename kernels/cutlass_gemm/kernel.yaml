# Tensor-core GEMMs with fp32 accumulation: multistage from Ampere on, TMA and WGMMA on Hopper.
op: gemm
targets: [sm90]
include:
  - ../cutlass_common
  - cutlass:include
flags: [-DNDEBUG, --expt-relaxed-constexpr, --expt-extended-lambda]
takes: {features: [alpha_beta, batch, strides, graphs]}
multiple: {n: 8, k: 8}
bitwise: [d]
tier: pr

instances:
  multistage_bf16: &multistage
    targets: [sm80, sm90]
    sources: [multistage.cu]
    takes: {dtype: bf16, features: [alpha_beta, strides, graphs]}
    tile: {m: 128, n: 128, k: 64}
    defines: {ELEMENT: cutlass::bfloat16_t}
  multistage_fp16:
    <<: *multistage
    tier: smoke
    takes: {dtype: fp16, features: [alpha_beta, strides, graphs]}
    defines: {ELEMENT: cutlass::half_t, TRUST_ADDRESS_CHECK: 1}
    known:
      - case: fp16-m1-n8-k8-offset4
        covers: offset4
        code: error
        reason: >-
          can_implement takes a misaligned address, since TensorRef_aligned divides it by a number
          of elements and not of bytes
  split_k_fp16:
    <<: *multistage
    takes: {dtype: fp16, layout: rrr, features: [split_k, alpha_beta, strides, graphs]}
    defines: {ELEMENT: cutlass::half_t, LAYOUT_B: RowMajor, SPLIT_K: true}
  tf32:
    <<: *multistage
    takes: {dtype: tf32, layout: ccr, features: [alpha_beta, strides, graphs]}
    tile: {m: 128, n: 128, k: 32}
    multiple: {m: 4, n: 4, k: 4}
    defines: {ELEMENT: float, LAYOUT_A: ColumnMajor}

  tma_fp16: &tma
    sources: [tma.cu]
    takes: {dtype: fp16}
    tile: {m: 128, n: 256, k: 64}
    defines: {ELEMENT: cutlass::half_t, TILE_N: 256, TILE_K: 64}
  tma_bf16:
    <<: *tma
    tier: smoke
    takes: {dtype: bf16}
    defines: {ELEMENT: cutlass::bfloat16_t, TILE_N: 256, TILE_K: 64}
  tcgen05_bf16:  # It has been compiled and inspected, and never run.
    <<: *tma
    targets: [sm100]
    takes: {dtype: bf16}
    defines: {ELEMENT: cutlass::bfloat16_t, TILE_N: 256, TILE_K: 64, BLACKWELL: 1}
  bias_relu_bf16:
    <<: *tma
    takes: {dtype: bf16, layout: crr, epilogue: bias_relu}
    tile: {m: 128, n: 128, k: 64}
    multiple: {m: 8, k: 1}
    defines:
      ELEMENT: cutlass::bfloat16_t
      LAYOUT_A: ColumnMajor
      LAYOUT_B: RowMajor
      TILE_N: 128
      TILE_K: 64
      BIAS_RELU: 1
  fp8: &fp8
    sources: [tma.cu]
    takes: {dtype: e4m3}
    tile: {m: 128, n: 128, k: 128}
    multiple: {k: 16}
    defines: &fp8_macros
      ELEMENT: cutlass::float_e4m3_t
      ELEMENT_D: cutlass::bfloat16_t
      TILE_N: 128
      TILE_K: 128
  fp8_mixed:
    <<: *fp8
    takes: {dtype: e4m3, dtype_b: e5m2}
    defines: {<<: *fp8_macros, ELEMENT_B: cutlass::float_e5m2_t}

  sparse_fp16:
    sources: [sparse.cu]
    takes: {dtype: fp16, sparse: true}
    tile: {m: 128, n: 128, k: 128}
    multiple: {k: 16}
    defines: {ELEMENT: cutlass::half_t, TILE_N: 128, TILE_K: 128}
  grouped_bf16:
    sources: [grouped.cu]
    takes: {dtype: bf16, grouped: true, features: [empty, strides, graphs]}
    tile: {m: 128, n: 128, k: 64}
    defines: {ELEMENT: cutlass::bfloat16_t, TILE_N: 128, TILE_K: 64}
