// Three kernels: the rows' sums of dout * out; dk, dv and dq in fp32; and dq in its own type.
// The instances pad both lengths, so they take all, and need none of CK's dispatch.
#include "convert_dq.cpp"
#include "dot_do_o.cpp"
#include "dq_dk_dv.cpp"

#include "fmha_args.h"

namespace {

using Args = kh_attention_backward_args;

size_t rows(const Args &args) { return args.q.size[0] * args.q.size[1] * args.q.size[2]; }

// The workspace has dq's accumulator, packed like q, and then a sum for each row.
size_t accumulator_bytes(const Args &args) { return rows(args) * args.q.size[3] * sizeof(float); }

}  // namespace

size_t kh_attention_backward_workspace(const Args *args) {
  return accumulator_bytes(*args) + rows(*args) * sizeof(float);
}

kh_status kh_attention_backward(const Args *args, kh_context *context) {
  auto a = describe<fmha_bwd_args>(*args);
  BIND(do, args->dout);
  BIND(dq, args->dq);
  BIND(dk, args->dk);
  BIND(dv, args->dv);
  a.max_seqlen_k = a.seqlen_k;
  a.scale = args->scale;
  a.p_undrop = 1;
  a.dq_acc_ptr = context->workspace;
  a.nhead_stride_dq_acc = a.hdim_q;
  a.stride_dq_acc = a.nhead_q * a.hdim_q;
  a.batch_stride_dq_acc = a.seqlen_q * a.stride_dq_acc;
  a.d_ptr = static_cast<char *>(context->workspace) + accumulator_bytes(*args);
  a.batch_stride_lsed = args->lse.stride[0];
  a.nhead_stride_lsed = args->lse.stride[1];

  const auto &t = *args;
  return run({t.q, t.k, t.v, t.out, t.dout, t.dq, t.dk, t.dv}, context, [&](const auto &stream) {
    HIP_CHECK_ERROR(hipMemsetAsync(a.dq_acc_ptr, 0, accumulator_bytes(t), stream.stream_id_));
    fmha_bwd_dot_do_o_<dot_do_o_trait_0>(stream, a);
    fmha_bwd_dq_dk_dv_<dq_dk_dv_trait_0>(stream, a);
    fmha_bwd_convert_dq_<convert_dq_trait_0>(stream, a);
  });
}
