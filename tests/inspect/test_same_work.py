"""Which timed cases the dry run finds identical, on a library that nvcc has compiled."""

import pytest

from harness.results.folder import OutputFolder
from harness.results.same_work import read_same_work
from harness.results.units import Selection
from tests.inspect.device_project import KERNEL, description
from tests.support.repositories import HEADER

pytestmark = pytest.mark.upstream  # For the toolchain.

GLUE = """\
#include <cuda.h>
#include <kernel_harness.h>
#include <tiny/gemm.h>

struct Padded {
  int m;
  float *d;
};
__global__ void padded(Padded p) { p.d[0] = p.m; }
__global__ void mapped(const __grid_constant__ CUtensorMap map, char *d) { *d = *(char *)&map; }
__global__ void changed(float *d) { d[HEAD] = 1; }
static const int ENTRY = TABLE;
__device__ int steps = STEPS;
__global__ void stepping(float *d) { d[0] = steps; }

// Head differs in one way for each m.
kh_status kh_gemm(const kh_gemm_args *x, kh_context *context) {
  const int m = x->a.size[0];
  auto is = [&](int rows) { return HEAD && m == rows; };
  auto stream = cudaStream_t(context->stream);
  auto d = (float *)x->d.data;
  static int calls, multiprocessors, *table, elevens;
  if (m == 12 && !table && !cudaMalloc(&table, 4)) cudaMemcpy(table, &ENTRY, 4, cudaMemcpyDefault);
  if (m == 11 && elevens++)
    cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0);

  Padded p;
  *(void *volatile *)&p = &p;  // Leaves half of an address in the padding.
  *(volatile int *)&p.m = m + is(1), p.d = d;
  if (m == 5) ((volatile int *)&p)[1] = HEAD ? uintptr_t(&p) >> 32 : 0;
  padded<<<1 + is(2), 32, 16 * is(3), stream>>>(p);
  if (m == 4) changed<<<1, 32, 0, stream>>>(d);
  if (is(13) && ++calls % 8 == 0) padded<<<1, 32, 0, stream>>>(p);
  cudaMemsetAsync(d, 0, 4 + is(6), stream);

  decltype(cuTensorMapEncodeTiled) *encode;
  cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", (void **)&encode, 12000, 0, nullptr);
  CUtensorMap map;
  const cuuint64_t sizes[] = {64, 64}, strides[] = {256};
  const cuuint32_t box[] = {8, is(7) ? 16u : 8u}, ones[] = {1, 1};
  encode(&map, {}, 2, d, sizes, strides, box, ones, {}, {}, CUtensorMapL2promotion(is(8)), {});
  cudaLaunchAttribute cluster;
  *(void *volatile *)&cluster.val.pad[16] = &cluster;
  cluster.id = cudaLaunchAttributeClusterDimension, cluster.val.clusterDim = {1u + is(9), 1, 1};
  const cudaLaunchConfig_t config{2, 32, 0, stream, &cluster, 1};
  cudaFuncSetAttribute(mapped, cudaFuncAttributePreferredSharedMemoryCarveout, is(10) ? 50 : 0);
  cudaLaunchKernelEx(&config, mapped, map, (char *)d);
  return KH_OK;
}
"""
CASES = [f"fp32-m{m}-n8-k8" for m in (12, 14, *range(1, 12), 13)]


def same_after(project, head):
    project.bump({HEADER: head})
    out = project.root.with_name("out")
    (out / ".kernel-harness").unlink(missing_ok=True)  # As an artifact store does.
    assert project.check("--no-run", "--target=sm90", "--out", out).code == 0
    folder = OutputFolder(out, Selection())
    [unit] = folder.read_manifest().get_units()
    return [read_same_work(folder.root, unit, count) & set(CASES) for count in (132, 114)]


def test_any_difference_in_what_the_gpu_gets_counts_and_padding_does_not(project):
    project.bump({HEADER: "#define HEAD 0\n#define STEPS 1\n#define TABLE 1"})
    timed = f"timing: {{cases: [{', '.join(CASES)}]}}"
    project.commit({KERNEL: description("sm90", timed), "kernels/mm/glue.cu": GLUE})

    on_usual_gpu, on_smaller_gpu = same_after(
        project, "#define HEAD 1\n#define STEPS 1\n#define TABLE 1"
    )

    assert on_usual_gpu == {"fp32-m11-n8-k8", "fp32-m12-n8-k8", "fp32-m14-n8-k8"}
    assert on_smaller_gpu == {"fp32-m12-n8-k8", "fp32-m14-n8-k8"}
    assert same_after(project, "#define HEAD 0\n#define STEPS 2\n#define TABLE 1") == [set(), set()]
    assert same_after(project, "#define HEAD 0\n#define STEPS 1\n#define TABLE 2") == [set(), set()]
