"""How many seeded faults the harness catches, and how many a plain assert_close does.

The faults in the real upstreams need an H100 or H200. With --folder they can be built on another
machine first.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measure import ROOT

sys.path.insert(0, str(ROOT))

from harness.config.targets import TARGETS
from harness.system.capacity import cores
from tests.faults import in_upstreams, on_cpu
from tests.faults.fault import Fault
from tests.support.command import harness


def passes_assert_close(folder: Path, kernel: str, side: str) -> bool:
    command = sys.executable, "-m", "tests.faults.assert_close", folder, kernel, side
    try:
        return not subprocess.run(command, cwd=ROOT, capture_output=True, timeout=60).returncode
    except subprocess.TimeoutExpired:
        return False


def examine(fault: Fault, folder: Path, kernel: str) -> tuple[bool, bool]:
    finding = fault.first_finding(folder, kernel)
    by_plain = not passes_assert_close(folder, kernel, "head")
    if by_plain and not passes_assert_close(folder, kernel, "base"):
        sys.exit(f"assert_close rejects the sound kernel of {fault.name}")
    marks = (
        "right " if fault.is_diagnosed(finding) else "MISSED",
        "caught" if by_plain else "missed",
    )
    print(f"{fault.name:29} harness: {marks[0]}  assert_close: {marks[1]}  {finding}", flush=True)
    return fault.is_diagnosed(finding), by_plain


def summarise(what: str, outcomes: list[tuple[bool, bool]]) -> bool:
    right, plain = map(sum, zip(*outcomes, strict=True))
    print(f"{len(outcomes)} faults {what}: {right} diagnosed, {plain} caught by assert_close\n")
    return right == len(outcomes)


def on_the_cpu(scratch: Path) -> bool:
    project = on_cpu.seeded_project(scratch / "project", on_cpu.FAULTS)
    harness("-C", project.root, "build", "--out", scratch / "built")
    return summarise("on the CPU", [examine(f, scratch / "built", f.name) for f in on_cpu.FAULTS])


def in_the_upstreams(scratch: Path, folder: Path) -> bool:
    in_upstreams.build_all(scratch, folder)
    if not TARGETS["sm90"].runs_here():
        print(f"The faults in the upstreams are built in {folder}. They need an H100 or H200.")
        return True

    def examine_built(fault: Fault) -> tuple[bool, bool]:
        return examine(fault, folder / fault.name, fault.subject.split()[0])

    with ThreadPoolExecutor(max(1, cores() // 3)) as pool:
        return summarise("in the upstreams", list(pool.map(examine_built, in_upstreams.FAULTS)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["cpu", "upstreams"])
    parser.add_argument("--folder", type=Path, help="Keeps the upstream faults' builds.")
    given = parser.parse_args()
    for role in ("AUTHOR", "COMMITTER"):
        os.environ |= {f"GIT_{role}_NAME": "benchmark", f"GIT_{role}_EMAIL": "b@example.invalid"}
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        sound = given.only == "upstreams" or on_the_cpu(scratch / "cpu")
        if given.only != "cpu":
            sound &= in_the_upstreams(scratch / "gpu", given.folder or scratch / "built")
    sys.exit(not sound)
