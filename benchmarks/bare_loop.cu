// For each number that it reads, prints the seconds of as many launches of a bf16 kernel in a row,
// with 256 MiB written before each.
//   bare_loop LIBRARY gemm M N K
//   bare_loop LIBRARY attention BATCH HEADS GQA QUERIES KEYS HEAD_DIM
#include <cuda_bf16.h>
#include <dlfcn.h>
#include <kernel_harness.h>

#include <cmath>
#include <cstdlib>
#include <string>
#include <vector>

static void require(bool holds, const char *what) {
  if (!holds) fprintf(stderr, "%s failed\n", what), exit(1);
}

static __device__ float uniform(uint64_t x) {
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9, x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return ((x >> 40) + 1) / 16777216.0f;
}

// The data decide the power that is drawn, and so the clock.
static __global__ void fill_normal(__nv_bfloat16 *data, int64_t count) {
  const int64_t at = blockIdx.x * int64_t(blockDim.x) + threadIdx.x;
  const uint64_t seed = uint64_t(data + at) * 0x9e3779b97f4a7c15;
  if (at < count) data[at] = sqrtf(-2 * logf(uniform(seed))) * cospif(2 * uniform(~seed));
}

static kh_tensor tensor(std::vector<int64_t> sizes, kh_dtype dtype = KH_BF16) {
  kh_tensor t{nullptr, dtype, int32_t(sizes.size())};
  int64_t count = 1;
  for (int dim = t.rank; dim--; count *= sizes[dim]) t.size[dim] = sizes[dim], t.stride[dim] = count;
  require(!cudaMalloc(&t.data, count * (dtype == KH_BF16 ? 2 : 4)), "cudaMalloc");
  fill_normal<<<(count + 255) / 256, 256>>>(static_cast<__nv_bfloat16 *>(t.data), count);
  return t;
}

template <typename Args>
static void serve(void *function, const Args &args) {
  require(function, "dlsym");
  const auto launch = reinterpret_cast<kh_status (*)(const Args *, kh_context *)>(function);
  kh_context context{};
  void *flush;
  require(!cudaMalloc(&flush, 256 << 20), "cudaMalloc");
  std::vector<cudaEvent_t> events;
  for (unsigned launches; scanf("%u", &launches) == 1; puts(""), fflush(stdout)) {
    while (events.size() < 2 * launches) cudaEventCreate(&events.emplace_back());
    for (unsigned i = 0; i < launches; ++i) {
      cudaMemsetAsync(flush, 0, 256 << 20);
      cudaEventRecord(events[2 * i]);
      require(!launch(&args, &context), context.message);
      cudaEventRecord(events[2 * i + 1]);
    }
    require(!cudaDeviceSynchronize(), "the kernel");
    for (unsigned i = 0; i < launches; ++i) {
      float milliseconds;
      cudaEventElapsedTime(&milliseconds, events[2 * i], events[2 * i + 1]);
      printf("%g ", milliseconds / 1000);
    }
  }
}

int main(int, char **argv) {
  void *library = dlopen(argv[1], RTLD_NOW);
  require(library, "dlopen");
  const auto size = [&](int which) { return int64_t(atol(argv[3 + which])); };
  if (argv[2] == std::string("gemm")) {
    const int64_t m = size(0), n = size(1), k = size(2);
    kh_gemm_args args{tensor({m, k}), tensor({k, n}), tensor({m, n})};
    args.b.stride[0] = 1, args.b.stride[1] = k, args.alpha = 1, args.split_k = 1;
    serve(dlsym(library, "kh_gemm"), args);
  } else {
    const int64_t batch = size(0), heads = size(1) * size(2), queries = size(3), keys = size(4);
    const std::vector<int64_t> q{batch, queries, heads, size(5)}, k{batch, keys, size(1), size(5)};
    kh_attention_args args{tensor(q), tensor(k), tensor(k), tensor(q),
                           tensor({batch, heads, queries}, KH_FP32), 1 / sqrt(size(5))};
    args.window_left = args.window_right = -1, args.max_queries = queries, args.max_keys = keys;
    serve(dlsym(library, "kh_attention"), args);
  }
}
