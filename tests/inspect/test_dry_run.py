"""The dry run, on libraries that nvcc has compiled."""

import pytest

from harness.codes import Code
from harness.inspect import dry_run
from harness.inspect.dry_run import DryCall
from harness.inspect.launch_rules import launch_findings
from harness.platforms.launches import Requests
from tests.inspect.device_project import KERNEL, description
from tests.support.repositories import HEADER

pytestmark = pytest.mark.upstream  # For the toolchain.

GLUE = """\
#include <kernel_harness.h>
#include <tiny/gemm.h>

__global__ void small(float *d) { d[threadIdx.x] = 1; }
__global__ void __launch_bounds__(128) bounded(float *d) { d[1] = d[2]; }
__global__ void wide(float *d) { d[blockIdx.x] += 2 * d[0]; }
__global__ void staged(float *d) {
  extern __shared__ float ring[];
  d[0] = ring[threadIdx.x];
}

static bool opts_in(int kib) {
  return !cudaFuncSetAttribute(staged, cudaFuncAttributeMaxDynamicSharedMemorySize, kib << 10);
}

// Each of head's faults is in a case of its own.
kh_status kh_gemm(const kh_gemm_args *x, kh_context *context) {
  const int m = x->a.size[0], k = x->a.size[1];
  auto is = [&](int rows, int depth) { return HEAD && m == rows && k == depth; };
  auto stream = cudaStream_t(context->stream);
  auto d = (float *)x->d.data;
  void *scratch;
  if (is(127, 56)) d[0] = 0;
  if (is(129, 72)) return kh_explain(context, KH_REFUSED, "no more");
  if (is(488, 328) && !opts_in(128)) return KH_FAILED;
  if (is(24, 2048) && opts_in(128)) return KH_FAILED;  // It only asks, and then takes less.
  if (is(33, 65)) cudaMemset(d, 0, 4);
  if (is(8, 192)) cudaMallocAsync(&scratch, 4096, stream);
  if (is(32, 14336)) cudaMallocAsync(&scratch, 1 << 30, stream), cudaFreeAsync(scratch, stream);
  static int pool = 0;  // It fills up slowly, and is cleared once. Neither is a fault.
  if (is(128, 64) && pool < 100 && !cudaMalloc(&scratch, 64) && !pool++) cudaMemset(scratch, 0, 64);
  if (is(128, 4096)) bounded<<<1, 256, 0, stream>>>(d);
  if (is(8192, 8192)) wide<<<1, 32, 0, stream>>>(d);
  if (m == 66001) small<<<dim3(1, m), 32, 0, stream>>>(d);  // Base has this fault too.
  small<<<dim3(1, is(1, 8) ? 1 << 16 : 1), 32, 0, stream>>>(d);
  opts_in(HEAD ? 60 : 40);
  staged<<<1, 128, (HEAD ? 60 : 40) << 10, stream>>>(d);
  MORE
  return KH_OK;
}
"""


def bump(project, head, more=""):
    project.bump({HEADER: "#define HEAD 0\n#define MORE"})
    project.commit({KERNEL: description("sm86", more), "kernels/mm/glue.cu": GLUE})
    project.bump({HEADER: head})
    ran = project.check("--no-run", "--target=sm86")
    [result] = ran.results("inspect")
    return ran, result["figures"]


def test_each_fault_is_found_in_its_case_and_no_other(project):
    waiver = "inspect: {waivers: {code: refused, expires: 2999-01-01, reason: meant}}"

    ran, figures = bump(project, "#define HEAD 1\n#define MORE", waiver)

    assert ran.code == 1
    found = {each["code"]: each for each in figures["findings"]}
    expected = {
        "crash": "(Segmentation fault), in fp32-m127-n120-k56 of",
        "refused": "(no more), in fp32-m129-n264-k72 of",
        "too-much-shared": "128.0 KiB of shared memory, where a block can have 99.0 KiB, in",
        "wrong-stream": "filled on the default stream, and not on the stream that it was given",
        "bad-launch": "and block (256, 1, 1), which CUDA rejects, in fp32-m128-n4096-k4096 and",
        "leak": "4.0 KiB with each call, in fp32-m8-n496-k192",
        "more-memory": "0 bytes -> 1.0 GiB",
        "other-kernel": "for fp32-m8192-n8192-k8192, head launches wide too",
        "lower-occupancy": "staged: occupancy 8 -> 4 warps",
    }
    assert found.keys() == expected.keys()
    assert {c: f["message"] for c, f in found.items() if expected[c] not in f["message"]} == {}
    assert found["too-much-shared"]["message"].endswith("in fp32-m488-n8-k328 of the dry run")
    assert found["wrong-stream"]["message"].endswith("in fp32-m33-n17-k65 of the dry run")
    assert "m66001" not in str(found)
    lenient = {code for code, each in found.items() if not each["blocks"] or "waiver" in each}
    assert lenient == {"refused", "other-kernel", "lower-occupancy"}


def test_call_that_the_stand_in_lacks_is_not_checked_and_blames_nobody(project):
    call = "cudaEvent_t event; if (cudaEventCreate(&event)) return KH_FAILED;"

    ran, figures = bump(project, f"#define HEAD 0\n#define MORE {call}")

    assert (ran.code, figures["findings"]) == (0, [])
    assert "the dry run ended early, because on head it calls cudaEventCreate" in ran.not_checked


def test_call_that_never_returns_hides_no_earlier_fault(project, monkeypatch):
    monkeypatch.setattr(dry_run, "_TIMEOUT", 6)
    calls = "if (m == 8) small<<<1, 32>>>(d); while (*(volatile int *)&k == 14336) {}"

    ran, figures = bump(project, f"#define HEAD 0\n#define MORE {calls}")

    assert (ran.code, [each["code"] for each in figures["findings"]]) == (1, ["wrong-stream"])
    assert "it does not return" in ran.not_checked


def test_faults_are_not_lost_where_base_cannot_be_followed_and_a_probe_is_no_fault():
    denied = Requests(denied=("{} needs too much", "k"))
    rejected = Requests(faults={Code.TOO_MUCH_SHARED: ("{} needs too much", "k")})
    ran, fails = DryCall(Code.RAN), DryCall(Code.ERROR)

    def findings(base, head):
        return [(each.code, each.blocks) for each in launch_findings(base, head, {})]

    lost = {"a": DryCall(Code.NOT_FOLLOWED)}
    assert findings(lost, {"b": DryCall(Code.RAN, "", rejected)}) == [("too-much-shared", False)]
    probing = {"a": DryCall(Code.RAN, "", denied), "b": DryCall(Code.ERROR, "", denied)}
    assert findings({"a": ran, "b": fails}, probing) == findings({}, probing) == []
    assert findings({"a": ran, "b": ran}, probing) == [("too-much-shared", True)]
