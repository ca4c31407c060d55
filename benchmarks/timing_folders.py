"""Builds what the timing benchmarks run, without a GPU. Each builds what it finds missing."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from measure import HARNESS, ROOT, commit_all, compile_bytecode, run

# By the names of their instances: the slowdown, and one launch in how many has it.
STRETCHES = {"0_5": (0.005, 1), "1_5": (0.015, 1), "3": (0.03, 1), "10": (0.1, 1), "eighth": (2, 8)}
_STRETCHED = """\
op: gemm
targets: [sm90]
sources: [stretched.cu]
include: ["cutlass:include", ../cutlass_gemm, ../cutlass_common]
flags: [-DNDEBUG, --expt-relaxed-constexpr]
takes: {dtype: bf16}
defines: {ELEMENT: cutlass::bfloat16_t}
instances:
"""


class Ran(NamedTuple):
    code: int
    results: list[dict[str, Any]]


def bench(folder: Path, *flags: str) -> Ran:
    """Each run is also added to the folder's runs.jsonl."""
    start = time.monotonic()
    finished = subprocess.run([HARNESS, "bench", folder, *flags], capture_output=True, text=True)
    if finished.returncode not in (0, 1, 3):
        sys.exit(finished.stderr)
    reports = sorted(folder.glob("results/bench.*.json"))
    results = [result for path in reports for result in json.loads(path.read_text())["results"]]
    for path in reports:
        path.unlink()
    ran = Ran(finished.returncode, results)
    with (folder / "runs.jsonl").open("a") as file:
        print(json.dumps(ran), file=file)
    codes = dict(Counter(result["code"] for result in results))
    print(f"exit {ran.code} after {time.monotonic() - start:.0f} s: {codes}", file=sys.stderr)
    return ran


def label(result: dict[str, Any]) -> str:
    return f"{result['check']['kernel']} {result['check']['case']}"


def identical(root: Path) -> Path:
    instances = "--instance=tma_bf16", "--instance=hdim128_bf16"
    return shipped(root / "identical", "--base-pin=cutlass=4.2.0.0", *instances)


def real(root: Path) -> Path:
    pins = "--base-pin=cutlass=3.8.0.0", "--pin=cutlass=3.7.0.0"
    return shipped(root / "real", *pins, "--kernel=flash_fwd", "--instance=hdim128_bf16")


def stretched(root: Path) -> Path:
    def describe(factor: int) -> None:
        rows = (
            f'  "{name}": {{defines: {{STRETCH: {share * factor}, PERIOD: {period}}}}}\n'
            for name, (share, period) in STRETCHES.items()
        )
        (kernel / "kernel.yaml").write_text(_STRETCHED + "".join(rows))

    if not (root / "stretched" / "manifest.json").exists():
        with tempfile.TemporaryDirectory() as scratch:
            kernel = copy_project(Path(scratch)) / "kernels" / "stretched"
            kernel.mkdir()
            shutil.copy(ROOT / "benchmarks" / "stretched.cu", kernel)
            describe(0)
            commit_all(Path(scratch))
            describe(1)
            _build(Path(scratch), root / "stretched", "--kernel=stretched")
    return root / "stretched"


def parser(description: str | None) -> argparse.ArgumentParser:
    compile_bytecode()
    made = argparse.ArgumentParser(description=description)
    made.add_argument("folder", type=Path, help="Where the builds are, or are to go.")
    return made


def shipped(out: Path, *flags: str) -> Path:
    if not (out / "manifest.json").exists():
        with tempfile.TemporaryDirectory() as scratch:
            _build(copy_project(Path(scratch)), out, *flags)
    return out


def copy_project(to: Path) -> Path:
    for name in ("pins", "kernels"):
        shutil.copytree(ROOT / name, to / name)
    (to / "harness.yaml").touch()
    return to


def _build(project: Path, out: Path, *flags: str) -> None:
    run(HARNESS, "-C", project, "build", "--target=sm90", "--out", out, *flags)


if __name__ == "__main__":
    given = parser(__doc__).parse_args()
    for build in (identical, real, stretched):
        print(build(given.folder))
