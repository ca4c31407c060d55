#include <kernel_harness.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include <cutlass/layout/matrix.h>
#include <cutlass/util/reference/host/gemm.h>

namespace {

using cutlass::layout::ColumnMajor;
using cutlass::layout::RowMajor;

template <typename LayoutB>
using Gemm = cutlass::reference::host::Gemm<float, RowMajor, float, LayoutB, float, RowMajor,
                                            float, float>;

// One head of a [batch, tokens, heads, head_dim] tensor. Read as column-major, it is transposed.
template <typename Layout = RowMajor>
cutlass::TensorRef<float, Layout> head_of(const kh_tensor &t, int batch, int head) {
  return {static_cast<float *>(t.data) + batch * t.stride[0] + head * t.stride[2],
          Layout(t.stride[1])};
}

// Turns the first `visible` scores into probabilities and the rest into 0. Returns the log-sum-exp.
float softmax(float *row, int visible, int length) {
  const float largest = *std::max_element(row, row + visible);
  float sum = 0;
  for (int i = 0; i < visible; ++i) sum += row[i] = std::exp(row[i] - largest);
  for (int i = 0; i < visible; ++i) row[i] /= sum;
  std::fill(row + visible, row + length, 0.0f);
  return largest + std::log(sum);
}

}  // namespace

kh_status kh_attention(const kh_attention_args *args, kh_context *) {
  const int queries = args->q.size[1], keys = args->k.size[1], head_dim = args->q.size[3];
  std::vector<float> scores(size_t(queries) * keys), zeros(std::max(keys, head_dim));
  const cutlass::TensorRef<float, RowMajor> p(scores.data(), RowMajor(keys));
  // The host GEMM reads C even when beta is 0. With a stride of 0, one row of zeros serves.
  const cutlass::TensorRef<float, RowMajor> c(zeros.data(), RowMajor(0));

  for (int b = 0; b < args->q.size[0]; ++b) {
    for (int h = 0; h < args->q.size[2]; ++h) {
      const int shared = h / (args->q.size[2] / args->k.size[2]);
      Gemm<ColumnMajor>{}({queries, keys, head_dim}, float(args->scale), head_of(args->q, b, h),
                          head_of<ColumnMajor>(args->k, b, shared), 0.0f, c, p, 0.0f);

      const kh_tensor &lse = args->lse;
      float *row_lse = static_cast<float *>(lse.data) + b * lse.stride[0] + h * lse.stride[1];
      for (int i = 0; i < queries; ++i) {
        const int visible = args->causal ? i + 1 + keys - queries : keys;
        row_lse[i] = softmax(&p.at({i, 0}), visible, keys);
      }

      Gemm<RowMajor>{}({queries, head_dim, keys}, 1.0f, p, head_of(args->v, b, shared), 0.0f, c,
                       head_of(args->out, b, h), 0.0f);
    }
  }
  return KH_OK;
}
