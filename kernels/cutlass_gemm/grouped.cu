// The grouped GEMM, as a mixture of experts calls it: only the device knows each group's size.
#include "hopper.h"

#include <cutlass/gemm/group_array_problem_shape.hpp>

using cutlass::arch::OpClassTensorOp;
using Shape = cute::Shape<int, int, int>;

using Epilogue = EpilogueOf<OpClassTensorOp, RowMajor *,
                            cutlass::epilogue::PtrArrayTmaWarpSpecializedCooperative>;
using Mainloop = MainloopOf<OpClassTensorOp, LayoutA *, LayoutB *,
                            cutlass::gemm::KernelPtrArrayTmaWarpSpecializedCooperative, Epilogue>;
using Gemm = GemmOf<cutlass::gemm::GroupProblemShape<Shape>, Mainloop, Epilogue>;

using StrideA = Gemm::GemmKernel::InternalStrideA;
using StrideB = Gemm::GemmKernel::InternalStrideB;
using StrideD = Gemm::GemmKernel::InternalStrideD;

namespace {

// One array for each thing that CUTLASS asks of a group, at the start of the workspace.
struct Groups {
  int count;
  size_t bytes = 0;
  Shape *shape;
  const ElementA **a;
  const ElementB **b;
  ElementD **d;
  StrideA *stride_a;
  StrideB *stride_b;
  StrideD *stride_d;

  Groups(const kh_gemm_args &args, void *workspace) : count(args.b.size[0]) {
    const auto place = [&](auto *&array) {
      array = reinterpret_cast<std::decay_t<decltype(array)>>(uintptr_t(workspace) + bytes);
      bytes += padded(count * sizeof *array);
    };
    place(shape), place(a), place(b), place(d), place(stride_a), place(stride_b), place(stride_d);
  }
};

__global__ void fill(Groups groups, kh_gemm_args args, StrideA a, StrideB b, StrideD d) {
  const int *offsets = static_cast<const int *>(args.group_offsets.data);
  for (int g = threadIdx.x; g < groups.count; g += blockDim.x) {
    groups.shape[g] = {offsets[g + 1] - offsets[g], int(args.d.size[1]), int(args.a.size[1])};
    groups.a[g] = static_cast<ElementA *>(args.a.data) + offsets[g] * args.a.stride[0];
    groups.b[g] = static_cast<ElementB *>(args.b.data) + g * args.b.stride[0];
    groups.d[g] = static_cast<ElementD *>(args.d.data) + offsets[g] * args.d.stride[0];
    groups.stride_a[g] = a;
    groups.stride_b[g] = b;
    groups.stride_d[g] = d;
  }
}

Gemm::Arguments describe(const Groups &groups) {
  return {cutlass::gemm::GemmUniversalMode::kGrouped,
          {groups.count, groups.shape, /*on the host=*/nullptr},
          {groups.a, groups.stride_a, groups.b, groups.stride_b},
          {{/*alpha=*/1.0f, /*beta=*/0.0f}, nullptr, groups.stride_d, groups.d, groups.stride_d},
          hardware()};
}

}  // namespace

size_t kh_gemm_workspace(const kh_gemm_args *args) {
  const Groups groups(*args, nullptr);
  return groups.bytes + Gemm::get_workspace_size(describe(groups));
}

kh_status kh_gemm(const kh_gemm_args *args, kh_context *context) {
  if (kh_status refusal = refuse_unaligned(*args, context)) return refusal;
  const Groups groups(*args, context->workspace);
  fill<<<1, 128, 0, static_cast<cudaStream_t>(context->stream)>>>(
      groups, *args, stride_of<StrideA, LayoutA>(args->a), stride_of<StrideB, LayoutB>(args->b),
      stride_of<StrideD, RowMajor>(args->d));
  char *scratch = static_cast<char *>(context->workspace) + groups.bytes;
  return launch<Gemm>(describe(groups), scratch, context);
}
