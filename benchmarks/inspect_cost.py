"""What inspecting a library costs, beside compiling it in the same run. Needs no GPU."""

import json
import os
import tempfile
from pathlib import Path

from measure import HARNESS, compile_bytecode, report, run
from timing_folders import copy_project

INSTANCES = [
    ("cutlass_gemm", "multistage_fp16", "sm80"),
    ("cutlass_gemm", "tma_bf16", "sm90"),
    ("flash_fwd", "hdim128_bf16", "sm90"),
    ("ck_fmha_fwd", "hdim128_bf16", "gfx942"),
    ("ck_gemm", "fp16", "gfx90a"),
]


def seconds(out: Path, stage: str) -> float:
    [path] = out.glob(f"results/{stage}.*.json")
    return sum(result.get("seconds", 0) for result in json.loads(path.read_text())["results"])


if __name__ == "__main__":
    compile_bytecode()
    with tempfile.TemporaryDirectory() as scratch:
        project, out = copy_project(Path(scratch)), Path(scratch, "out")
        os.environ["KERNEL_HARNESS_CACHE"] = f"{scratch}/cache"
        for kernel, instance, target in INSTANCES:
            scope = f"--kernel={kernel}", f"--instance={instance}", f"--target={target}"
            run(HARNESS, "-C", project, "fetch", *scope)
            run(HARNESS, "-C", project, "check", "--no-run", "--out", out, *scope)
            report(f"{kernel} {target}", seconds(out, "inspect"), "compile", seconds(out, "build"))
