#include <kernel_harness.h>

#include <cmath>
#include <cstdio>
#include <exception>

#include "flash_fwd_launch_template.h"

// Older releases keep everything in the global namespace.
#ifdef FLASH_NAMESPACE
using namespace FLASH_NAMESPACE;
#endif

using Element = ELEMENT;
using Traits = Flash_fwd_kernel_traits<HEAD_DIM, 128, BLOCK_N, 4, false, false, Element>;

namespace {

int round_up(int value, int multiple) { return (value + multiple - 1) / multiple * multiple; }

// Flash_fwd_params spells out the same four fields for each of q, k, v and o.
#define BIND(name, tensor)                    \
  p.name##_ptr = (tensor).data;               \
  p.name##_batch_stride = (tensor).stride[0]; \
  p.name##_row_stride = (tensor).stride[1];   \
  p.name##_head_stride = (tensor).stride[2]

Flash_fwd_params describe(const kh_attention_args &args) {
  Flash_fwd_params p{};
  BIND(q, args.q);
  BIND(k, args.k);
  BIND(v, args.v);
  BIND(o, args.out);
  p.softmax_lse_ptr = args.lse.data;

  p.b = args.q.size[0];
  p.seqlen_q = args.q.size[1];
  p.seqlen_k = args.k.size[1];
  p.h = args.q.size[2];
  p.h_k = args.k.size[2];
  p.h_h_k_ratio = p.h / p.h_k;
  p.d = args.q.size[3];
  p.d_rounded = HEAD_DIM;
  p.seqlen_q_rounded = round_up(p.seqlen_q, 128);
  p.seqlen_k_rounded = round_up(p.seqlen_k, 128);
  p.is_seqlens_k_cumulative = true;
  p.is_bf16 = args.q.dtype == KH_BF16;

  p.scale_softmax = args.scale;
  p.scale_softmax_log2 = args.scale * M_LOG2E;
  p.p_dropout = p.rp_dropout = 1.0f;  // The share that is kept.
  p.is_causal = CAUSAL;
  p.window_size_left = -1;
  p.window_size_right = CAUSAL ? 0 : -1;
  return p;
}

}  // namespace

kh_status kh_attention(const kh_attention_args *args, kh_context *context) {
  Flash_fwd_params params = describe(*args);
  if (params.d > HEAD_DIM || params.d % 8 != 0 || bool(args->causal) != CAUSAL)
    return kh_explain(context, KH_REFUSED, "this instance has another head size or mask");
  try {
    run_flash_fwd<Traits, /*Is_dropout=*/false, CAUSAL>(
        params, static_cast<cudaStream_t>(context->stream));
  } catch (const std::exception &error) {
    return kh_explain(context, KH_FAILED, error.what());
  }
  return KH_OK;
}
