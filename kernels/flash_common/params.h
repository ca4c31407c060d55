// What FlashAttention-2's forward and backward passes are told alike.
// Include it after their launch template.
#pragma once

#include <kernel_harness.h>

#include <cmath>
#include <exception>
#include <initializer_list>

// Older releases keep everything in the global namespace.
#ifdef FLASH_NAMESPACE
using namespace FLASH_NAMESPACE;
#endif

using Element = ELEMENT;

#ifdef FLASHATTENTION_DISABLE_LOCAL
constexpr bool kWindowed = false;
#else
constexpr bool kWindowed = true;  // With CAUSAL false: a causal window is one that ends at 0.
#endif

// The params spell out the same four fields for each tensor.
#define BIND(name, tensor)                    \
  p.name##_ptr = (tensor).data;               \
  p.name##_batch_stride = (tensor).stride[0]; \
  p.name##_row_stride = (tensor).stride[1];   \
  p.name##_head_stride = (tensor).stride[2]

template <typename Number>
Number round_up(Number value, int multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

template <typename Params, typename Args>
Params describe(const Args &args) {
  Params p{};
  BIND(q, args.q);
  BIND(k, args.k);
  BIND(v, args.v);
  BIND(o, args.out);
  p.softmax_lse_ptr = args.lse.data;

  const bool varlen = args.query_offsets.rank != 0;
  p.b = varlen ? args.query_offsets.size[0] - 1 : args.q.size[0];
  p.cu_seqlens_q = static_cast<int *>(args.query_offsets.data);
  p.cu_seqlens_k = static_cast<int *>(args.key_offsets.data);
  p.is_seqlens_k_cumulative = true;
  p.unpadded_lse = varlen;
  p.total_q = args.q.size[1];
  p.seqlen_q = args.max_queries;
  p.seqlen_k = args.max_keys;
  p.seqlen_q_rounded = round_up(p.seqlen_q, 128);
  p.seqlen_k_rounded = round_up(p.seqlen_k, 128);

  p.h = args.q.size[2];
  p.h_k = args.k.size[2];
  p.h_h_k_ratio = p.h / p.h_k;
  p.d = args.q.size[3];
  p.d_rounded = HEAD_DIM;
  p.is_bf16 = args.q.dtype == KH_BF16;

  p.scale_softmax = p.scale_softmax_rp_dropout = args.scale;
  p.scale_softmax_log2 = args.scale * M_LOG2E;
  p.p_dropout = p.rp_dropout = 1.0f;  // The share that is kept.

  p.window_size_left = args.window_left;
  p.window_size_right = args.causal ? 0 : args.window_right;
  p.is_causal = CAUSAL;
  if (kWindowed) {  // These kernels know no open side, so it becomes one that is wide enough.
    if (p.window_size_left < 0) p.window_size_left = p.seqlen_k;
    if (p.window_size_right < 0) p.window_size_right = p.seqlen_q;
  }
  return p;
}

// Calls `launch` with the stream, unless this instance must refuse the case.
template <typename Args, typename Launch>
kh_status run(const Args &args, std::initializer_list<kh_tensor> tensors, kh_context *context,
              Launch launch) {
  const bool windowed = args.window_left >= 0 || args.window_right >= 0;
  const bool has_mask = kWindowed ? windowed : !windowed && bool(args.causal) == CAUSAL;
  if (args.q.size[3] > HEAD_DIM || !has_mask)
    return kh_explain(context, KH_REFUSED, "this instance has another head size or mask");
  for (const kh_tensor &tensor : tensors)
    if (!kh_is_aligned(&tensor, 16))
      return kh_explain(context, KH_REFUSED, "rows must be aligned to 16 bytes");
  try {
    launch(static_cast<cudaStream_t>(context->stream));
  } catch (const std::exception &error) {
    return kh_explain(context, KH_FAILED, error.what());
  }
  return KH_OK;
}
