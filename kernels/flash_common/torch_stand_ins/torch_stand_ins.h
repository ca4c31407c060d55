// The few names of torch that FlashAttention-2's kernels use. Without torch's own headers an
// instance compiles in a fraction of the time, and the library loads beside any torch.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <stdexcept>
#include <tuple>

#define C10_CUDA_CHECK(call)                                                         \
  do {                                                                               \
    const cudaError_t status = (call);                                               \
    if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status)); \
  } while (false)

#define C10_CUDA_KERNEL_LAUNCH_CHECK() C10_CUDA_CHECK(cudaGetLastError())

namespace at {

// Dropout is compiled out, so the random state is carried and never drawn from.
struct PhiloxCudaState {
  uint64_t seed, offset;
};

namespace cuda {

// Named only by the tile-choosing launchers, which the glue does not instantiate.
cudaDeviceProp *getCurrentDeviceProperties();

namespace philox {
__host__ __device__ inline std::tuple<uint64_t, uint64_t> unpack(PhiloxCudaState state) {
  return {state.seed, state.offset};
}
}  // namespace philox

}  // namespace cuda
}  // namespace at
