"""Finds the HIP runtime, without importing torch."""

import contextlib
import ctypes
import functools
import importlib.util
import os
from pathlib import Path

_NAME = "libamdhip64.so"


@functools.cache
def runtime() -> ctypes.CDLL | None:
    """Torch's own comes first: processes that share memory must have the same one.

    A kernel's library that is loaded afterwards gets this one too, if their major versions agree.
    """
    torch = importlib.util.find_spec("torch")
    bundled = [Path(torch.origin).parent / "lib" / _NAME] if torch and torch.origin else []
    installed = Path(os.environ.get("ROCM_PATH") or "/opt/rocm", "lib", _NAME)
    for place in (*bundled, _NAME, installed):
        with contextlib.suppress(OSError):
            return ctypes.CDLL(str(place))
    return None
