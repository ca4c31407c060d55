"""The timings' part of the summary."""

from collections.abc import Sequence

from harness.results.checks import Result
from harness.system.text import duration, table


def timed(results: Sequence[Result]) -> list[Result]:
    return [result for result in results if "change" in result.figures]


def tabulate(results: Sequence[Result], most: int | None) -> tuple[str, list[str]]:
    """A title and its lines. Unless all are wanted, failures are left to their own section."""
    every = timed(results)
    shown, title = every, "Median times"
    if most is not None:
        others = (result for result in every if result.status != "failed")
        largest = sorted(others, key=lambda result: -abs(result.figures["change"]))[:most]
        shown = [result for result in every if result in largest]
        title += f", {len(shown)} of {len(every)}" * (len(shown) < len(every))
    rows = [row(result) for result in shown]
    has_peak = any("peak_share" in result.figures for result in shown)
    heading = (
        "",
        "base",
        "head",
        "change",
        "interval",
        "limit",
        "finding",
        "TFLOP/s",
        *["of peak"] * has_peak,
    )
    lines, last = table([heading, *rows]), None
    body = [f"  {lines[0]}"] if rows else []
    for result, line in zip(shown, lines[1:], strict=True):
        if last != (last := place(result)):
            body.append(last)
        body.append(f"  {line}")
    return title, body


def conditions(results: Sequence[Result]) -> str | None:
    """Of the GPU, over all setups."""
    setups = [setup for result in results for setup in result.figures.get("setups", ())]
    if not (states := [setup["gpu"] for setup in setups if "gpu" in setup]):
        return None

    def span(key: str, unit: str) -> str:
        values = [state[key] for state in states if state[key] is not None]
        ends = dict.fromkeys((min(values), max(values))) if values else ()
        return " to ".join(map(str, ends)) + f" {unit}" * bool(ends)

    throttles = sorted({reason for state in states for reason in state.get("throttled", ())})
    others = max(state["other_processes"] or 0 for state in states)
    words = (
        span("sm_mhz", "MHz"),
        span("celsius", "C"),
        f"throttled ({', '.join(throttles)})" * bool(throttles),
        f"beside {others} other process{'es' * (others > 1)}" * bool(others),
    )
    return ", ".join(filter(None, words))


def place(result: Result) -> str:
    return result.check.where + ", with the anchor as base" * bool(result.check.side)


def row(result: Result) -> tuple[str, ...]:
    figures = result.figures
    share, rate = figures.get("peak_share"), figures.get("tflops")
    return (
        str(result.check.case),
        duration(figures["base_seconds"]),
        duration(figures["head_seconds"]),
        f"{figures['change']:+.1%}",
        f"{figures['low']:+.1%} to {figures['high']:+.1%}",
        f"{figures['limit']:.1%}",
        result.code,
        "-" if not rate else f"{rate:.0f}" if rate >= 100 else f"{rate:.3g}",
        *([f"{share:.0%} of {figures['bound']}"] if share else []),
    )
