// Scales each block of 128 along k as it is added to the sum, as DeepSeek-V3 does.
#include "hopper.h"

using cutlass::arch::OpClassTensorOp;

using Scales = cutlass::detail::Sm90BlockwiseScaleConfig<1, 128, 128>;
using A = cute::tuple<LayoutA, decltype(Scales::deduce_layoutSFA())>;
using B = cute::tuple<LayoutB, decltype(Scales::deduce_layoutSFB())>;
using Schedule = cutlass::gemm::KernelTmaWarpSpecializedCooperativeFP8Blockwise;
using Epilogue =
    EpilogueOf<OpClassTensorOp, RowMajor, cutlass::epilogue::TmaWarpSpecializedCooperative>;
using Mainloop = MainloopOf<OpClassTensorOp, A, B, Schedule, Epilogue>;
using Gemm = GemmOf<Problem, Mainloop, Epilogue>;

static Gemm::Arguments describe(const kh_gemm_args &args) {
  const Problem problem = problem_of(args);
  Gemm::Arguments arguments{
      cutlass::gemm::GemmUniversalMode::kGemm,
      problem,
      {static_cast<const ElementA *>(args.a.data), stride_of<Mainloop::StrideA, LayoutA>(args.a),
       static_cast<const ElementB *>(args.b.data), stride_of<Mainloop::StrideB, LayoutB>(args.b),
       static_cast<const float *>(args.scale_a.data), Scales::tile_atom_to_shape_SFA(problem),
       static_cast<const float *>(args.scale_b.data), Scales::tile_atom_to_shape_SFB(problem)},
      epilogue_of<Epilogue>(args),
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
