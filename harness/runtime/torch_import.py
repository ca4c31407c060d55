"""Imports torch quickly. A run on a GPU imports it in a dozen processes or more.

Many container images have no bytecode for torch, and do not let Python write any. Each import would
then compile a thousand files, so a run's processes share that bytecode in a temporary folder.
"""

import contextlib
import gc
import importlib.util
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from harness.system import process
from harness.system.temporary import temporary_folder

_FOLDER_VARIABLE = "KERNEL_HARNESS_BYTECODE"


def import_torch() -> None:
    usual = sys.pycache_prefix, sys.dont_write_bytecode
    # Only for this import: the user's code may rely on Python not keeping bytecode.
    if (folder := os.environ.get(_FOLDER_VARIABLE)) and _is_compiled_every_time():
        sys.pycache_prefix, sys.dont_write_bytecode = folder, False
    gc.disable()  # The collector would take a third of the import's time.
    try:
        importlib.import_module("torch")
    finally:
        gc.freeze()
        gc.enable()
        sys.pycache_prefix, sys.dont_write_bytecode = usual


@contextlib.contextmanager
def sharing_bytecode() -> Iterator[None]:
    """Gives the block's processes a folder for torch's bytecode, and begins to fill it."""
    with contextlib.ExitStack() as stack:
        if _is_compiled_every_time():
            os.environ[_FOLDER_VARIABLE] = str(stack.enter_context(temporary_folder()))
            stack.callback(os.environ.pop, _FOLDER_VARIABLE)
            silenced = subprocess.DEVNULL  # If the import fails, a later one will report it.
            importer = process.Child(*process.python(__name__), stdout=silenced, stderr=silenced)
            stack.callback(importer.kill)
        yield


def _is_compiled_every_time() -> bool:
    spec = importlib.util.find_spec("torch")
    if not (spec and spec.cached) or os.access(spec.cached, os.R_OK):
        return False
    folder = next(each for each in Path(spec.cached).parents if os.access(each, os.F_OK))
    return sys.dont_write_bytecode or not os.access(folder, os.W_OK)


if __name__ == "__main__":
    import_torch()
