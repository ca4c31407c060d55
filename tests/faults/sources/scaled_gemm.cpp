// A sound GEMM with scales. Like a GPU kernel, it sums each block and then scales the sum.
#include "numbers.h"

static Index at(const kh_tensor &t, Index batch, Index row, Index column) {
  return batch * kh_stride(&t, -3) + row * kh_stride(&t, -2) + column * kh_stride(&t, -1);
}

// The k values from `start` on, `step` apart.
static std::vector<float> line(const kh_tensor &t, Index start, Index step, int k) {
  static const float sizes[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
  std::vector<float> values(k);
  for (int p = 0; p < k; ++p) {
    if (t.dtype != KH_E2M1) {
      values[p] = load(t, start + p * step);
      continue;
    }
    const int code = static_cast<uint8_t *>(t.data)[start + p / 2] >> p % 2 * 4;
    values[p] = code & 8 ? -sizes[code & 7] : sizes[code & 7];
  }
  return values;
}

static void multiply(const kh_gemm_args &x, int batch, int stack, int first, int last) {
  const int n = kh_size(&x.d, -1), k = kh_size(&x.a, -1) * (x.a.dtype == KH_E2M1 ? 2 : 1);
  const int block = x.block_k ? x.block_k : k;
  std::vector<std::vector<float>> columns;
  for (int j = 0; j < n; ++j)
    columns.push_back(line(x.b, at(x.b, stack, 0, j), kh_stride(&x.b, -2), k));
  for (int i = first; i < last; ++i) {
    const auto row = line(x.a, at(x.a, batch, i, 0), kh_stride(&x.a, -1), k);
    for (int j = 0; j < n; ++j) {
      float sum = 0;
      for (int begin = 0; begin < k; begin += block) {
        float part = 0;
        for (int p = begin; p < std::min(k, begin + block); ++p) part += row[p] * columns[j][p];
        if (x.block_k) {
          const float of_a = load(x.scale_a, at(x.scale_a, batch, i / x.block_m, begin / block));
          const float of_b = load(x.scale_b, at(x.scale_b, stack, begin / block, j / x.block_n));
          part *= of_a * of_b;
        }
        sum += part;
      }
      float value = float(x.alpha) * sum;
      if (x.c.data) value += float(x.beta) * load(x.c, at(x.c, batch, i, j));
      if (x.scale_d.data) value *= load(x.scale_d, 0);
      store(x.d, at(x.d, batch, i, j), value);
    }
  }
}

kh_status kh_gemm(const kh_gemm_args *args, kh_context *) {
  const kh_gemm_args &x = *args;
  if (const int *offsets = static_cast<int *>(x.group_offsets.data)) {
    for (int g = 0; g < x.b.size[0]; ++g) multiply(x, 0, g, offsets[g], offsets[g + 1]);
  } else {
    for (int b = 0; b < kh_size(&x.d, -3); ++b) multiply(x, b, b, 0, kh_size(&x.d, -2));
  }
  return KH_OK;
}
