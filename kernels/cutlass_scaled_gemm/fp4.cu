// Blackwell's block-scaled FP4 GEMM. It needs the scales in tiles, so they are copied first.
#include "hopper.h"

using cutlass::arch::OpClassBlockScaledTensorOp;

using Format = FORMAT<ELEMENT>;
using Scale = Format::ScaleFactorType;
using Epilogue =
    EpilogueOf<OpClassBlockScaledTensorOp, RowMajor, cutlass::epilogue::TmaWarpSpecialized1Sm>;
using Mainloop = cutlass::gemm::collective::CollectiveBuilder<
    Architecture, OpClassBlockScaledTensorOp, Format, LayoutA, 32, Format, LayoutB, 32, float, Tile,
    Cluster, cutlass::gemm::collective::StageCountAutoCarveout<sizeof(Epilogue::SharedStorage)>,
    cutlass::gemm::KernelTmaWarpSpecialized1SmBlockScaledSm100>::CollectiveOp;
using Gemm = GemmOf<Problem, Mainloop, Epilogue>;
using Scales = Mainloop::Sm1xxBlkScaledConfig;
using Tiled = Mainloop::LayoutSFA;

// `plain` has `blocks` scales for each of its `rows`. The padding of the tiles becomes 0.
__global__ void tile_scales(const uint8_t *plain, int rows, int blocks, uint8_t *tiled,
                            Tiled layout) {
  const int row = blockIdx.x;
  for (int block = threadIdx.x; block * Scales::SFVecSize < cute::size<1>(layout);
       block += blockDim.x)
    tiled[layout(row, block * Scales::SFVecSize, 0)] =
        row < rows && block < blocks ? plain[int64_t(row) * blocks + block] : 0;
}

static size_t bytes_of(const Tiled &layout) { return padded(cute::cosize(layout)); }

// The workspace starts with the scales of a and of b.
static Gemm::Arguments describe(const kh_gemm_args &args, void *workspace) {
  Problem problem = problem_of(args);
  cute::get<2>(problem) *= 2;  // The tensors count bytes, and CUTLASS counts values.
  const int64_t k = cute::get<2>(problem);
  const Tiled of_a = Scales::tile_atom_to_shape_SFA(problem);
  const auto *scales = static_cast<const Scale *>(workspace);
  return {cutlass::gemm::GemmUniversalMode::kGemm,
          problem,
          {static_cast<const ELEMENT *>(args.a.data),
           {k, {}, 0},
           static_cast<const ELEMENT *>(args.b.data),
           {k, {}, 0},
           scales,
           of_a,
           scales + bytes_of(of_a),
           Scales::tile_atom_to_shape_SFB(problem)},
          epilogue_of<Epilogue>(args),
          hardware()};
}

static size_t scale_bytes(const Gemm::Arguments &arguments) {
  return bytes_of(arguments.mainloop.layout_SFA) + bytes_of(arguments.mainloop.layout_SFB);
}

size_t kh_gemm_workspace(const kh_gemm_args *args) {
  const Gemm::Arguments arguments = describe(*args, nullptr);
  return scale_bytes(arguments) + Gemm::get_workspace_size(arguments);
}

kh_status kh_gemm(const kh_gemm_args *args, kh_context *context) {
  if (kh_status refusal = refuse_unaligned(*args, context)) return refusal;
  const Gemm::Arguments arguments = describe(*args, context->workspace);
  auto *workspace = static_cast<uint8_t *>(context->workspace);
  const auto tile = [&](const kh_tensor &plain, int rows, const Tiled &layout) {
    tile_scales<<<cute::size<0>(layout), 128, 0, static_cast<cudaStream_t>(context->stream)>>>(
        static_cast<const uint8_t *>(plain.data), rows, args->scale_a.size[1], workspace, layout);
    workspace += bytes_of(layout);
  };
  tile(args->scale_a, args->d.size[0], arguments.mainloop.layout_SFA);
  tile(args->scale_b, args->d.size[1], arguments.mainloop.layout_SFB);
  return launch<Gemm>(arguments, workspace, context);
}
