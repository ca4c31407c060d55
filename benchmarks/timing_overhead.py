"""The harness's times beside a bare C++ loop's.

Needs an H100 or H200, and nvcc. At its power cap a GPU runs a large GEMM up to a tenth slower, and
how near it gets depends on the pauses. So the loop is run twice: in turns with a worker, where both
meet the same clock, and by itself with no pause, against the time that `bench` reported.
"""

import contextlib
import random
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

from against_torch import in_turns, torchs_launches
from direct import Direct
from measure import ROOT, run
from timing_folders import bench, identical, label, parser

from harness.config.settings import Settings
from harness.results.manifest import Limits
from harness.results.units import Work
from harness.runtime.batch import Batch
from harness.runtime.coordinator import Coordinator
from harness.runtime.protocol import PrepareTiming, Time
from harness.runtime.worker_pool import WorkerPool

FLAGS = ["--force", "--kernel=cutlass_gemm", "--kernel=flash_fwd", "--case=*-d128-*", "--case=*-m*"]
REST_SECONDS, SHORTEST_SECONDS, ROUNDS = 0.1, 100e-6, 20

Stopwatch = Callable[[int], list[float]]  # The seconds of so many launches.


@contextlib.contextmanager
def bare_loop(program: Path, direct: Direct) -> Iterator[Stopwatch]:
    def launch(count: int) -> list[float]:
        print(count, file=loop.stdin, flush=True)
        return [float(word) for word in loop.stdout.readline().split()]

    case = direct.case
    if case.name == "gemm":
        sizes = *case.m, case.n, case.k
    else:
        sizes = case.batch, case.heads, case.gqa, *case.queries, *case.keys, case.head_dim
    command = program, direct.path("head"), case.name, *map(str, sizes)
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as loop:
        yield launch


@contextlib.contextmanager
def worker(coordinator: Coordinator, pool: WorkerPool, direct: Direct) -> Iterator[Stopwatch]:
    head = pool.contender(direct.unit, "head")
    with coordinator.trial(direct.unit, direct.case) as trial:
        call, flush = trial.scatter(trial.load(head), random.Random(0))
        head.worker.ask(PrepareTiming(call, flush, core=0), trial.timeout)
        yield lambda count: head.worker.ask(Time(count), trial.timeout).turn.seconds


def against_bare(ours: Stopwatch, bare: Stopwatch, figures: dict) -> str:
    setups = figures["setups"]
    turn = 1 + len(setups[0]["head"]) // len(setups[0]["launch"]["head"])  # The first is dropped.
    ratios = []
    for _ in range(ROUNDS):
        a, b, c, d = (median(watch(turn)[1:]) for watch in (ours, bare, bare, ours))
        ratios += a / b, d / c
    time.sleep(REST_SECONDS)
    alone = median(bare(2 * turn * sum(len(setup["launch"]["head"]) for setup in setups)))
    return f"{median(ratios) - 1:+.1%} in turns, {figures['head_seconds'] / alone - 1:+.1%} alone"


if __name__ == "__main__":
    built = identical(parser(__doc__).parse_args().folder)
    results = [result for result in bench(built, *FLAGS).results if "figures" in result]
    with tempfile.TemporaryDirectory() as scratch:
        program, source = Path(scratch, "bare_loop"), ROOT / "benchmarks" / "bare_loop.cu"
        run("nvcc", "-O2", "-arch=sm_90", "-I", ROOT / "harness" / "include", source, "-o", program)
        work = [Work(Direct(built, results[0]).unit, [])]
        batch = Batch(work, str(built), Limits.of(Settings()), ["0"], scratch=scratch)
        coordinator = Coordinator(batch, pool := WorkerPool(batch))
        for result in results:
            figures, direct = result["figures"], Direct(built, result)
            times = in_turns({"ours": direct.launch("head")} | torchs_launches(direct))
            words = [f"{times['ours'] / t:.2f} x {name}" for name, t in [*times.items()][1:]]
            if figures["head_seconds"] > SHORTEST_SECONDS:
                with bare_loop(program, direct) as bare, worker(coordinator, pool, direct) as ours:
                    words.append(f"against the bare loop {against_bare(ours, bare, figures)}")
            print(
                f"{label(result):48}{figures['head_seconds'] * 1e6:8.1f} us{figures['tflops']:7.1f}"
                f" TFLOP/s {figures['peak_share']:4.0%} of {figures['bound']:8}{', '.join(words)}"
            )
        pool.close()
