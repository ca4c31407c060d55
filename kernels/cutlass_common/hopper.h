// What the TMA kernels share: those of Hopper, and with BLACKWELL, its successor's.
#pragma once

#include <cute/tensor.hpp>
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/device/gemm_universal_adapter.h>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

#include "common.h"

#ifdef BLACKWELL
using Architecture = cutlass::arch::Sm100;
#else
using Architecture = cutlass::arch::Sm90;
#endif

using Problem = cute::Shape<int, int, int, int>;  // m, n, k, batch
using Tile = cute::Shape<cute::_128, cute::Int<TILE_N>, cute::Int<TILE_K>>;
using Cluster = cute::Shape<cute::_2, cute::_1, cute::_1>;
using Scaled = cutlass::epilogue::fusion::LinearCombination<ElementD, float>;

template <typename OpClass, typename LayoutD, typename Schedule, typename Fusion = Scaled>
using EpilogueOf = typename cutlass::epilogue::collective::CollectiveBuilder<
    Architecture, OpClass, Tile, Cluster, cutlass::epilogue::collective::EpilogueTileAuto, float,
    float, ElementD, LayoutD, kAlignment<ElementD>, ElementD, LayoutD, kAlignment<ElementD>,
    Schedule, Fusion>::CollectiveOp;

template <typename OpClass, typename A, typename B, typename Schedule, typename Epilogue>
using MainloopOf = typename cutlass::gemm::collective::CollectiveBuilder<
    Architecture, OpClass, ElementA, A, kAlignment<ElementA>, ElementB, B, kAlignment<ElementB>,
    float, Tile, Cluster,
    cutlass::gemm::collective::StageCountAutoCarveout<sizeof(typename Epilogue::SharedStorage)>,
    Schedule>::CollectiveOp;

template <typename Shape, typename Mainloop, typename Epilogue>
using GemmOf = cutlass::gemm::device::GemmUniversalAdapter<
    cutlass::gemm::kernel::GemmUniversal<Shape, Mainloop, Epilogue>>;

inline Problem problem_of(const kh_gemm_args &args) {
  return {int(kh_size(&args.d, -2)), int(kh_size(&args.d, -1)), int(kh_size(&args.a, -1)),
          int(kh_size(&args.d, -3))};
}

// Of a CuTe stride's three modes, the contiguous one is a constant, and so is a group's batch.
template <typename Stride, typename Layout>
Stride stride_of(const kh_tensor &t) {
  Stride stride{};
  const auto set = [](auto &&mode, int64_t value) {
    if constexpr (!cute::is_static_v<std::decay_t<decltype(mode)>>) mode = value;
  };
  set(cute::get<0>(stride), leading_stride<Layout>(t));
  set(cute::get<1>(stride), leading_stride<Layout>(t));
  set(cute::get<2>(stride), kh_stride(&t, -3));
  return stride;
}

template <typename Epilogue>
typename Epilogue::Arguments epilogue_of(const kh_gemm_args &args) {
  using Stride = typename Epilogue::StrideD;
  typename Epilogue::Arguments epilogue{
      {},
      static_cast<const ElementD *>(args.c.data),
      stride_of<Stride, RowMajor>(args.c.rank ? args.c : args.d),
      static_cast<ElementD *>(args.d.data),
      stride_of<Stride, RowMajor>(args.d)};
  epilogue.thread.alpha = args.alpha;
  epilogue.thread.beta = args.beta;
  return epilogue;
}

// Left at 0, the count of multiprocessors is queried from the driver on every launch.
inline cutlass::KernelHardwareInfo hardware() {
  static const int count = cutlass::KernelHardwareInfo::query_device_multiprocessor_count();
  cutlass::KernelHardwareInfo info;
  info.sm_count = count;
  return info;
}

inline size_t padded(size_t bytes) { return (bytes + 255) / 256 * 256; }

// With a swizzle, blocks that run together share more of a and b. But it pads the grid to whole
// groups of tiles, which leaves multiprocessors idle on a small or ragged problem.
inline int swizzle_of(const kh_gemm_args &args) {
  return kh_size(&args.d, -2) % 4096 == 0 && kh_size(&args.d, -1) % 4096 == 0 ? 8 : 1;
}
