#include <cutlass/gemm/device/gemm.h>

#include "launch.h"

using Element = ELEMENT;
using cutlass::gemm::GemmShape;
using cutlass::layout::ColumnMajor;
using cutlass::layout::RowMajor;

constexpr int kAlignment = 128 / cutlass::sizeof_bits<Element>::value;
constexpr int kStages = 3;

using Gemm = cutlass::gemm::device::Gemm<
    Element, RowMajor, Element, ColumnMajor, Element, RowMajor, float,
    cutlass::arch::OpClassTensorOp, cutlass::arch::Sm80,
    GemmShape<128, 128, 64>, GemmShape<64, 64, 64>, GemmShape<16, 8, 16>,
    cutlass::epilogue::thread::LinearCombination<Element, kAlignment, float, float>,
    cutlass::gemm::threadblock::GemmIdentityThreadblockSwizzle<8>, kStages>;

kh_status kh_gemm(const kh_gemm_args *args, kh_context *context) {
  const kh_tensor &a = args->a, &b = args->b, &d = args->d;
  const int m = a.size[0], n = b.size[1], k = a.size[1];
  const cutlass::TensorRef<Element, RowMajor> out(static_cast<Element *>(d.data), d.stride[0]);

  return launch<Gemm>({{m, n, k},
                       {static_cast<const Element *>(a.data), RowMajor(a.stride[0])},
                       {static_cast<const Element *>(b.data), ColumnMajor(b.stride[1])},
                       out,  // C, which is not read when beta is 0.
                       out,
                       {/*alpha=*/1.0f, /*beta=*/0.0f}},
                      context);
}
