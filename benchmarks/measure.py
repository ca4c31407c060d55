"""What the benchmarks share."""

import compileall
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
HARNESS = str(Path(sys.executable).with_name("kernel-harness"))


def compile_bytecode() -> None:
    """pip does this for a normal install, but not for an editable one."""
    compileall.compile_dir(ROOT / "harness", quiet=1)


def run(*command: str | Path, cwd: Path | None = None, feed: str | None = None) -> str:
    finished = subprocess.run(command, cwd=cwd, input=feed, capture_output=True, text=True)
    if finished.returncode:
        sys.exit(f"{command} failed:\n{finished.stdout}{finished.stderr}")
    return finished.stdout


def commit_all(folder: Path) -> str:
    git = "git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"
    for step in (["init", "--initial-branch=main"], ["add", "--all"], ["commit", "--message=all"]):
        run(*git, *step, cwd=folder)
    return run("git", "rev-parse", "HEAD", cwd=folder).strip()


def medians(rounds: int, *actions: Callable[[], object]) -> list[float]:
    """Seconds for each action. They take turns, in an order that flips, so that drift cancels."""
    samples: list[list[float]] = [[] for _ in actions]
    for number in range(rounds):
        for index in range(len(actions))[:: -1 if number % 2 else 1]:
            start = time.perf_counter()
            actions[index]()
            samples[index].append(time.perf_counter() - start)
    return [statistics.median(seconds) for seconds in samples]


def report(name: str, seconds: float, baseline_name: str, baseline: float) -> None:
    ratio = seconds / baseline
    print(f"{name:24} {seconds:8.3f} s  {ratio:8.3f} x {baseline_name} ({baseline:.3f} s)")
