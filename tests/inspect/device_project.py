"""A project whose one source compiles for NVIDIA's and AMD's GPUs alike."""

from tests.support.repositories import HEADER, KERNEL_YAML

KERNEL = "kernels/mm/kernel.yaml"
GLUE = """\
#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif
#include <kernel_harness.h>
#include <tiny/gemm.h>
kh_status kh_gemm(const kh_gemm_args *x, kh_context *) {
  if (x->split_k < 0) launch((float *)x->a.data, (float *)x->d.data);  // Only its code counts.
  return KH_OK;
}
"""
COPY = """\
template <int Scale, bool Negate> __global__ void scale(const float4 *from, float4 *to) {
  float4 v = from[threadIdx.x];
  const float by = Negate ? -Scale : Scale;
  v.x *= by, v.y *= by, v.z *= by, v.w *= by;
  to[threadIdx.x] = v;
}
inline void launch(float *a, float *d) {
  scale<3, false><<<1, 64>>>((float4 *)a, (float4 *)d);
  scale<5, true><<<1, 64>>>((float4 *)a, (float4 *)d);
}
"""
BYTEWISE = COPY.replace(
    "to[threadIdx.x] = v;",
    """if (!Negate) { to[threadIdx.x] = v; return; }
#pragma unroll
  for (int i = 0; i < 16; ++i) ((volatile char *)(to + threadIdx.x))[i] = ((char *)&v)[i];""",
)
MULTIPLY = """\
__device__ __forceinline__ float product(float a, float b) {
#if defined(PLAIN)
  return a * b;
#elif defined(__GFX11__)
  return __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(0, {int(a)}, 0, {int(b)}, {}, 0)[0];
#elif defined(__GFX12__)
  return __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(0, {int(a)}, 0, {int(b)}, {}, 0)[0];
#elif defined(__HIP_DEVICE_COMPILE__)
  return __builtin_amdgcn_mfma_f32_16x16x4f32(a, b, {}, 0, 0, 0)[0];
#elif defined(__CUDA_ARCH__)
  int d = 0, e = 0;
  asm("mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%0,%1}, {%2,%2}, {%3}, {%0,%1};"
      : "+r"(d), "+r"(e) : "r"(int(a)), "r"(int(b)));
  return d;
#else
  return 0;
#endif
}
__global__ void multiply(float *a, float *d) { d[threadIdx.x] = product(a[threadIdx.x], a[64]); }
inline void launch(float *a, float *d) { multiply<<<1, 64>>>(a, d); }
"""
HOARD = """\
template <int Values, int Threads, int Shared>
__global__ void __launch_bounds__(Threads) hoard(volatile float *a, float *d) {
  __shared__ float staged[Shared];
  float held[Values], sum = 0;
#pragma unroll
  for (int i = 0; i < Values; ++i) held[i] = a[i + threadIdx.x];
  staged[threadIdx.x % Shared] = a[0];
  __syncthreads();
#pragma unroll
  for (int i = 0; i < Values; ++i) sum = sum * a[i] + held[i];
  d[threadIdx.x] = sum + staged[int(sum) % Shared];
}
"""


def hoarding(*variants):
    """Each has its number of values, of threads, and of shared floats."""
    launches = "".join("hoard<{}, {}, {}><<<1, 64>>>(a, d);".format(*each) for each in variants)
    return HOARD + f"inline void launch(float *a, float *d) {{ {launches} }}\n"


def together(first, second):
    """Both sources in one library, since a compile is slow however little it holds."""
    both = "inline void launch(float *a, float *d) { first(a, d), second(a, d); }\n"
    return first.replace(" launch(", " first(") + second.replace(" launch(", " second(") + both


def description(target, more=""):
    return KERNEL_YAML.replace("cpu", target).replace(".cpp", ".cu") + more


def bump(project, target, base, head):
    project.bump({HEADER: base})
    project.commit({KERNEL: description(target), "kernels/mm/glue.cu": GLUE})
    project.bump({HEADER: head})
