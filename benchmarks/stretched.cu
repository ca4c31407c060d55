// The shipped multistage GEMM, and then a wait for STRETCH times as long as it took.
// Only one launch in PERIOD is stretched.
#include <kernel_harness.h>

#define kh_gemm plain_gemm
#include "multistage.cu"
#undef kh_gemm

static __device__ uint64_t began;

static __device__ uint64_t now() {
  uint64_t nanoseconds;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
  return nanoseconds;
}

static __global__ void begin() { began = now(); }

// Both sides wait 2 us besides, since a shorter wait would hide in the kernel's own cost.
static __global__ void wait(float share) {
  const uint64_t ended = now(), until = ended + 2000 + uint64_t(share * (ended - began));
  while (now() < until) {
  }
}

kh_status kh_gemm(const kh_gemm_args *args, kh_context *context) {
  const auto stream = static_cast<cudaStream_t>(context->stream);
  begin<<<1, 1, 0, stream>>>();
  const kh_status status = plain_gemm(args, context);
  static int launches;
  wait<<<1, 1, 0, stream>>>(++launches % PERIOD ? 0 : STRETCH);
  return status;
}
