// Scales the finished sums: by row and column with BY_ROW, and otherwise by three numbers.
#include "hopper.h"

namespace fusion = cutlass::epilogue::fusion;
using cutlass::arch::OpClassTensorOp;

template <typename Result, typename... Factors>
using Product = fusion::Sm90EVT<fusion::Sm90Compute<cutlass::multiplies, Result, float,
                                                    cutlass::FloatRoundStyle::round_to_nearest>,
                                Factors...>;

static const float *floats(const kh_tensor &t) { return static_cast<const float *>(t.data); }

#ifdef BY_ROW
using OfRow = fusion::Sm90ColBroadcast<0, Tile, float>;
using OfColumn = fusion::Sm90RowBroadcast<0, Tile, float>;
using Fusion = Product<ElementD, OfRow, Product<float, OfColumn, fusion::Sm90AccFetch>>;

static Fusion::Arguments scales_of(const kh_gemm_args &args) {
  return {{floats(args.scale_a)}, {{floats(args.scale_b)}, {}, {}}, {}};
}
#else
using OfAll = fusion::Sm90ScalarBroadcast<float, cute::Stride<cute::_0, cute::_0, cute::_0>, 3>;
using Fusion = Product<ElementD, OfAll, fusion::Sm90AccFetch>;

static Fusion::Arguments scales_of(const kh_gemm_args &args) {
  return {{{}, {floats(args.scale_a), floats(args.scale_b), floats(args.scale_d)}}, {}, {}};
}
#endif

using Epilogue =
    EpilogueOf<OpClassTensorOp, RowMajor, cutlass::epilogue::TmaWarpSpecializedCooperative, Fusion>;
using Schedule = cutlass::gemm::KernelTmaWarpSpecializedCooperative;
using Mainloop = MainloopOf<OpClassTensorOp, LayoutA, LayoutB, Schedule, Epilogue>;
using Gemm = GemmOf<Problem, Mainloop, Epilogue>;

static Gemm::Arguments describe(const kh_gemm_args &args) {
  const auto stride = stride_of<Epilogue::StrideD, RowMajor>(args.d);
  Gemm::Arguments arguments{
      cutlass::gemm::GemmUniversalMode::kGemm,
      problem_of(args),
      {static_cast<const ElementA *>(args.a.data), stride_of<Mainloop::StrideA, LayoutA>(args.a),
       static_cast<const ElementB *>(args.b.data), stride_of<Mainloop::StrideB, LayoutB>(args.b)},
      {scales_of(args), nullptr, stride, static_cast<ElementD *>(args.d.data), stride},
      hardware()};
  arguments.scheduler.max_swizzle_size = swizzle_of(args);
  return arguments;
}

size_t kh_gemm_workspace(const kh_gemm_args *args) {
  return Gemm::get_workspace_size(describe(*args));
}

kh_status kh_gemm(const kh_gemm_args *args, kh_context *context) {
  if (kh_status refusal = refuse_unaligned(*args, context)) return refusal;
  return launch<Gemm>(describe(*args), context->workspace, context);
}
