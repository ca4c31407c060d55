#include <algorithm>
#include <cstdio>

#include <cutlass/kernel_hardware_info.h>

#include "flash_fwd_launch_template.h"
#include "params.h"

constexpr int kBlockM = 64, kBlockN = 128, kMostSplits = 128;

// Enough splits to give each multiprocessor two blocks, and none that would be empty.
static int automatic_splits(const Flash_fwd_params &p) {
  static const int multiprocessors =
      cutlass::KernelHardwareInfo::query_device_multiprocessor_count();
  const int blocks = p.b * p.h * cute::ceil_div(p.seqlen_q, kBlockM);
  const int tiles = cute::ceil_div(p.seqlen_k, kBlockN);
  const int wanted = std::clamp(2 * multiprocessors / blocks, 1, kMostSplits);
  return cute::ceil_div(tiles, cute::ceil_div(tiles, wanted));
}

static Flash_fwd_params describe_decoding(const kh_attention_args &args) {
  auto p = describe<Flash_fwd_params>(args);
  p.block_table = static_cast<int *>(args.block_table.data);
  p.block_table_batch_stride = args.block_table.stride[0];
  p.page_block_size = args.k.size[1];
  p.seqlen_k = args.block_table.size[1] * p.page_block_size;
  p.cu_seqlens_k = static_cast<int *>(args.key_lengths.data);
  p.is_seqlens_k_cumulative = false;
  if (p.seqlen_q == 1) {  // The heads that share keys become the rows of one tile.
    p.seqlen_q = p.h_h_k_ratio, p.h = p.h_k, p.h_h_k_ratio = 1;
    p.q_row_stride = p.q_head_stride, p.q_head_stride *= p.seqlen_q;
    p.o_row_stride = p.o_head_stride, p.o_head_stride *= p.seqlen_q;
  }
  p.num_splits = args.splits < 0 ? automatic_splits(p) : std::max<int>(args.splits, 1);
  return p;
}

// The rows of all the splits. Each has an output and a log-sum-exp, in fp32.
static size_t partial_rows(const Flash_fwd_params &p) {
  return p.num_splits > 1 ? size_t(p.num_splits) * p.b * p.h * p.seqlen_q : 0;
}

size_t kh_attention_workspace(const kh_attention_args *args) {
  return partial_rows(describe_decoding(*args)) * (HEAD_DIM + 1) * sizeof(float);
}

kh_status kh_attention(const kh_attention_args *args, kh_context *context) {
  Flash_fwd_params params = describe_decoding(*args);
  if (params.num_splits > kMostSplits) return kh_explain(context, KH_REFUSED, "too many splits");
  params.oaccum_ptr = context->workspace;
  params.softmax_lseaccum_ptr =
      static_cast<float *>(context->workspace) + partial_rows(params) * HEAD_DIM;
  return run(*args, {args->q, args->k, args->v, args->out}, context, [&](cudaStream_t stream) {
    run_mha_fwd_splitkv_dispatch<Element, HEAD_DIM, CAUSAL>(params, stream);
  });
}
