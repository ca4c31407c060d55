// Prints the median seconds of a bf16 kernel, with 256 MiB written before each launch.
// After each TURN launches it leaves the GPU idle for as long as the harness's change of sides does.
//   bare_loop LIBRARY LAUNCHES TURN gemm M N K
//   bare_loop LIBRARY LAUNCHES TURN attention BATCH HEADS GQA QUERIES KEYS HEAD_DIM
#include <cuda_bf16.h>
#include <dlfcn.h>
#include <kernel_harness.h>

#include <algorithm>
#include <chrono>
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

static void rest() {
  cudaDeviceSynchronize();
  const auto until = std::chrono::steady_clock::now() + std::chrono::microseconds(250);
  while (std::chrono::steady_clock::now() < until) {
  }
}

template <typename Args>
static float median_seconds(void *function, const Args &args, int launches, int turn) {
  require(function, "dlsym");
  kh_context context{};
  void *flush;
  require(!cudaMalloc(&flush, 256 << 20), "cudaMalloc");
  std::vector<cudaEvent_t> events(2 * launches);
  for (auto &event : events) cudaEventCreate(&event);
  for (int i = 0; i < launches; ++i) {
    cudaMemsetAsync(flush, 0, 256 << 20);
    cudaEventRecord(events[2 * i]);
    require(!reinterpret_cast<kh_status (*)(const Args *, kh_context *)>(function)(&args, &context),
            context.message);
    cudaEventRecord(events[2 * i + 1]);
    if ((i + 1) % turn == 0) rest();
  }
  require(!cudaDeviceSynchronize(), "the kernel");
  std::vector<float> times;
  for (int i = 0; i < launches; ++i)
    if (turn == 1 || i % turn)  // The first after a rest is slower.
      cudaEventElapsedTime(&times.emplace_back(), events[2 * i], events[2 * i + 1]);
  std::sort(times.begin(), times.end());
  return times[times.size() / 2] / 1000;
}

int main(int, char **argv) {
  void *library = dlopen(argv[1], RTLD_NOW);
  require(library, "dlopen");
  const int launches = atoi(argv[2]), turn = atoi(argv[3]);
  const auto size = [&](int which) { return int64_t(atol(argv[5 + which])); };
  if (argv[4] == std::string("gemm")) {
    const int64_t m = size(0), n = size(1), k = size(2);
    kh_gemm_args args{tensor({m, k}), tensor({k, n}), tensor({m, n})};
    args.b.stride[0] = 1, args.b.stride[1] = k, args.alpha = 1, args.split_k = 1;
    printf("%g\n", median_seconds(dlsym(library, "kh_gemm"), args, launches, turn));
  } else {
    const int64_t batch = size(0), heads = size(1) * size(2), queries = size(3), keys = size(4);
    const std::vector<int64_t> q{batch, queries, heads, size(5)}, k{batch, keys, size(1), size(5)};
    kh_attention_args args{tensor(q), tensor(k), tensor(k), tensor(q),
                           tensor({batch, heads, queries}, KH_FP32), 1 / sqrt(size(5))};
    args.window_left = args.window_right = -1, args.max_queries = queries, args.max_keys = keys;
    printf("%g\n", median_seconds(dlsym(library, "kh_attention"), args, launches, turn));
  }
}
