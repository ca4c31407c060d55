"""The harness's times beside a bare C++ loop's, and the shipped kernels beside torch's.

Needs an H100 or H200, and nvcc. Each figure is taken after a rest, since a GPU that has been at its
power cap runs a large GEMM a tenth slower.
"""

import functools
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import torch
from direct import Direct
from measure import ROOT, run
from timing_folders import bench, identical, label, parser
from torch.nn.attention import SDPBackend, sdpa_kernel

FLAGS = ["--force", "--kernel=cutlass_gemm", "--kernel=flash_fwd", "--case=*-d128-*", "--case=*-m*"]
REST_SECONDS = 0.1


def bare_seconds(program: Path, direct: Direct, launches: int, turn: int) -> float:
    time.sleep(REST_SECONDS)
    case = direct.case
    if case.name == "gemm":
        sizes = *case.m, case.n, case.k
    else:
        sizes = case.batch, case.heads, case.gqa, *case.queries, *case.keys, case.head_dim
    return float(run(program, direct.path("head"), *map(str, (launches, turn, case.name, *sizes))))


def torchs_launches(direct: Direct) -> dict[str, Callable[[], object]]:
    inputs = direct.inputs
    if direct.case.name == "gemm":
        return {"cuBLAS": functools.partial(torch.mm, inputs["a"], inputs["b"].T.contiguous().T)}

    def attend(backend: SDPBackend) -> None:
        q, k, v = (inputs[name].transpose(1, 2) for name in "qkv")
        with sdpa_kernel(backend):
            torch.nn.functional.scaled_dot_product_attention(q, k, v, enable_gqa=True)

    backends = {"flash": SDPBackend.FLASH_ATTENTION, "cuDNN": SDPBackend.CUDNN_ATTENTION}
    return {name: functools.partial(attend, backend) for name, backend in backends.items()}


def in_turns(launches: dict[str, Callable[[], object]], rounds: int = 12) -> dict[str, float]:
    flush = torch.empty(64 << 20, dtype=torch.int32, device="cuda")
    events = {name: [] for name in launches}
    for launch in launches.values():
        launch()
    time.sleep(REST_SECONDS)
    for _ in range(rounds):
        for name, launch in launches.items():
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            for _ in range(4):  # To hide torch's own time on the host.
                flush.zero_()
            start.record()
            launch()
            end.record()
            events[name].append((start, end))
    torch.cuda.synchronize()
    return {name: median(a.elapsed_time(b) for a, b in each) for name, each in events.items()}


if __name__ == "__main__":
    built = identical(parser(__doc__).parse_args().folder)
    results = [result for result in bench(built, *FLAGS).results if "figures" in result]
    with tempfile.TemporaryDirectory() as scratch:
        program, source = Path(scratch, "bare_loop"), ROOT / "benchmarks" / "bare_loop.cu"
        run("nvcc", "-O2", "-arch=sm_90", "-I", ROOT / "harness" / "include", source, "-o", program)
        for result in results:
            figures, direct = result["figures"], Direct(built, result)
            ours, setups = figures["head_seconds"], figures["setups"]
            turns = len(setups[0]["launch"]["head"])
            kept = len(setups[0]["head"]) // turns
            turn = kept + 1  # All of these are short enough for the first to be left out.
            launches = 2 * turn * turns * len(setups)
            paced, unpaced = (bare_seconds(program, direct, launches, n) for n in (turn, launches))
            times = in_turns({"ours": direct.launch("head")} | torchs_launches(direct))
            others = (f"{times['ours'] / t:.2f} x {name}" for name, t in [*times.items()][1:])
            print(
                f"{label(result):48}{ours * 1e6:8.1f} us {ours / paced - 1:+6.1%} of bare,"
                f"{ours / unpaced - 1:+6.1%} if it never rests;"
                f"{figures['tflops']:7.1f} TFLOP/s {figures['peak_share']:4.0%} of"
                f" {figures['bound']:8}{', '.join(others)}"
            )
