"""Demangles and shortens the names of device kernels, which can have thousands of characters."""

import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from harness.platforms.toolchain import Disassembler, output_of

_LONGEST = 72
_CAST = re.compile(r"\([\w: ]+\)(?=-?\d)")  # As in (bool)1, or (ns::Enum)2.
# The CuTe DSL names a kernel after its function or its class, and then all of its arguments.
_CUTE_DSL = r"kernel_cutlass_(?:kernel_)?(\w+?)_(?:object_at_|tensor)"
_LITERALS = {"true": "1", "false": "0"}


def demangle(symbols: Sequence[str], tools: Disassembler) -> dict[str, str]:
    if not symbols:
        return {}
    with tempfile.NamedTemporaryFile("w") as file:  # The symbols may not fit on a command line.
        Path(file.name).write_text("\n".join(symbols))
        names = output_of(*tools.demangler, f"@{file.name}").splitlines()
    return dict(zip(symbols, names, strict=True))


def function_of(name: str) -> str:
    """Returns the name without its return type, namespaces, template arguments and parameters."""
    return _split(name)[0]


def classes_of(name: str) -> set[str]:
    """Returns the function's name, and the names of the template arguments that are classes."""
    function, arguments = _split(name)
    return {function, *(word for word in map(function_of, arguments) if word != word.lower())}


def short_names(names: Iterable[str]) -> list[str]:
    """Shortens each name, and numbers the short names that would be equal."""
    short = [_shorten(name) for name in names]
    total, seen, numbered = Counter(short), Counter[str](), []
    for name in short:
        seen[name] += 1
        numbered.append(f"{name} #{seen[name]}" if total[name] > 1 else name)
    return numbered


def _shorten(name: str) -> str:
    """Keeps the template arguments, but drops their nested arguments."""
    if of_the_dsl := re.match(_CUTE_DSL, name):
        return of_the_dsl[1]
    function, arguments = _split(name)
    words = [_LITERALS.get(word, word) for word in map(function_of, arguments)]
    text = ",".join(re.sub(r"^(-?\d+)u?l*$", r"\1", word) for word in words)
    if len(function) + len(text) > _LONGEST:
        text = text[: max(0, _LONGEST - len(function))].rpartition(",")[0] + ",..."
    return f"{function}<{text.lstrip(',')}>" if arguments else function


def _split(name: str) -> tuple[str, list[str]]:
    """Returns the function's name and its template arguments."""
    outer, arguments, depth = "", list[str](), 0
    for character in _CAST.sub("", name.replace("(anonymous namespace)::", "")):
        if character == "(" and not depth:
            break
        depth -= character in ">)"
        if not depth and character == "<":
            arguments = [""]  # Any earlier list belonged to a namespace or to the return type.
        elif depth == 1 and character == ",":
            arguments.append("")
        elif depth > 0:
            arguments[-1] += character
        elif character != ">":
            outer += character
            arguments = []
        depth += character in "<("
    words = outer.rpartition("::")[2].split()
    return words[-1] if words else "?", [argument.strip() for argument in arguments]
