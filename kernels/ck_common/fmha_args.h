// What CK's forward and backward attention are told alike.
#pragma once

#include "ck_glue.h"

// The arguments spell out the same four fields for each tensor.
#define BIND(name, tensor)                    \
  a.name##_ptr = (tensor).data;               \
  a.batch_stride_##name = (tensor).stride[0]; \
  a.stride_##name = (tensor).stride[1];       \
  a.nhead_stride_##name = (tensor).stride[2]

template <typename CkArgs, typename Args>
CkArgs describe(const Args &args) {
  CkArgs a{};
  BIND(q, args.q);
  BIND(k, args.k);
  BIND(v, args.v);
  BIND(o, args.out);
  a.lse_ptr = args.lse.data;
  a.batch = args.q.size[0];
  a.seqlen_q = a.max_seqlen_q = args.q.size[1];
  a.seqlen_k = args.k.size[1];
  a.nhead_q = args.q.size[2];
  a.nhead_k = args.k.size[2];
  a.hdim_q = a.hdim_v = args.q.size[3];
  a.window_size_left = -1;
  a.window_size_right = args.causal ? 0 : -1;
  a.mask_type = int(args.causal ? mask_enum::mask_bottom_right : mask_enum::no_mask);
  return a;
}
