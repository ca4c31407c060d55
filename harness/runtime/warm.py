"""Imports torch a third faster, which is much of a run of few cases."""

import gc
import importlib


def import_torch() -> None:
    """What it makes lives as long as the process, so the collector need never look at it."""
    gc.disable()
    try:
        importlib.import_module("torch")
    finally:
        gc.freeze()
        gc.enable()
