"""Faults that only a GPU has."""

import pytest

from tests.support.gpus import DEVICE_GEMM, RUNNABLE, needs_gpu
from tests.support.repositories import HEADER, KERNEL_YAML

pytestmark = [pytest.mark.gpu, needs_gpu]

GLUE = """\
#include <kernel_harness.h>
#include <tiny/gemm.h>
kh_status kh_gemm(const kh_gemm_args *x, kh_context *context) {
  int m = x->a.size[0], n = x->b.size[1], k = x->a.size[1];
  gemm<<<(m * n + 127) / 128, 128, 0, (cudaStream_t)context->stream>>>(
      m, n, k, (float *)x->a.data, (float *)x->b.data, (float *)x->d.data);
  return KH_OK;
}
"""


@pytest.mark.parametrize(
    ("statement", "code", "words"),
    [
        ("d[at] += 1;", "wrong", "561 of 561"),
        ("*(volatile float *)nullptr = 0;", "error", "illegal memory access"),
    ],
)
def test_fault_on_the_device_costs_one_case(project, statement, code, words):
    description = KERNEL_YAML.replace("cpu", RUNNABLE[0]).replace(".cpp", ".cu")
    project.bump({HEADER: DEVICE_GEMM})
    project.commit({"kernels/mm/kernel.yaml": description, "kernels/mm/glue.cu": GLUE})
    project.bump({HEADER: DEVICE_GEMM.replace("/*AFTER*/", f"if (n == 17) {statement}")})

    ran = project.check()

    [reason] = ran.json["reasons"]
    assert (ran.code, reason["code"]) == (1, code)
    assert words in reason["message"]
    statuses = [result["status"] for result in ran.results("test")]
    assert statuses.count("passed") == len(statuses) - 1 > 10
