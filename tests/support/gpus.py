"""The GPU of this machine, and a tiny GEMM, for the tests that can use any GPU."""

import pytest

from harness.platforms import TARGETS

RUNNABLE = [name for name, target in TARGETS.items() if target.needs_gpu and target.runs_here()]
needs_gpu = pytest.mark.skipif(not RUNNABLE, reason="needs an NVIDIA GPU")

DEVICE_GEMM = """\
__global__ void gemm(int m, int n, int k, const float *a, const float *b, float *d) {
  int at = blockIdx.x * blockDim.x + threadIdx.x, i = at / n, j = at % n;
  if (i >= m) return;
  float sum = 0;
  for (int p = 0; p < k; ++p) sum += a[i * k + p] * b[j * k + p];
  d[at] = sum;
  /*AFTER*/
}
"""
# It calls the upstream's `launch`.
LAUNCH_GLUE = """\
#include <kernel_harness.h>
#include <tiny/gemm.h>
kh_status kh_gemm(const kh_gemm_args *x, kh_context *context) {
  launch(x->a.size[0], x->b.size[1], x->a.size[1], (float *)x->a.data, (float *)x->b.data,
         (float *)x->d.data, (cudaStream_t)context->stream);
  return KH_OK;
}
"""
