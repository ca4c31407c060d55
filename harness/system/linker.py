"""Rewords the errors of linkers and loaders, so that the symbol comes first and can be read.

ld starts its line with the section that needs the symbol. For a kernel template, that is thousands
of characters of a mangled name.
"""

import functools
import re
import shutil

from harness.system import process
from harness.system.text import one_line

_LONGEST_NAME = 240
_QUOTED = r"[`'\N{LEFT SINGLE QUOTATION MARK}](.+?)['\N{RIGHT SINGLE QUOTATION MARK}](?!\w)"
_ERRORS = [
    ("undefined symbol", rf"[Uu]ndefined reference to (?:symbol )?{_QUOTED}"),
    ("undefined symbol", rf"against undefined (?:hidden )?symbol {_QUOTED}"),
    ("undefined symbol", rf"(?:hidden|required) symbol {_QUOTED} (?:isn't|not) def"),
    ("undefined symbol", rf"Unresolved extern function {_QUOTED}"),
    ("undefined symbol", r"undefined (?:hidden |protected )?symbol: (.+)"),
    ("duplicate symbol", rf"[Mm]ultiple definition of {_QUOTED}"),
    ("duplicate symbol", r"duplicate symbol: (.+)"),
]
_INNERMOST_ARGUMENTS = re.compile(r"<[^<>]*>")


def symbol_error(line: str) -> str | None:
    """Returns the reworded error, or None if the line is not about a symbol."""
    if not any(word in line for word in ("symbol", "reference", "definition", "Unresolved")):
        return None
    if re.search(r"warning ?:|^ *\d+ \|", line, re.IGNORECASE):  # A warning, or quoted source.
        return None
    for kind, pattern in _ERRORS:
        if match := re.search(pattern, line):
            return one_line(f"{kind} {_shortened(_demangled(match[1]))}")
    return None


@functools.cache
def _demangled(symbol: str) -> str:
    """Demangles a symbol that was too deeply nested for ld's recursion limit."""
    if not symbol.startswith("_Z") or not (program := shutil.which("c++filt")):
        return symbol
    finished = process.run([program, "--no-recurse-limit"], feed=symbol.encode(), timeout=60)
    return finished.stdout.strip() or symbol


def _shortened(name: str) -> str:
    """Drops template arguments, the innermost first, until the name fits."""
    while len(name) + 4 * name.count("\0") > _LONGEST_NAME and _INNERMOST_ARGUMENTS.search(name):
        name = _INNERMOST_ARGUMENTS.sub("\0", name)
    return name.replace("\0", "<...>")
