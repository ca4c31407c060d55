"""On a large machine, a batch's processes get ready while an earlier batch runs."""

import contextlib
import os
import signal
from pathlib import Path

import pytest

from harness.errors import UnavailableError
from harness.pipeline.steps import bench
from harness.runtime import batch_process, early_process
from harness.runtime.batch import Batch
from harness.system.locks import holding_gpu
from tests.support.command import is_alive, wait_until
from tests.support.library import ENTRY_KERNEL
from tests.support.repositories import gemm_then
from tests.support.scenarios import Kernel, change_kernels

NOTING_ENTRY = """\
from mylib import matmul
with open({diary!r}, "a") as diary:
    diary.write("load ")
"""
SLOW = "for (int i = 0; i < 5; ++i) multiply(m, n, k, a, b, d);"
ONE = "--case", "*-m64-*"
UNTIL_THE_TESTS_END = ["time planned", "test planned", "test batch", "import", "open-device"]


@pytest.fixture
def events(monkeypatch):
    """Lists when each process starts, when it first gets each cue, and when it gets its batch."""
    monkeypatch.setattr(early_process, "_CORES_TO_SPARE", 1)
    monkeypatch.setattr(early_process, "_BYTES_TO_SPARE", 0)
    seen, hand_over = [], batch_process.BatchProcess._hand_over

    def noted(self, batch, name):
        seen.append(f"{'time' if batch.is_alone else 'test'} {name.removesuffix('.json')}")
        return hand_over(self, batch, name)

    def cued(self, name):
        if name not in seen:
            seen.append(name)
        cue(self, name)

    cue = early_process.EarlyProcess._cue
    monkeypatch.setattr(batch_process.BatchProcess, "_hand_over", noted)
    monkeypatch.setattr(early_process.EarlyProcess, "_cue", cued)
    return seen


def children(parent, module):
    tasks = Path(f"/proc/{parent}/task").glob("*/children")
    pids = [int(pid) for file in tasks for pid in file.read_text().split()]
    return [pid for pid in pids if module in Path(f"/proc/{pid}/cmdline").read_text()]


def descendants(parent, module):
    found = children(parent, module)
    return [*found, *(pid for child in found for pid in descendants(child, module))]


def is_idle(*pids):
    stats = (Path(f"/proc/{pid}/stat").read_text() for pid in pids)
    return all(stat.rpartition(") ")[2].startswith("S") for stat in stats)


def test_timer_loads_an_entry_point_only_when_its_turn_comes(
    library, events, monkeypatch, tmp_path
):
    def after_a_while(run):
        [timer] = children(os.getpid(), "harness.bench")
        wait_until(lambda: len(children(timer, "harness.runtime.worker")) == 2)
        # Each side has a fork server, a watcher and a worker.
        wait_until(lambda: len(descendants(timer, "harness.runtime.worker")) == 6)
        wait_until(lambda: is_idle(timer, *descendants(timer, "harness.runtime.worker")))
        assert diary.read_text() == 2 * "load "  # By the tests' two workers.
        time_cases(run)

    diary, time_cases = tmp_path / "diary", bench.run_step
    monkeypatch.setattr(bench, "run_step", after_a_while)
    entry = NOTING_ENTRY.format(diary=str(diary))
    library.adopt(
        {"kernels/mm/kernel.yaml": ENTRY_KERNEL, "kernels/mm/entry.py": entry}, suite=None
    )
    library.bump(gemm_then(SLOW))
    assert library.check(*ONE).codes == {"slower"}
    assert events == [*UNTIL_THE_TESTS_END, "time batch"]


@pytest.mark.parametrize("is_taken", [False, True])
def test_timer_opens_the_gpu_only_under_its_lock(project, events, monkeypatch, tmp_path, is_taken):
    def with_another_job(run):
        other_job.close()
        assert ("open-device" in events) != is_taken
        refused = contextlib.nullcontext() if is_taken else pytest.raises(UnavailableError)
        with refused, holding_gpu("one", alone=True, patience=0):
            pass
        time_cases(run)

    time_cases = bench.run_step
    monkeypatch.setattr(bench, "run_step", with_another_job)
    monkeypatch.setenv("KERNEL_HARNESS_LOCKS", str(tmp_path))
    # As if only the timing were on a GPU.
    monkeypatch.setattr(Batch, "gpu_uuids", property(lambda b: ["one"] if b.is_alone else []))
    project.bump(gemm_then(SLOW))
    with contextlib.ExitStack() as other_job:
        if is_taken:
            other_job.enter_context(holding_gpu("one", alone=True))
        assert project.check(*ONE).codes == {"slower"}


def test_early_timer_leaves_out_the_kernels_that_failed(project, events):
    change_kernels(project, slow=Kernel("", SLOW), wrong=Kernel("", "d[0] += 1;"))
    timings = {r["check"]["kernel"]: r["code"] for r in project.check(*ONE).results("bench")}
    assert timings == {"slow": "slower", "wrong": "not-correct"}
    assert events.count("time planned") == 1


def test_early_timer_is_stopped_if_nothing_is_left_to_time(project, events):
    project.bump(gemm_then("d[0] += 1;"))
    assert project.check(*ONE).codes == {"wrong"}
    assert events == UNTIL_THE_TESTS_END
    assert not children(os.getpid(), "harness.bench")


@pytest.mark.parametrize("victim", ["timer", "worker"])
def test_process_that_dies_while_it_waits_is_replaced(project, events, monkeypatch, victim):
    def kill_one(run):
        [timer] = children(os.getpid(), "harness.bench")
        wait_until(lambda: len(children(timer, "harness.runtime.worker")) == 2)
        pid = timer if victim == "timer" else children(timer, "harness.runtime.worker")[0]
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not is_alive(pid))
        time_cases(run)

    time_cases = bench.run_step
    monkeypatch.setattr(bench, "run_step", kill_one)
    project.bump(gemm_then(SLOW))
    assert project.check(*ONE).codes == {"slower"}
    assert events.count("time planned") == (2 if victim == "timer" else 1)
