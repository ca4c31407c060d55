// The 2:4 sparse GEMM, behind CUTLASS's own compressor. Both are under test, and both are timed.
#include "hopper.h"

#include <cutlass/transform/device/transform_universal_adapter.hpp>
#include <cutlass/transform/kernel/sparse_gemm_compressor.hpp>

using cutlass::arch::OpClassSparseTensorOp;
namespace transform = cutlass::transform;

using Epilogue =
    EpilogueOf<OpClassSparseTensorOp, RowMajor, cutlass::epilogue::TmaWarpSpecializedCooperative>;
using Mainloop = MainloopOf<OpClassSparseTensorOp, LayoutA, LayoutB,
                            cutlass::gemm::KernelTmaWarpSpecializedCooperative, Epilogue>;
using Gemm = GemmOf<Problem, Mainloop, Epilogue>;

using Config = Mainloop::SparseConfig;
using StrideA = cutlass::gemm::TagToStrideA_t<LayoutA>;
using Sizes =
    transform::kernel::StructuredSparseCompressorUtility<Problem, ElementA, LayoutA, Config>;
using Compressor = transform::device::TransformUniversalAdapter<
    transform::kernel::StructuredSparseCompressor<Problem, ElementA, LayoutA, Config,
                                                  Architecture>>;

namespace {

// The workspace holds a's kept elements, their positions, and the two operators' own scratch.
struct Steps {
  Compressor::Arguments compress;
  Gemm::Arguments multiply;
  size_t scratch, bytes;

  Steps(const kh_gemm_args &args, char *workspace) {
    const Problem problem = problem_of(args);
    const auto stride = stride_of<StrideA, LayoutA>(args.a);
    Sizes sizes(problem, stride);
    const size_t positions = padded(sizes.get_compressed_tensor_A_bytes());
    scratch = positions + padded(sizes.get_tensor_E_bytes());

    compress = {problem, {args.a.data, stride, workspace, workspace + positions}, hardware()};
    multiply = {
        cutlass::gemm::GemmUniversalMode::kGemm,
        problem,
        {reinterpret_cast<const ElementA *>(workspace), Config::fill_layoutA(problem),
         static_cast<const ElementB *>(args.b.data), stride_of<Mainloop::StrideB, LayoutB>(args.b),
         reinterpret_cast<const Mainloop::ElementE *>(workspace + positions),
         Config::fill_layoutE(problem)},
        epilogue_of<Epilogue>(args),
        hardware()};
    bytes = scratch + std::max(Compressor::get_workspace_size(compress),
                               Gemm::get_workspace_size(multiply));
  }
};

}  // namespace

size_t kh_gemm_workspace(const kh_gemm_args *args) { return Steps(*args, nullptr).bytes; }

kh_status kh_gemm(const kh_gemm_args *args, kh_context *context) {
  char *workspace = static_cast<char *>(context->workspace);
  const Steps steps(*args, workspace);
  if (kh_status refusal = refuse_unaligned(*args, context)) return refusal;
  if (Gemm::can_implement(steps.multiply) != cutlass::Status::kSuccess)
    return kh_explain(context, KH_REFUSED, "compressed rows must be aligned to 16 bytes");
  if (kh_status status = launch<Compressor>(steps.compress, workspace + steps.scratch, context))
    return status;
  return launch<Gemm>(steps.multiply, workspace + steps.scratch, context);
}
