// The warp-specialised dense GEMM. With BIAS_RELU, its epilogue adds a bias and applies ReLU.
#include "hopper.h"

using cutlass::arch::OpClassTensorOp;

#ifdef BIAS_RELU
using Fusion = cutlass::epilogue::fusion::LinCombPerColBiasEltAct<cutlass::epilogue::thread::ReLu,
                                                                  ElementD, float>;
#else
using Fusion = Scaled;
#endif

#ifdef BLACKWELL
using EpilogueSchedule = cutlass::epilogue::TmaWarpSpecialized1Sm;
using MainloopSchedule = cutlass::gemm::KernelTmaWarpSpecialized1SmSm100;
#else
using EpilogueSchedule = cutlass::epilogue::TmaWarpSpecializedCooperative;
using MainloopSchedule = cutlass::gemm::KernelTmaWarpSpecializedCooperative;
#endif

using Epilogue = EpilogueOf<OpClassTensorOp, RowMajor, EpilogueSchedule, Fusion>;
using Mainloop = MainloopOf<OpClassTensorOp, LayoutA, LayoutB, MainloopSchedule, Epilogue>;
using Gemm = GemmOf<Problem, Mainloop, Epilogue>;

static Gemm::Arguments describe(const kh_gemm_args &args) {
  Gemm::Arguments arguments{
      cutlass::gemm::GemmUniversalMode::kGemm,
      problem_of(args),
      {static_cast<const ElementA *>(args.a.data), stride_of<Mainloop::StrideA, LayoutA>(args.a),
       static_cast<const ElementB *>(args.b.data), stride_of<Mainloop::StrideB, LayoutB>(args.b)},
      epilogue_of<Epilogue>(args),
      hardware()};
#ifdef BIAS_RELU
  arguments.epilogue.thread.bias_ptr = static_cast<const ElementD *>(args.bias.data);
#endif
  return arguments;
}

size_t kh_gemm_workspace(const kh_gemm_args *args) {
  return Gemm::get_workspace_size(describe(*args));
}

kh_status kh_gemm(const kh_gemm_args *args, kh_context *context) {
  if (kh_status refusal = refuse_unaligned(*args, context)) return refusal;
  return launch<Gemm>(describe(*args), context->workspace, context);
}
