"""How long the pr tier of each CUDA kernel takes with both sides built. Needs an H100 or H200.

The baseline is the smoke tier, whose time is nearly all the start of torch and CUDA.
"""

import argparse
import json
import shutil
import statistics
import tempfile
import threading
import time
from pathlib import Path

import pynvml
from measure import HARNESS, ROOT, compile_bytecode, report, run

KERNELS = ["cutlass_gemm", "flash_fwd", "flash_bwd"]


def test(folder: Path, kernel: str, *flags: str) -> tuple[float, int, float]:
    """Its seconds, the cases that passed, and the GPU's load while cases ran."""
    gpu, loads, ended = pynvml.nvmlDeviceGetHandleByIndex(0), [], threading.Event()

    def watch() -> None:
        while not ended.wait(0.2):
            loads.append(pynvml.nvmlDeviceGetUtilizationRates(gpu).gpu)

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    verdict = json.loads(run(HARNESS, "test", folder, "--kernel", kernel, "--json", *flags))
    ended.set()
    return (
        time.perf_counter() - start,
        verdict["passed"],
        statistics.median([*filter(None, loads)] or [0]),
    )


def build(scratch: Path) -> Path:
    for name in ("pins", "kernels"):
        shutil.copytree(ROOT / name, scratch / name)
    (scratch / "harness.yaml").touch()
    flags = "--base-pin", "cutlass=3.8.0.0", "--target", "sm90", "--out", scratch / "built"
    run(HARNESS, "-C", scratch, "build", *flags)
    return scratch / "built"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="One that `build` wrote for sm90.")
    given = parser.parse_args()
    compile_bytecode()
    pynvml.nvmlInit()
    with tempfile.TemporaryDirectory() as scratch:
        folder = given.folder or build(Path(scratch))
        for kernel in KERNELS:
            seconds, passed, load = test(folder, kernel)
            report(kernel, seconds, "smoke", test(folder, kernel, "--tier=smoke")[0])
            print(f"  {passed:,} cases passed, with the GPU busy {load:.0f}% of the time")
