#include <cstdio>

#include "flash_bwd_launch_template.h"
#include "params.h"

// The tiles and warp layouts that flash-attention picks on an A100 or H100.
using Traits =
    std::conditional_t<HEAD_DIM == 64,
                       Flash_bwd_kernel_traits<64, 128, 128, 8, 4, 4, 4, false, false, Element>,
                       Flash_bwd_kernel_traits<128, 64, 128, 8, 2, 4, 2, false, false, Element>>;

namespace glue {  // An unnamed one would clash with CuTe's, which flash-attention brings into scope.

using Args = kh_attention_backward_args;

int multiprocessors() {
  static const int count = [] {
    int found = 1;
    cudaDeviceGetAttribute(&found, cudaDevAttrMultiProcessorCount, 0);
    return found;
  }();
  return count;
}

// The buffers that flash-attention's torch binding allocates, as offsets into one workspace.
struct Workspace {
  size_t split_elements, dq_accum_bytes;
  size_t rng_state, softmax_d, dq_accum, dk_per_head, dv_per_head, bytes = 0;

  explicit Workspace(const Args &args) {
    const auto p = describe<Flash_bwd_params>(args);
    // The kernels accumulate whole tiles, so each sequence is padded.
    const size_t rows = p.unpadded_lse ? p.total_q + 128 * p.b : size_t(p.b) * p.seqlen_q_rounded;
    // In the deterministic mode, each thread block sums into a copy of its own.
    const int splits = args.deterministic ? cute::ceil_div(multiprocessors(), p.b * p.h) : 1;
    const size_t per_head = p.h == p.h_k ? 0 : args.k.size[0] * args.k.size[1] * p.h * p.d;
    split_elements = rows * p.h * p.d_rounded;
    dq_accum_bytes = splits * split_elements * sizeof(float);

    rng_state = take(2 * sizeof(uint64_t));  // Read even with dropout compiled out.
    softmax_d = take(rows * p.h * sizeof(float));
    dk_per_head = take(per_head * sizeof(Element));
    dv_per_head = take(per_head * sizeof(Element));
    dq_accum = take(dq_accum_bytes);
  }

  size_t take(size_t more) {
    const size_t start = round_up(bytes, 256);
    bytes = start + more;
    return start;
  }
};

// Like `gradient`, but packed, and with one head for each of the queries' heads.
kh_tensor per_head(kh_tensor gradient, int heads, void *data) {
  gradient.data = data;
  gradient.size[2] = heads;
  for (int dim = 2; dim >= 0; --dim)
    gradient.stride[dim] = gradient.stride[dim + 1] * gradient.size[dim + 1];
  return gradient;
}

// One thread block for each token.
__global__ void sum_heads(kh_tensor parts, kh_tensor sums) {
  const int64_t batch = blockIdx.x / sums.size[1], token = blockIdx.x % sums.size[1];
  const int group = parts.size[2] / sums.size[2], head_dim = sums.size[3];
  auto *from = static_cast<Element *>(parts.data) + blockIdx.x * parts.stride[1];
  auto *to = static_cast<Element *>(sums.data) + batch * sums.stride[0] + token * sums.stride[1];
  for (int at = threadIdx.x; at < sums.size[2] * head_dim; at += blockDim.x) {
    const int head = at / head_dim, column = at % head_dim;
    float sum = 0;
    for (int part = 0; part < group; ++part)
      sum += float(from[(head * group + part) * head_dim + column]);
    to[head * sums.stride[2] + column] = Element(sum);
  }
}

void launch(const Args &args, char *memory, cudaStream_t stream) {
  auto p = describe<Flash_bwd_params>(args);
  const Workspace workspace(args);
  const bool shares_heads = p.h != p.h_k;
  const auto dk = shares_heads ? per_head(args.dk, p.h, memory + workspace.dk_per_head) : args.dk;
  const auto dv = shares_heads ? per_head(args.dv, p.h, memory + workspace.dv_per_head) : args.dv;
  BIND(do, args.dout);
  BIND(dq, args.dq);
  BIND(dk, dk);
  BIND(dv, dv);
  p.rng_state = reinterpret_cast<uint64_t *>(memory + workspace.rng_state);
  p.dsoftmax_sum = memory + workspace.softmax_d;
  p.dq_accum_ptr = memory + workspace.dq_accum;
  p.deterministic = args.deterministic;
  if (p.deterministic) {
    p.dq_accum_split_stride = workspace.split_elements;
    C10_CUDA_CHECK(cudaMemsetAsync(p.dq_accum_ptr, 0, workspace.dq_accum_bytes, stream));
  }

  run_flash_bwd<Traits, /*Is_dropout=*/false, CAUSAL>(p, stream);

  if (shares_heads) {
    const int tokens = args.k.size[0] * args.k.size[1];
    sum_heads<<<tokens, 128, 0, stream>>>(dk, args.dk);
    sum_heads<<<tokens, 128, 0, stream>>>(dv, args.dv);
    C10_CUDA_KERNEL_LAUNCH_CHECK();
  }
}

}  // namespace glue

using namespace glue;

size_t kh_attention_backward_workspace(const Args *args) { return Workspace(*args).bytes; }

kh_status kh_attention_backward(const Args *args, kh_context *context) {
  const auto &a = *args;
  char *workspace = static_cast<char *>(context->workspace);
  return run(a, {a.q, a.k, a.v, a.out, a.dout, a.dq, a.dk, a.dv}, context,
             [&](cudaStream_t stream) { launch(a, workspace, stream); });
}
