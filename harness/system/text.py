"""Formats text, and makes text from compilers, kernels and servers safe to show."""

import re
from collections.abc import Iterable, Sequence
from itertools import zip_longest

from harness.system.secrets import mask

_ESCAPE_SEQUENCE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_WORKFLOW_COMMAND = re.compile(r"(?m)^([^\S\n]*)::")


def printable(text: str) -> str:
    """Removes colours, masks secrets, and escapes what a terminal would obey or XML forbids."""
    text = mask(_ESCAPE_SEQUENCE.sub("", text).replace("\r\n", "\n"))
    if text.replace("\n", "").isprintable():
        return text
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def inert(text: str) -> str:
    """Escapes a leading :: and any ##[, which GitHub Actions would obey as a command in a log."""
    return _WORKFLOW_COMMAND.sub(r"\1\\::", text).replace("##[", "##\\[")


def one_line(text: str, limit: int = 400) -> str:
    line = " ".join(printable(text).split())
    return line if len(line) <= limit else f"{line[: limit - 4]} ..."


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.2f} {unit}"
    return f"{seconds * 1e6:.{1 if seconds >= 1e-6 else 3}f} us"


def size(number: float) -> str:
    for power, unit in ((3, "GiB"), (2, "MiB"), (1, "KiB")):
        if number >= 1024**power:
            return f"{number / 1024**power:.1f} {unit}"
    return f"{number:,.0f} bytes"


def some_of(names: Iterable[str], most: int = 3) -> str:
    distinct = list(dict.fromkeys(names))
    rest = len(distinct) - most
    return ", ".join(distinct[:most]) + (f" and {rest} more" if rest > 0 else "")


def table(rows: Iterable[Sequence[str]]) -> list[str]:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip_longest(*cells, fillvalue="")]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
