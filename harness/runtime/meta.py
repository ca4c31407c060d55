"""Gives a case its arguments' shapes, for those who need no values."""

import contextlib
from pathlib import Path

from harness.ops.case import Case
from harness.ops.custom import CustomOpCase


def without_data(case: Case, op_file: Path) -> Case:
    """Runs a custom op's file. That takes no memory, unless the op reads its tensors' values."""
    if not isinstance(case, CustomOpCase):
        return case
    import torch  # Slow to import, and a built-in op does not need it.

    with contextlib.suppress(ValueError):
        return case.prepared(op_file, torch.device("meta"))
    return case.prepared(op_file, torch.device("cpu"))
