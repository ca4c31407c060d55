"""How often a real 2.2% slowdown, and injected ones, are called `slower`. Needs an H100 or H200."""

from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

from timing_folders import STRETCHES, bench, label, parser, real, stretched

REAL = ["b4-h16-q4096-k4096-d128", "b4-h16-q1000-k1000-d128"]
INJECTED = ["m32-n4096-k14336", "m4096-n4096-k4096", "m2048-n28672-k4096"]


def detect(
    folder: Path, flags: list[str], runs: int, name: Callable[[dict[str, Any]], str]
) -> None:
    if not runs:
        return
    ran = [bench(folder, *flags) for _ in range(runs)]
    groups = defaultdict(list)
    for result in (result for run in ran for result in run.results):
        groups[name(result)].append(result)
    print(f"exit codes: {dict(Counter(run.code for run in ran))}")
    for group, results in groups.items():
        changes = [result["figures"]["change"] for result in results if "figures" in result]
        print(
            f"  {group:44} read {median(changes):+.2%} ({min(changes):+.2%} to {max(changes):+.2%})"
            f" in {median(result.get('seconds', 0) for result in results):.2f} s:"
            f" {dict(Counter(result['code'] for result in results))}"
        )


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--real-runs", type=int, default=20)
    arguments.add_argument("--injected-runs", type=int, default=10)
    arguments.add_argument("--injected", nargs="+", choices=STRETCHES, default=STRETCHES)
    given = arguments.parse_args()
    detect(real(given.folder), [f"--case={case}" for case in REAL], given.real_runs, label)
    detect(
        stretched(given.folder),
        [*(f"--case={c}" for c in INJECTED), *(f"--instance={i}" for i in given.injected)],
        given.injected_runs,
        lambda result: "injected {:.1%}, 1 in {}".format(*STRETCHES[result["check"]["instance"]]),
    )
