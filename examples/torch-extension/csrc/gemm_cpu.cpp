#include <ATen/core/Tensor.h>
#include <cutlass/layout/matrix.h>
#include <cutlass/util/reference/host/gemm.h>
#include <torch/library.h>

using Row = cutlass::layout::RowMajor;
using Column = cutlass::layout::ColumnMajor;

void linear(const at::Tensor &x, const at::Tensor &weight, const at::Tensor &y) {
  const int m = x.size(0), n = weight.size(0), k = x.size(1);
  std::fill_n(y.data_ptr<float>(), y.numel(), 0.0f);  // It is read even though beta is 0.
  cutlass::reference::host::Gemm<float, Row, float, Column, float, Row, float, float> gemm;
  gemm({m, n, k}, 1.0f, {x.data_ptr<float>(), Row(k)}, {weight.data_ptr<float>(), Column(k)}, 0.0f,
       {y.data_ptr<float>(), Row(n)});
}

TORCH_LIBRARY(fastmm, library) {
  library.def("linear(Tensor x, Tensor weight, Tensor(a!) y) -> ()", linear);
}
