// The cp.async pipeline of CUTLASS 2, with serial split-K if SPLIT_K is set.
#include <cutlass/gemm/device/gemm.h>

#include "common.h"

#ifndef SPLIT_K
#define SPLIT_K false
#endif

using cutlass::gemm::GemmShape;

constexpr int kTileK = 128 / sizeof(ElementA);
constexpr int kStages = 3;

// With float operands, the tensor cores compute in TF32.
using Gemm = cutlass::gemm::device::Gemm<
    ElementA, LayoutA, ElementB, LayoutB, ElementD, RowMajor, float,
    cutlass::arch::OpClassTensorOp, cutlass::arch::Sm80,
    GemmShape<128, 128, kTileK>, GemmShape<64, 64, kTileK>, GemmShape<16, 8, kTileK / 4>,
    cutlass::epilogue::thread::LinearCombination<ElementD, kAlignment<ElementD>, float, float>,
    cutlass::gemm::threadblock::GemmIdentityThreadblockSwizzle<8>, kStages,
    kAlignment<ElementA>, kAlignment<ElementB>, SPLIT_K>;

template <typename Element, typename Layout>
static cutlass::TensorRef<Element, Layout> ref(const kh_tensor &t) {
  return {static_cast<Element *>(t.data), Layout(leading_stride<Layout>(t))};
}

static Gemm::Arguments describe(const kh_gemm_args &args) {
  const int m = args.a.size[0], n = args.b.size[1], k = args.a.size[1];
  return {{m, n, k},
          ref<const ElementA, LayoutA>(args.a),
          ref<const ElementB, LayoutB>(args.b),
          ref<const ElementD, RowMajor>(args.c.rank ? args.c : args.d),  // Unread if beta is 0.
          ref<ElementD, RowMajor>(args.d),
          {float(args.alpha), float(args.beta)},
          int(args.split_k)};
}

size_t kh_gemm_workspace(const kh_gemm_args *args) {
  return Gemm::get_workspace_size(describe(*args));
}

// What to refuse is left to CUTLASS here, so that its own checks are under test.
kh_status kh_gemm(const kh_gemm_args *args, kh_context *context) {
#ifndef TRUST_ADDRESS_CHECK  // But for this one, which has a bug: see `known` in kernel.yaml.
  for (void *data : {args->a.data, args->b.data, args->c.data, args->d.data})
    if (uintptr_t(data) % 16) return kh_explain(context, KH_REFUSED, "an address is misaligned");
#endif
  return launch<Gemm>(describe(*args), context->workspace, context);
}
