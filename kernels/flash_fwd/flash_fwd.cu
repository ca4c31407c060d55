#include <cstdio>

#include "flash_fwd_launch_template.h"
#include "params.h"

using Traits = Flash_fwd_kernel_traits<HEAD_DIM, 128, BLOCK_N, 4, false, false, Element>;

kh_status kh_attention(const kh_attention_args *args, kh_context *context) {
  auto params = describe<Flash_fwd_params>(*args);
  params.alibi_slopes_ptr = args->alibi_slopes.data;
  if (args->softcap) {  // The kernel computes scale_softmax tanh(softcap q k).
    params.softcap = args->scale / args->softcap;
    params.scale_softmax = args->softcap;
    params.scale_softmax_log2 = args->softcap * M_LOG2E;
  }
  return run(*args, {args->q, args->k, args->v, args->out}, context, [&](cudaStream_t stream) {
    run_flash_fwd<Traits, /*Is_dropout=*/false, CAUSAL>(params, stream);
  });
}
