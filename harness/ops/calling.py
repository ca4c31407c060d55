"""Loads a user's Python function, and calls it with only the arguments that it names."""

import importlib.util
import inspect
import re
import sys
import traceback
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any


def load_file(path: Path) -> ModuleType:
    name = "_kernel_harness_" + re.sub(r"\W", "_", path.stem)
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader  # noqa: PT018
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # importlib's loader is avoided, because it could use stale bytecode from __pycache__.
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


def last_line(error: BaseException, file: str) -> int | None:
    """Returns the innermost line of `file` in the error's traceback."""
    frames = reversed(traceback.extract_tb(error.__traceback__))
    return next((frame.lineno for frame in frames if frame.filename == file), None)


def wanted_by(
    function: Callable[..., Any],
    offered: Collection[str],
    only_by_name: Collection[str] = (),
    only_if_required: Collection[str] = (),
) -> list[str]:
    """Returns the names to pass. `**kwargs` gets all except `only_by_name`. Raises TypeError."""
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:
        raise TypeError("the function has no signature. Wrap it in a Python function") from None
    kinds = {parameter.kind for parameter in parameters.values()}
    for name, parameter in parameters.items():
        is_starred = parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
        if name not in offered and parameter.default is parameter.empty and not is_starred:
            raise TypeError(f"the function takes `{name}`, but can only get {', '.join(offered)}")
    required = {name for name, each in parameters.items() if each.default is each.empty}
    offered = [name for name in offered if name in required or name not in only_if_required]
    takes_all = inspect.Parameter.VAR_KEYWORD in kinds
    return [n for n in offered if n in parameters or (takes_all and n not in only_by_name)]


def by_name(returned: Any, outputs: Sequence[str]) -> dict[str, Any]:
    """Names a function's return value, which is one output, a sequence or a mapping."""
    if isinstance(returned, Mapping):
        return dict(returned)
    values = returned if isinstance(returned, tuple | list) else [returned]
    surplus = (f"value {number + 1}" for number in range(len(outputs), len(values)))
    return dict(zip([*outputs, *surplus], values, strict=False))
