#include <cute/tensor.hpp>
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/device/gemm_universal_adapter.h>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

#include "launch.h"

using Element = ELEMENT;
using cutlass::arch::OpClassTensorOp;
using cutlass::arch::Sm90;
using cutlass::layout::ColumnMajor;
using cutlass::layout::RowMajor;

constexpr int kAlignment = 128 / cutlass::sizeof_bits<Element>::value;
using Tile = cute::Shape<cute::_128, cute::_256, cute::_64>;
using Cluster = cute::Shape<cute::_2, cute::_1, cute::_1>;

using Epilogue = cutlass::epilogue::collective::CollectiveBuilder<
    Sm90, OpClassTensorOp, Tile, Cluster, cutlass::epilogue::collective::EpilogueTileAuto,
    float, float, /*C=*/void, RowMajor, kAlignment, Element, RowMajor, kAlignment,
    cutlass::epilogue::TmaWarpSpecializedCooperative>::CollectiveOp;

using Mainloop = cutlass::gemm::collective::CollectiveBuilder<
    Sm90, OpClassTensorOp, Element, RowMajor, kAlignment, Element, ColumnMajor, kAlignment,
    float, Tile, Cluster,
    cutlass::gemm::collective::StageCountAutoCarveout<sizeof(Epilogue::SharedStorage)>,
    cutlass::gemm::KernelTmaWarpSpecializedCooperative>::CollectiveOp;

using Gemm = cutlass::gemm::device::GemmUniversalAdapter<
    cutlass::gemm::kernel::GemmUniversal<cute::Shape<int, int, int, int>, Mainloop, Epilogue>>;

kh_status kh_gemm(const kh_gemm_args *args, kh_context *context) {
  const kh_tensor &a = args->a, &b = args->b, &d = args->d;
  const int m = a.size[0], n = b.size[1], k = a.size[1];
  const auto stride = [](int64_t leading) {
    return cute::make_stride(leading, cute::_1{}, /*batch=*/int64_t{0});
  };

  Gemm::Arguments arguments{
      cutlass::gemm::GemmUniversalMode::kGemm,
      {m, n, k, 1},
      {static_cast<const Element *>(a.data), stride(a.stride[0]),
       static_cast<const Element *>(b.data), stride(b.stride[1])},
      {{/*alpha=*/1.0f, /*beta=*/0.0f}, nullptr, stride(d.stride[0]),
       static_cast<Element *>(d.data), stride(d.stride[0])}};
  // Left at 0, the count is queried from the driver on every launch.
  static const int sm_count = cutlass::KernelHardwareInfo::query_device_multiprocessor_count();
  arguments.hw_info.sm_count = sm_count;
  return launch<Gemm>(arguments, context);
}
