// The instance pads every size, so it takes all lengths and needs none of CK's dispatch.
#include "instance.cpp"

#include "fmha_args.h"

kh_status kh_attention(const kh_attention_args *args, kh_context *context) {
  auto a = describe<fmha_fwd_args>(*args);
  a.scale_s = args->scale;
  a.scale_p = a.scale_o = 1;
  a.batch_stride_lse = args->lse.stride[0];
  a.nhead_stride_lse = args->lse.stride[1];
  return run({args->q, args->k, args->v, args->out}, context,
             [&](const ck_tile::stream_config &stream) { fmha_fwd_<trait_0>(stream, a); });
}
