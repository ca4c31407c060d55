"""Inspection's part of the summary."""

from collections.abc import Iterator, Sequence
from typing import Any

from harness.results.checks import Result
from harness.system.text import some_of, table

_COLUMNS = {
    "registers": "registers",
    "spill_bytes": "spills",
    "stack_bytes": "stack",
    "shared_bytes": "shared",
    "occupancy": "occupancy",
    "code_bytes": "code",
}


def describe(results: Sequence[Result], most: int | None) -> Iterator[str]:
    """Unless all is wanted, only kernels that differ, and at most so many of each instance."""
    for result in (each for each in results if "kernels" in each.figures):
        kernels = result.figures["kernels"]
        is_alone = not any("base" in kernel for kernel in kernels)
        if most is not None and (is_alone or result.code == "same-code"):
            continue
        shown = [each for each in kernels if most is None or each["state"] != "identical"]
        shown = sorted(shown, key=lambda kernel: kernel["state"] == "identical")
        yield result.check.where
        rows = table([("", "", *_COLUMNS.values()), *map(_row, shown[:most])])
        yield from (f"  {line}" for line in rows if shown)
        if rest := len(kernels) - len(shown[:most]):
            yield f"  and {rest:,} more, of which {len(kernels) - len(shown):,} identical"
        for kernel in shown if most is None else ():
            yield from _instructions(kernel)
        if symbols := result.figures["new_symbols"]:
            yield f"  new undefined symbols: {some_of(symbols)}"


def _row(kernel: dict[str, Any]) -> tuple[str, ...]:
    sides = [kernel[side] for side in ("base", "head") if side in kernel]
    cells = (" -> ".join(dict.fromkeys(f"{side[key]:,}" for side in sides)) for key in _COLUMNS)
    return kernel["name"], kernel["state"], *cells


def _instructions(kernel: dict[str, Any]) -> Iterator[str]:
    def listed(side: dict[str, Any]) -> dict[str, str]:
        groups = {
            kind: {f"{bits}-bit": number for bits, number in widths.items()}
            for kind, widths in side["accesses"].items()
        }
        groups["tensor cores"] = side["tensor_instructions"]
        words = {k: ", ".join(f"{n:,} {what}" for what, n in v.items()) for k, v in groups.items()}
        return words | {"bulk copies": f"{side['bulk_copies'] or ''}"}

    sides = [listed(kernel[side]) for side in ("base", "head") if side in kernel]
    kinds = dict.fromkeys(kind for side in sides for kind, text in side.items() if text)
    rows = [(k, "  ->  ".join(dict.fromkeys(s.get(k) or "none" for s in sides))) for k in kinds]
    if rows:
        yield f"  {kernel['name']}"
        yield from (f"    {line}" for line in table(rows))
