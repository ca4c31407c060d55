#include <kernel_harness.h>

#include <vector>

#include <cutlass/float_subbyte.h>
#include <cutlass/numeric_types.h>

// The k values that row `line` of a, or column `line` of b, stands for. `dim` is that of the line.
static std::vector<float> values_of(const kh_tensor &t, const kh_tensor &scales, int dim, int line,
                                    int block) {
  const auto *pairs = static_cast<const uint8_t *>(t.data) + line * t.stride[dim];
  const auto *bytes = static_cast<const uint8_t *>(scales.data) + line * scales.stride[dim];
  std::vector<float> values(2 * t.size[1 - dim]);
  for (size_t p = 0; p < values.size(); ++p) {
    const uint8_t byte = bytes[p / block];
    const float scale = scales.dtype == KH_E8M0 ? float(cutlass::float_ue8m0_t::bitcast(byte))
                                                : float(cutlass::float_ue4m3_t::bitcast(byte));
    values[p] = scale * float(cutlass::float_e2m1_t::bitcast(pairs[p / 2] >> p % 2 * 4 & 15));
  }
  return values;
}

kh_status kh_gemm(const kh_gemm_args *args, kh_context *) {
  const kh_tensor &d = args->d;
  std::vector<std::vector<float>> columns;
  for (int j = 0; j < d.size[1]; ++j)
    columns.push_back(values_of(args->b, args->scale_b, 1, j, args->block_k));
  for (int i = 0; i < d.size[0]; ++i) {
    const std::vector<float> row = values_of(args->a, args->scale_a, 0, i, args->block_k);
    for (int j = 0; j < d.size[1]; ++j) {
      float sum = 0;
      for (size_t p = 0; p < row.size(); ++p) sum += row[p] * columns[j][p];
      static_cast<cutlass::bfloat16_t *>(d.data)[i * d.stride[0] + j] = cutlass::bfloat16_t(sum);
    }
  }
  return KH_OK;
}
