"""Whole runs with the same code on both sides: their false alarms, time and spread.

The baseline is triton.testing.do_bench, on base and then on head, for as long as the case took.
Needs an H100 or H200.
"""

from collections import Counter, defaultdict
from pathlib import Path
from statistics import fmean, median, stdev
from typing import Any

from timing_folders import Ran, bench, identical, label, parser

# The timed shapes of three instances, and a shorter one.
SHAPES = ["*-d128-*", "bf16-m*", "bf16-m128-n256-k256"]
FLAGS = ["--force", *(f"--case={shape}" for shape in SHAPES)]


def summarise(runs: list[Ran]) -> None:
    results = [result for run in runs for result in run.results]
    print(f"exit codes of {len(runs)} runs: {dict(Counter(run.code for run in runs))}")
    print(f"findings: {dict(Counter(result['code'] for result in results))}")
    print(f"second looks: {sum('first_look' in result.get('figures', ()) for result in results)}")


def do_bench_changes(
    folder: Path, result: dict[str, Any], seconds: float, repeats: int
) -> list[float]:
    from direct import Direct
    from triton.testing import do_bench

    direct, each = Direct(folder, result), 1000 * seconds / 2
    launches = direct.launch("base"), direct.launch("head")
    options = {"warmup": each / 5, "rep": each * 4 / 5, "return_mode": "median"}
    pairs = ([do_bench(launch, **options) for launch in launches] for _ in range(repeats))
    return [head / base - 1 for base, head in pairs]


def set_beside_do_bench(folder: Path, runs: list[Ran], repeats: int) -> None:
    cases, ratios, costs = defaultdict(list), [], []
    for result in (result for run in runs for result in run.results if "figures" in result):
        cases[label(result)].append(result)
    print(f"{'':48}{'time':>11}{'cost':>8}{'mean':>8}{'spread':>8}{'do_bench':>9}{'ratio':>6}")
    for name, results in cases.items():
        changes = [result["figures"]["change"] for result in results]
        costs.append(median(result["seconds"] for result in results))
        theirs = stdev(do_bench_changes(folder, results[0], costs[-1], repeats))
        ratios.append(theirs / stdev(changes))
        time = median(result["figures"]["head_seconds"] for result in results)
        print(
            f"{name:48}{time * 1e6:8.1f} us{costs[-1]:6.2f} s{fmean(changes):+8.2%}"
            f"{stdev(changes):8.3%}{theirs:9.3%}{ratios[-1]:6.1f}"
        )
    print(
        f"median of {len(cases)} cases: {median(costs):.2f} s, {median(ratios):.1f} x less spread"
    )


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--runs", type=int, default=25)
    arguments.add_argument("--repeats", type=int, default=10, help="Of do_bench.")
    arguments.add_argument("--case", action="append", help="Default: all the shapes.")
    given = arguments.parse_args()
    built = identical(given.folder)
    flags = ["--force", *(f"--case={case}" for case in given.case)] if given.case else FLAGS
    ran = [bench(built, *flags) for _ in range(given.runs)]
    summarise(ran)
    if given.repeats:
        set_beside_do_bench(built, ran, given.repeats)
