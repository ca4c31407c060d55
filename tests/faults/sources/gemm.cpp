// A sound tiled GEMM with every feature of the op, for faults to be seeded in.
#include "numbers.h"

constexpr int kTile = 16;

static Index at(const kh_tensor &t, Index batch, Index row, Index column) {
  return batch * kh_stride(&t, -3) + row * kh_stride(&t, -2) + column * kh_stride(&t, -1);
}

static float dot(const float *a, const float *b, int begin, int end) {
  float sum = 0;
  for (int p = begin; p < end; ++p) sum += a[p] * b[p];
  return sum;
}

// Rows `first` to `last` of one batch entry, with b's entry `stack`.
static void multiply(const kh_gemm_args &x, int batch, int stack, int first, int last, float *sums) {
  const int n = kh_size(&x.d, -1), k = kh_size(&x.a, -1), tiles = (k + kTile - 1) / kTile;
  const int per_slice = (tiles + x.split_k - 1) / x.split_k * kTile;
  std::vector<float> row(k), columns(size_t(n) * k);
  for (int j = 0; j < n; ++j)
    for (int p = 0; p < k; ++p) columns[j * k + p] = load(x.b, at(x.b, stack, p, j));

  for (int i = first; i < last; ++i) {
    for (int p = 0; p < k; ++p) row[p] = load(x.a, at(x.a, batch, i, p));
    std::fill(sums, sums + n, 0.0f);
    for (int slice = 0; slice < x.split_k; ++slice) {
      const int begin = slice * per_slice, end = std::min(k, begin + per_slice);
      for (int j = 0; j < n; ++j) sums[j] += dot(row.data(), &columns[j * k], begin, end);
    }
    for (int j = 0; j < n; ++j) {
      float value = float(x.alpha) * sums[j];
      if (x.c.data) value += float(x.beta) * load(x.c, at(x.c, batch, i, j));
      if (x.bias.data) value = std::max(value + load(x.bias, j), 0.0f);
      store(x.d, at(x.d, batch, i, j), value);
    }
  }
}

size_t kh_gemm_workspace(const kh_gemm_args *x) { return kh_size(&x->d, -1) * sizeof(float); }

kh_status kh_gemm(const kh_gemm_args *args, kh_context *context) {
  const kh_gemm_args &x = *args;
  float *sums = static_cast<float *>(context->workspace);
  if (const int *offsets = static_cast<int *>(x.group_offsets.data)) {
    for (int g = 0; g < x.b.size[0]; ++g) multiply(x, 0, g, offsets[g], offsets[g + 1], sums);
  } else {
    for (int b = 0; b < kh_size(&x.d, -3); ++b) multiply(x, b, b, 0, kh_size(&x.d, -2), sums);
  }
  return KH_OK;
}
