"""Work on a GPU that is out of order with the stream that the kernel was given."""

import itertools
from types import SimpleNamespace

import pytest

from harness.change.project_units import units_of
from harness.codes import Code
from harness.config.project import read_project
from harness.runtime.outcome import Outcome
from harness.test.streams import StreamReviewer
from tests.support.command import harness
from tests.support.gpus import DEVICE_GEMM, LAUNCH_GLUE, RUNNABLE, needs_gpu
from tests.support.repositories import HEADER, KERNEL_YAML

WAIVER = "inspect: {waivers: [{code: wrong-stream, reason: Fixed upstream., expires: %s}]}\n"
LAUNCH = (
    DEVICE_GEMM
    + """\
__global__ void pause_gpu() { for (auto start = clock64(); clock64() - start < 500000;) {} }
inline void launch(int m, int n, int k, float *a, float *b, float *d, cudaStream_t given) {
  static cudaStream_t own;
  static cudaEvent_t event;
  if (!own) cudaStreamCreateWithFlags(&own, cudaStreamNonBlocking), cudaEventCreate(&event);
  auto on = [&](cudaStream_t to) { gemm<<<(m * n + 127) / 128, 128, 0, to>>>(m, n, k, a, b, d); };
  auto wait = [](cudaStream_t late, cudaStream_t early) {
    cudaEventRecord(event, early), cudaStreamWaitEvent(late, event);
  };
  auto late = [&] { pause_gpu<<<1, 1, 0, own>>>(), on(own); };
  SIDE;
}
"""
)
# Base's launch, head's launch, and what the instance's test finds.
INSTANCES = {
    "default": ("on(given)", "on(0)", "failed"),
    "only_if_deep": ("on(given)", "on(k > 1000 ? 0 : given)", "failed"),
    "own": ("on(given)", "on(own); wait(given, own)", "failed"),
    "not_joined": ("on(given)", "wait(own, given); on(own)", "failed"),
    "joined": ("on(given)", "wait(own, given); on(own); wait(given, own)", None),
    "waiting": ("on(given)", "cudaStreamSynchronize(given); on(given)", None),
    "shared": ("on(0)", "on(0)", "passed"),
    # It is still running on its own stream when a series copies its outputs, but for the barrier.
    "shared_and_late": ("late()", "late()", "passed"),
}
ENTRY = """\
import torch

def matmul(a, b):
    with torch.cuda.stream(torch.cuda.%s_stream()):
        d = a @ b
    torch.cuda.current_stream().wait_stream(torch.cuda.default_stream())
    return d
"""
CASES = "--case=m33-n17-k65", "--case=m129-n264-k72", "--case=m24-n40-k2048"


@pytest.mark.gpu
@needs_gpu
def test_compiled_kernel_must_keep_in_order_with_its_stream(project, tmp_path):
    rows = (
        f"  {name}: {{defines: {{BASE: '{base}', HEAD: '{head}'}}}}\n"
        for name, (base, head, _) in INSTANCES.items()
    )
    description = KERNEL_YAML.replace("cpu", RUNNABLE[0]).replace(".cpp", ".cu") + "instances:\n"
    project.bump({HEADER: LAUNCH.replace("SIDE", "BASE")})
    project.commit(
        {"kernels/mm/kernel.yaml": description + "".join(rows), "kernels/mm/glue.cu": LAUNCH_GLUE}
    )
    project.bump({HEADER: LAUNCH.replace("SIDE", "HEAD")})
    assert project.build(f"--target={RUNNABLE[0]}", "--out", tmp_path / "out").code == 0

    ran = harness("test", tmp_path / "out", *CASES, "--json")

    found = [result for result in ran.results("test") if result["code"] != "right"]
    assert sorted((r["check"]["instance"], r["code"], r["status"]) for r in found) == sorted(
        (name, "wrong-stream", status) for name, (_, _, status) in INSTANCES.items() if status
    )
    assert "like base" in ran.notes["wrong-stream"]["message"]


@pytest.mark.gpu
@needs_gpu
def test_entry_point_must_wait_for_its_stream(library):
    description = f"op: gemm\nentry: mylib:matmul\ntargets: [{RUNNABLE[0]}]\ntakes: {{dtype: fp32}}"
    files = {"kernels/mm/kernel.yaml": description, "mylib/__init__.py": ENTRY % "current"}
    library.adopt(files, build=f"cat csrc/tiny/{HEADER}", suite=None)
    library.write({"mylib/__init__.py": ENTRY % "default"})

    ran = library.check(CASES[0], f"--target={RUNNABLE[0]}")

    assert (ran.code, ran.codes) == (1, {"wrong-stream"})


class Gpu:
    """Stands in for a prepared case. A side lists whether each launch is wrong, or its code."""

    launcher = SimpleNamespace(fits_on_busy_stream=True)

    def __init__(self, project, more=""):
        project.write({"kernels/mm/kernel.yaml": KERNEL_YAML + more})
        [self._unit], claimed = units_of(read_project(project.root)), set()
        self._reviewer = StreamReviewer(lambda name: name not in claimed and not claimed.add(name))

    def review(self, head, base, case="fp32-m8-n8-k8"):
        self.case = self._unit.case(case)
        sides = (side and SimpleNamespace(fails=itertools.cycle(side)) for side in (head, base))
        finding = self._reviewer.review(self._unit, self, *sides)
        assert not finding or finding.code == Code.WRONG_STREAM
        return finding and finding.status

    def check_on_busy_stream(self, side, _seconds):
        code = next(side.fails)
        return Outcome({True: Code.WRONG, False: Code.RIGHT}.get(code, code))


@pytest.mark.parametrize(
    ("head", "base", "status"),
    [
        ([True], [False], "failed"),
        ([True], None, "failed"),
        ([False], [True], None),
        ([True, False], [False], "failed"),
        ([True, False], [False] * 500 + [True], "passed"),
        ([Code.CRASH], [True], "failed"),
        ([True], [False] * 15 + [True], "passed"),
    ],
)
def test_only_a_fault_that_base_never_has_blocks(project, head, base, status):
    assert Gpu(project).review(head, base) == status


@pytest.mark.parametrize(("expires", "status"), [("2999-01-01", "known"), ("2020-01-01", "failed")])
def test_inspections_waiver_applies_until_it_expires(project, expires, status):
    assert Gpu(project, WAIVER % expires).review([True], [False]) == status


def test_fault_that_base_shares_hides_none_in_a_case_of_another_size(project):
    gpu = Gpu(project)
    assert gpu.review([True], [True]) == "passed"
    assert gpu.review([True], [False], "fp32-m9-n9-k9") is None
    assert gpu.review([True], [False], "fp32-m8-n8-k4096") == "failed"
