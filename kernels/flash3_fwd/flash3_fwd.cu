#include <kernel_harness.h>

#include "flash_fwd_launch_template.h"

// The params spell out the same four fields for each tensor.
#define BIND(name, tensor)                    \
  p.name##_ptr = (tensor).data;               \
  p.name##_batch_stride = (tensor).stride[0]; \
  p.name##_row_stride = (tensor).stride[1];   \
  p.name##_head_stride = (tensor).stride[2]

static Flash_fwd_params describe(const kh_attention_args &args) {
  Flash_fwd_params p{};
  BIND(q, args.q);
  BIND(k, args.k);
  BIND(v, args.v);
  BIND(o, args.out);
  p.v_dim_stride = 1;
  p.softmax_lse_ptr = args.lse.data;
  p.b = args.q.size[0];
  p.seqlen_q = args.max_queries;
  p.seqlen_k = args.max_keys;
  p.h = args.q.size[2];
  p.h_k = args.k.size[2];
  p.d = args.q.size[3];
  p.dv = args.v.size[3];
  p.scale_softmax = args.scale;
  p.softcap = args.softcap;
  p.window_size_left = p.seqlen_k - 1;
  p.window_size_right = CAUSAL ? 0 : p.seqlen_q - 1;
  p.num_splits = 1;
  static const int multiprocessors =
      cutlass::KernelHardwareInfo::query_device_multiprocessor_count();
  p.num_sm = multiprocessors;
  return p;
}

// As in upstream's dispatch, two blocks form a cluster if there is no mask and they pair up.
template <bool kSoftcap>
static void launch(Flash_fwd_params &p, cudaStream_t stream) {
  constexpr int kBlockM = std::get<0>(tile_size_fwd_sm90(HEAD_DIM, HEAD_DIM_V, CAUSAL, false));
  BOOL_SWITCH(cutlass::ceil_div(p.seqlen_q, kBlockM) % 2 == 0, kPairsUp, [&] {
    run_flash_fwd<90, HEAD_DIM, HEAD_DIM_V, kPairsUp && !CAUSAL ? 2 : 1, ELEMENT, ELEMENT, CAUSAL,
                  /*Is_local=*/false, kSoftcap, /*Varlen=*/false, /*PagedKVNonTMA=*/false,
                  /*AppendKV=*/false, /*HasQv=*/false, /*PackGQA=*/false, /*Split=*/false,
                  /*V_colmajor=*/false>(p, stream);
  });
}

// With a mask, blocks take their tiles from a shared counter.
size_t kh_attention_workspace(const kh_attention_args *) { return CAUSAL ? sizeof(int) : 0; }

kh_status kh_attention(const kh_attention_args *args, kh_context *context) {
  for (const kh_tensor *tensor : {&args->q, &args->k, &args->v, &args->out})
    if (!kh_is_aligned(tensor, 16))
      return kh_explain(context, KH_REFUSED, "rows must be aligned to 16 bytes");
  const auto stream = static_cast<cudaStream_t>(context->stream);
  Flash_fwd_params params = describe(*args);
  if (CAUSAL) {
    params.tile_count_semaphore = static_cast<int *>(context->workspace);
    if (cudaError_t error = cudaMemsetAsync(context->workspace, 0, sizeof(int), stream))
      return kh_explain(context, KH_FAILED, cudaGetErrorString(error));
  }
  if (args->softcap)
    launch<SOFTCAP>(params, stream);
  else
    launch<false>(params, stream);
  return KH_OK;
}
