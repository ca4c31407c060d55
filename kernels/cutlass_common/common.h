// The types that an instance's macros choose, and how any CUTLASS device-level operator is run.
#pragma once

#include <kernel_harness.h>

#include <cutlass/cutlass.h>
#include <cutlass/layout/matrix.h>
#include <cutlass/numeric_types.h>

using cutlass::layout::ColumnMajor;
using cutlass::layout::RowMajor;

#ifndef ELEMENT_B
#define ELEMENT_B ELEMENT
#endif
#ifndef ELEMENT_D
#define ELEMENT_D ELEMENT
#endif
#ifndef LAYOUT_A
#define LAYOUT_A RowMajor
#endif
#ifndef LAYOUT_B
#define LAYOUT_B ColumnMajor
#endif

using ElementA = ELEMENT;
using ElementB = ELEMENT_B;
using ElementD = ELEMENT_D;
using LayoutA = LAYOUT_A;
using LayoutB = LAYOUT_B;

template <typename Element>
constexpr int kAlignment = 16 / sizeof(Element);

template <typename Layout>
int64_t leading_stride(const kh_tensor &t) {
  return kh_stride(&t, std::is_same_v<Layout, RowMajor> ? -2 : -1);
}

// On sm90, can_implement looks at sizes alone, and not at strides or addresses.
inline kh_status refuse_unaligned(const kh_gemm_args &args, kh_context *context) {
  for (const kh_tensor *t : {&args.a, &args.b, &args.c, &args.d, &args.bias})
    if (!kh_is_aligned(t, 16))
      return kh_explain(context, KH_REFUSED, "rows must be aligned to 16 bytes");
  return KH_OK;
}

template <typename Operator>
kh_status launch(const typename Operator::Arguments &arguments, void *workspace,
                 kh_context *context) {
  cutlass::Status status = Operator::can_implement(arguments);
  if (status != cutlass::Status::kSuccess)
    return kh_explain(context, KH_REFUSED, cutlass::cutlassGetStatusString(status));
  status = Operator{}(arguments, workspace, static_cast<cudaStream_t>(context->stream));
  if (status != cutlass::Status::kSuccess)
    return kh_explain(context, KH_FAILED, cutlass::cutlassGetStatusString(status));
  return KH_OK;
}
