"""How long a check holds the GPU, beside an earlier commit of this repository.

Needs an H100 or H200. On another machine it only fills the folder, which can then be copied there.
"""

import compileall
import json
import os
import shutil
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from measure import ROOT, commit_all, report, run
from timing_folders import parser

from harness.platforms import TARGETS

EARLIER = "4f77108"  # The last commit with no dry run, and so with no identical cases.
# The sm90 instances of the first release.
KERNELS = "cutlass_gemm", "flash_fwd", "flash_bwd"
INSTANCES = (
    *("multistage_bf16", "multistage_fp16", "split_k_fp16", "tf32", "tma_fp16", "tma_bf16"),
    *("bias_relu_bf16", "fp8", "fp8_mixed", "sparse_fp16", "grouped_bf16"),
    *("hdim128_bf16", "hdim128_fp16_causal", "hdim64_fp16_causal", "hdim64_bf16_window"),
)
TRITON_CASES = """
CASES = [{"dtype": ["fp16", "bf16", "fp32"], "rows": [1, 37, 512], "columns": [8, 1000, 4099]}]
TIMED = [{"dtype": "fp16", "rows": 16384, "columns": [4096, 8192]}]
"""


def harness(tree: Path, *arguments: str | Path) -> str:
    return run(sys.executable, "-m", "harness", *arguments, cwd=tree)


def timed(tree: Path, *arguments: str | Path) -> float:
    """The command has to pass."""
    start = time.perf_counter()
    verdict = json.loads(harness(tree, *arguments, "--json"))
    seconds = time.perf_counter() - start
    reports = Path(verdict["out"]).glob("results/*.json")
    results = [result for path in reports for result in json.loads(path.read_text())["results"]]
    codes = Counter(f"{result['check']['stage']} {result['code']}" for result in results)
    print(f"  {tree.name}: {seconds:.1f} s, {dict(sorted(codes.items()))}", flush=True)
    return seconds


def export_earlier(tree: Path) -> Path:
    if not tree.exists():
        tree.mkdir(parents=True)
        run("git", "archive", f"--output={tree}.tar", EARLIER, "harness", cwd=ROOT)
        run("tar", "--extract", f"--file={tree}.tar", cwd=tree)
        Path(f"{tree}.tar").unlink()
    compileall.compile_dir(tree, quiet=1)
    return tree


def build_bump(tree: Path, out: Path) -> Path:
    if not (out / "manifest.json").exists():
        scope = *(f"--kernel={name}" for name in KERNELS), *(f"--instance={i}" for i in INSTANCES)
        sides = "--base=HEAD", "--base-pin=cutlass=3.8.0.0", "--target=sm90", "--tier=nightly"
        harness(tree, "-C", ROOT, "build", *scope, *sides, "--out", out)
        harness(tree, "inspect", out)
    return out


def cutlass_bump(tree: Path, built: Path) -> float:
    instances = [f"--instance={name}" for name in INSTANCES]
    return sum(timed(tree, stage, built, *instances) for stage in ("test", "bench"))


def triton_check(tree: Path) -> float:
    """A whole `check` of an edit to the kernel, with every cache empty."""
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(shutil.copytree(ROOT / "examples/triton-kernel", Path(scratch, "project")))
        with (project / "kernels/rms_norm/rms_norm.py").open("a") as op:
            op.write(TRITON_CASES)
        commit_all(project)
        kernel = project / "norms/__init__.py"
        kernel.write_text(kernel.read_text().replace("values * scale", "scale * values"))
        os.environ["KERNEL_HARNESS_CACHE"] = f"{scratch}/cache"
        return timed(tree, "-C", project, "check", "--target=sm90", "--tier=smoke")


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--only", choices=["cutlass", "triton"])
    given = arguments.parse_args()
    folder = given.folder.absolute()
    trees = {"now": ROOT, "before": export_earlier(folder / "earlier")}
    has_gpu = TARGETS["sm90"].runs_here()
    if given.only != "triton":
        builds = [(tree, build_bump(tree, folder / f"bump-{name}")) for name, tree in trees.items()]
        if has_gpu:
            now, before = (cutlass_bump(*each) for each in builds)
            report("CUTLASS 3.8 to 4.2", now, "the earlier commit", before)
    if given.only != "cutlass" and has_gpu:
        triton_check(ROOT)  # Not counted: the first check also reads the tools from the disk.
        before = triton_check(trees["before"])
        now = statistics.median(triton_check(ROOT) for _ in range(3))
        report("the Triton check", now, "the earlier commit", before)
