"""What only a GPU's timing has."""

import sys

import pytest

from harness.runtime.fork_server import FLAG
from tests.support.command import finish, harness, start
from tests.support.gpus import LAUNCH_GLUE, RUNNABLE, needs_gpu
from tests.support.repositories import HEADER, KERNEL_YAML

pytestmark = [pytest.mark.gpu, needs_gpu]

CASE = "--case=m512-n768-k768"
LAUNCH = """\
#include <chrono>
__global__ void gemm(int m, int n, int k, const float *a, const float *b, float *d) {
  int at = blockIdx.x * blockDim.x + threadIdx.x, j = at / m, i = at % m;
  if (j >= n) return;
  float sum = 0;
  for (int p = 0; p < k; ++p) sum += a[i * k + p] * b[j * k + p];
  d[i * n + j] = sum;
}
inline void launch(int m, int n, int k, float *a, float *b, float *d, cudaStream_t stream) {
  /*BEFORE*/
  gemm<<<(m * n + 127) / 128, 128, 0, stream>>>(m, n, k, a, b, d);
}
"""
DAWDLE = """\
auto until = std::chrono::steady_clock::now() + std::chrono::microseconds(15);
while (std::chrono::steady_clock::now() < until) {}
"""
ESCAPE = """\
static cudaStream_t own;
if (!own) cudaStreamCreateWithFlags(&own, cudaStreamNonBlocking);
stream = own;
"""
NOTING_ENTRY = """\
import sys
with open({diary!r}, "a") as diary:
    print({flag!r} in sys.orig_argv, file=diary)
def matmul(a, b):
    return a @ b
"""
HOG = """\
import torch
matrix = torch.randn(4096, 4096, device="cuda")
print(flush=True)
while True:
    (matrix @ matrix).sum().item()
"""


@pytest.fixture
def build(project, tmp_path):
    def with_head_first_doing(statements):
        description = KERNEL_YAML.replace("cpu", RUNNABLE[0]).replace(".cpp", ".cu")
        project.bump({HEADER: LAUNCH})
        project.commit({"kernels/mm/kernel.yaml": description, "kernels/mm/glue.cu": LAUNCH_GLUE})
        project.bump({HEADER: LAUNCH.replace("/*BEFORE*/", statements)})
        assert project.build("--out", tmp_path / "out").code == 0
        return tmp_path / "out"

    return with_head_first_doing


def test_launch_that_costs_the_host_more_fails(build):
    ran = harness("bench", build(DAWDLE), CASE, "--json")
    assert (ran.code, ran.codes) == (1, {"slow-launch"})
    [result] = ran.results("bench")
    assert result["figures"]["finding"] != "slower"
    assert result["figures"]["launched"] == ["_Z4gemmiiiPKfS0_Pf"]
    assert all(setup["gpu"]["sm_mhz"] > 0 for setup in result["figures"]["setups"])


def test_work_that_escapes_the_stopwatch_fails(build):
    ran = harness("bench", build(ESCAPE), "--case=m1024-n4096-k4096", "--json")
    assert (ran.code, ran.codes) == (1, {"beyond-peak"})


def test_jobs_take_turns_and_a_stranger_on_the_gpu_makes_a_run_incomplete(build):
    command = "bench", build(""), CASE, "--force", "--json"

    both = [finish(job) for job in [start(*command), start(*command)]]
    assert [ran.json["verdict"] for ran in both] == ["pass", "pass"]
    assert sum("waiting for another job" in ran.err for ran in both) == 1

    with start(command=[sys.executable, "-c", HOG]) as stranger:
        try:
            stranger.stdout.readline()
            ran = harness(*command)
        finally:
            stranger.kill()
    assert (ran.code, ran.codes) == (3, {"disturbed"})


@pytest.mark.parametrize(("threshold", "is_replaced"), [("90%", False), ("0.1%", True)])
def test_launch_time_near_its_limit_is_timed_again_without_forks(
    library, tmp_path, threshold, is_replaced
):
    kernel = f"op: gemm\nentry: entry.py:matmul\ntargets: [{RUNNABLE[0]}]\ntakes: {{dtype: fp32}}\n"
    kernel += f"timing: {{threshold: 20%, launch_threshold: {threshold}, launch_floor: 1ns}}"
    entry = NOTING_ENTRY.format(diary=str(diary := tmp_path / "diary"), flag=FLAG)
    library.adopt({"kernels/mm/kernel.yaml": kernel, "kernels/mm/entry.py": entry}, suite=None)
    assert library.run("build", "--target", RUNNABLE[0], "--out", tmp_path / "out").code == 0

    [result] = harness("bench", tmp_path / "out", CASE, "--force", "--json").results("bench")

    assert result["figures"]["setups"]
    are_forks = diary.read_text().split()
    assert (are_forks[0], "False" in are_forks) == ("True", is_replaced)
