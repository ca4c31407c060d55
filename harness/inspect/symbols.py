"""Asks the loader which of a library's symbols nothing defines. None of its code is run."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from harness.inspect.tools import Tools, output_of


class Unresolved(NamedTuple):
    symbols: frozenset[str]
    absent_libraries: tuple[str, ...]  # Such as the driver's, which might define them.


def unresolved(library: Path, tools: Tools) -> Unresolved:
    """A symbol with a version was found in some library by the linker, and is left out."""
    folders = os.environ.get("LD_LIBRARY_PATH"), str(tools.libraries or "")
    variables = {"LD_LIBRARY_PATH": os.pathsep.join(filter(None, folders)), "LC_ALL": "C"}
    output = output_of("ldd", "-r", library, env=variables)
    symbols = re.findall(r"^undefined symbol: ([^\s,]+)\t", output, re.MULTILINE)
    # An extension module gets these from the interpreter that imports it.
    symbols = [symbol for symbol in symbols if not re.match(r"_?Py[A-Z_]", symbol)]
    return Unresolved(frozenset(symbols), tuple(re.findall(r"(\S+) => not found", output)))
