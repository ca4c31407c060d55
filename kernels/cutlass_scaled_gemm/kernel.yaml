# FP8 and FP4 GEMMs with scales. They need CUTLASS 4.2 or newer.
op: gemm
targets: [sm90]
include:
  - ../cutlass_common
  - cutlass:include
flags: [-DNDEBUG, --expt-relaxed-constexpr, --expt-extended-lambda]
defines: {ELEMENT: cutlass::float_e4m3_t, ELEMENT_D: cutlass::bfloat16_t, TILE_N: 128, TILE_K: 128}
takes: {dtype: e4m3, features: [strides, graphs]}
tile: {m: 128, n: 128, k: 128}
multiple: {n: 8, k: 16}
bitwise: [d]
tier: pr

instances:
  by_block:
    tier: smoke
    sources: [blockwise.cu]
    takes: {scaling: block, features: [alpha_beta, batch, strides, graphs]}
    multiple: {m: 4}
  by_row:
    sources: [in_epilogue.cu]
    takes: {scaling: row}
    defines: {BY_ROW: 1}
  by_tensor_to_fp8:
    sources: [in_epilogue.cu]
    takes: {scaling: tensor, dtype_d: e4m3}
    multiple: {n: 16}
    defines: {ELEMENT_D: cutlass::float_e4m3_t}

  # These two have been compiled and inspected, and never run.
  nvfp4: &fp4
    targets: [sm100]
    sources: [fp4.cu]
    takes: {dtype: e2m1, scaling: nv, features: [alpha_beta, graphs]}
    tile: {k: 256}
    multiple: {k: 32}
    defines: &fp4_macros
      ELEMENT: cutlass::float_e2m1_t
      FORMAT: cutlass::nv_float4_t
      TILE_K: 256
      BLACKWELL: 1
  mxfp4:
    <<: *fp4
    takes: {dtype: e2m1, scaling: mx, features: [alpha_beta, graphs]}
    defines: {<<: *fp4_macros, FORMAT: cutlass::mx_float4_t}
