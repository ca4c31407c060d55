"""The timing section of a report."""

from collections.abc import Sequence

from harness.results.checks import Result
from harness.system.text import duration, table


def timed(results: Sequence[Result]) -> list[Result]:
    return [result for result in results if result.figures.finding]


def tabulate(results: Sequence[Result], most: int | None) -> tuple[str, list[str]]:
    """Returns a title and lines: the `most` largest changes that did not fail, or all with None."""
    every = timed(results)
    shown, title = every, "Times" if any(r.figures.of_means for r in every) else "Median times"
    if most is not None:
        others = (result for result in every if result.status != "failed")
        largest = sorted(others, key=lambda result: -abs(result.figures.time.change))[:most]
        shown = [result for result in every if result in largest]
        if len(shown) < len(every):
            title += f", {len(shown)} of {len(every)}"
    rows = [row(result) for result in shown]
    heading = ["", "base", "head", "change", "interval", "limit", "finding", "TFLOP/s"]
    if any(result.figures.peak_share for result in shown):
        heading.append("of peak")
    lines, last = table([heading, *rows]), None
    body = [f"  {lines[0]}"] if rows else []
    for result, line in zip(shown, lines[1:], strict=True):
        if place(result) != last:
            last = place(result)
            body.append(last)
        body.append(f"  {line}")
    return title, body


def conditions(results: Sequence[Result]) -> str:
    """Describes the GPU's clock, temperature and other processes during the timings."""
    states = [setup.gpu for result in results for setup in result.figures.setups if setup.gpu]
    words = []
    for unit, readings in ("MHz", [s.sm_mhz for s in states]), ("C", [s.celsius for s in states]):
        if known := [reading for reading in readings if reading is not None]:
            ends = dict.fromkeys(map(str, (min(known), max(known))))
            words.append(f"{' to '.join(ends)} {unit}")
    if throttles := sorted({reason for state in states for reason in state.throttled}):
        words.append(f"throttled ({', '.join(throttles)})")
    if others := max((state.other_processes or 0 for state in states), default=0):
        words.append(f"beside {others} other {'process' if others == 1 else 'processes'}")
    return ", ".join(words)


def place(result: Result) -> str:
    return result.check.where + (", with the anchor as base" if result.check.side else "")


def row(result: Result) -> tuple[str, ...]:
    time, share, rate = result.figures.time, result.figures.peak_share, result.figures.tflops
    return (
        str(result.check.case),
        duration(time.base_seconds),
        duration(time.head_seconds),
        f"{time.change:+.1%}",
        f"{time.low:+.1%} to {time.high:+.1%}",
        f"{time.limit:.1%}",
        result.code,
        "-" if not rate else f"{rate:.0f}" if rate >= 100 else f"{rate:.3g}",
        *([f"{share:.0%} of {result.figures.bound}"] if share else []),
    )
