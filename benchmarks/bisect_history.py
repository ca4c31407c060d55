"""`bisect` beside `git bisect run`, on CUTLASS 4.2 with 200 made-up commits on top.

Both start from a failed `check`, with its builds in the cache. At each commit that git asks for,
its script runs `check` on the failing case alone, and skips a commit that does not build. It does
so once compiling every time, as a plain script would, and once with our cache of builds.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import HARNESS, ROOT, compile_bytecode, report

sys.path.insert(0, str(ROOT))

from harness.system.cache import Cache
from tests.support.examples import Cutlass, patched
from tests.support.history import grow
from tests.support.repositories import GitFolder

HOST, MEMORY = (
    "tools/util/include/cutlass/util/reference/host/gemm.h",
    "include/cutlass/arch/memory.h",
)
LOOP = "for (int k_block = 0; k_block < K; ++k_block) {"
STORE = """struct global_store<AccessType, 16> {
  CUTLASS_DEVICE
  global_store(AccessType const &D, void *ptr, bool pred_guard) {"""
BYTEWISE = """
#pragma unroll
  for (int i = 0; i < 16; ++i) if (pred_guard) ((volatile char *)ptr)[i] = ((char const *)&D)[i];
  return;"""
ON_CPU = "--kernel=cpu_gemm", "--instance=fp32", "--case=fp32-m64-n96-k128"
ON_SM80 = "--kernel=cutlass_gemm", "--instance=multistage_fp16", "--target=sm80", "--no-run"
# The file, its edit, the guilty one of the compiled changes, and the scope.
FAULTS = {
    "wrong": (HOST, LOOP, LOOP.replace("< K", "< K - 1"), 13, ON_CPU),
    "slower": (HOST, LOOP, f"{LOOP} for (volatile int i = 0; i < 2000; ++i);", 6, ON_CPU),
    "build-error": (MEMORY, STORE, f"{STORE} undeclared();", 18, ON_SM80),
    "lost-vectorisation": (MEMORY, STORE, STORE + BYTEWISE, 7, ON_SM80),
}


def harness(project: Path, *arguments: str | Path) -> tuple[dict, int]:
    """With the number of compiles."""
    command = HARNESS, "-C", project, *arguments, "--json"
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    lines = finished.stderr.splitlines()
    return json.loads(finished.stdout), sum(n[:7] == "compile" and n[-3:] == "..." for n in lines)


def judge_one(project: Path, fault: str, keeps: str, log: Path) -> int:
    """The script that git runs."""
    commit = subprocess.check_output(["git", "rev-parse", "BISECT_HEAD"], text=True).strip()
    builds = Cache.from_environment().path("builds")
    if keeps == "no":  # All but base's, which is the oldest.
        for entry in sorted(
            builds.glob("*/*"), key=lambda path: (path / "library.so").stat().st_mtime
        )[1:]:
            shutil.rmtree(entry)
    verdict, compiles = harness(project, "check", "--pin", f"cutlass={commit}", *FAULTS[fault][-1])
    with log.open("a") as file:
        file.write("x" * compiles)
    reasons = verdict["reasons"]
    if any(each["code"] == fault and "half done" not in each["message"] for each in reasons):
        return 1
    return 125 if reasons else 0


def compare(fault: str, folder: Path, usual: Cache) -> None:
    path, old, new, which, scope = FAULTS[fault]
    upstream = Cutlass(folder / "cutlass", ["4.2.0"])
    upstream.git("config", "uploadpack.allowFilter", "true")
    good = upstream.commits["4.2.0"]
    guilty = grow(upstream, path, patched(upstream, path, old, new)[path], which)[which]
    bad = upstream.git("rev-parse", "HEAD")
    project = GitFolder(folder / "project")
    for name in ("cpu_gemm", "cutlass_gemm"):
        shutil.copytree(ROOT / "kernels" / name, project.root / "kernels" / name)
    project.commit(
        {"harness.yaml": "", "pins/cutlass.yaml": f'git: {upstream.root}\ncommit: "{good}"'}
    )

    def afresh(name: str) -> None:
        os.environ["KERNEL_HARNESS_CACHE"] = str(folder / name)
        if name != "start":
            shutil.copytree(folder / "start", folder / name, symlinks=True)

    afresh("start")
    (start := Cache.from_environment()).path("toolchains").parent.mkdir(parents=True)
    usual.path("toolchains").mkdir(exist_ok=True)
    start.path("toolchains").symlink_to(usual.path("toolchains"))
    harness(project.root, "build", *scope[:2], *(flag for flag in scope if "--target" in flag))
    harness(project.root, "check", "--pin", f"cutlass={bad}", *scope, "--out", folder / "out")

    afresh("ours")
    began = time.perf_counter()
    found, compiles = harness(project.root, "bisect", "--from", folder / "out")
    ours = time.perf_counter() - began
    assert [step["revision"] for step in found["suspects"]] == [guilty], found
    print(f"{fault}: bisect names the guilty commit with {compiles} builds in {ours:.1f} s")

    for keeps, name in (("no", "compiling each time"), ("yes", "with our cache")):
        afresh(keeps)
        (log := folder / f"{keeps}.log").touch()
        upstream.git("bisect", "start", "--no-checkout", bad, good)
        began = time.perf_counter()
        script = sys.executable, __file__, "--judge", project.root, fault, keeps, log
        said = upstream.git("bisect", "run", *script)
        seconds = time.perf_counter() - began
        assert f"{guilty} is the first bad commit" in said, said
        upstream.git("bisect", "reset")
        report(f"  git, {name}, {log.stat().st_size} builds", seconds, "bisect", ours)
    os.environ["KERNEL_HARNESS_CACHE"] = str(usual.root)


def main() -> None:
    if sys.argv[1:2] == ["--judge"]:
        project, fault, keeps, log = sys.argv[2:]
        sys.exit(judge_one(Path(project), fault, keeps, Path(log)))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fault", action="append", choices=FAULTS)
    compile_bytecode()
    for role in ("AUTHOR", "COMMITTER"):
        os.environ[f"GIT_{role}_NAME"], os.environ[f"GIT_{role}_EMAIL"] = "b", "b@example.invalid"
    usual = Cache.from_environment()
    for fault in parser.parse_args().fault or FAULTS:
        with tempfile.TemporaryDirectory() as folder:
            compare(fault, Path(folder), usual)


if __name__ == "__main__":
    main()
