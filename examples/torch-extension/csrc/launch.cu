#include <cutlass/gemm/device/gemm.h>

using Half = cutlass::half_t;
using Row = cutlass::layout::RowMajor;
using Column = cutlass::layout::ColumnMajor;
using Gemm = cutlass::gemm::device::Gemm<Half, Row, Half, Column, Half, Row, float,
                                         cutlass::arch::OpClassTensorOp, cutlass::arch::Sm80>;

bool launch(int m, int n, int k, const void *x, const void *weight, void *y, cudaStream_t stream) {
  const Gemm::Arguments arguments({m, n, k}, {static_cast<const Half *>(x), k},
                                  {static_cast<const Half *>(weight), k},
                                  {static_cast<Half *>(y), n}, {static_cast<Half *>(y), n},
                                  {1.0f, 0.0f});
  return Gemm()(arguments, nullptr, stream) == cutlass::Status::kSuccess;
}
