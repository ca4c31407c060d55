// What the Composable Kernel glues share. Include it after CK's headers.
#pragma once

#include <kernel_harness.h>

#include <exception>
#include <initializer_list>

// CK holds offsets into a tensor in 32 bits, and its buffer instructions hold them in bytes.
inline bool is_within_reach(const kh_tensor &tensor) {
  int64_t last = 0;
  for (int dim = 0; dim < tensor.rank; ++dim) last += (tensor.size[dim] - 1) * tensor.stride[dim];
  return last < int64_t(1) << 29;
}

// Calls `launch` with CK's stream, unless the case must be refused.
template <typename Launch>
kh_status run(std::initializer_list<kh_tensor> tensors, kh_context *context, Launch launch) {
  for (const kh_tensor &tensor : tensors) {
    if (!kh_is_aligned(&tensor, 16))
      return kh_explain(context, KH_REFUSED, "rows must be aligned to 16 bytes");
    if (!is_within_reach(tensor))
      return kh_explain(context, KH_REFUSED, "a tensor is too large for 32-bit offsets");
  }
  try {
    launch(ck_tile::stream_config{static_cast<hipStream_t>(context->stream)});
  } catch (const std::exception &error) {
    return kh_explain(context, KH_FAILED, error.what());
  }
  return KH_OK;
}
