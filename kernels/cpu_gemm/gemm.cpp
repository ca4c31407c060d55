#include <kernel_harness.h>

#include <vector>

#include <cutlass/layout/matrix.h>
#include <cutlass/numeric_types.h>
#include <cutlass/util/reference/host/gemm.h>

using Element = ELEMENT;
using cutlass::layout::ColumnMajor;
using cutlass::layout::RowMajor;
using Gemm = cutlass::reference::host::Gemm<Element, RowMajor, Element, ColumnMajor, Element,
                                            RowMajor, float, float>;

kh_status kh_gemm(const kh_gemm_args *args, kh_context *) {
  const kh_tensor &a = args->a, &b = args->b, &d = args->d;
  const int m = a.size[0], n = b.size[1], k = a.size[1];

  // The host GEMM reads C even when beta is 0. With a stride of 0, one row of zeros serves.
  std::vector<Element> zeros(n, Element(0));
  cutlass::TensorRef<Element, RowMajor> c(zeros.data(), RowMajor(0));
  if (args->c.data) c = {static_cast<Element *>(args->c.data), RowMajor(args->c.stride[0])};
  Gemm{}({m, n, k}, float(args->alpha),
         {static_cast<Element *>(a.data), RowMajor(a.stride[0])},
         {static_cast<Element *>(b.data), ColumnMajor(b.stride[1])}, float(args->beta), c,
         {static_cast<Element *>(d.data), RowMajor(d.stride[0])}, 0.0f);
  return KH_OK;
}
