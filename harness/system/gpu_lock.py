"""Jobs on one machine may test on a GPU together, but one that times has it alone."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from harness.errors import UnavailableError
from harness.system import shared_lock

_PATIENCE_SECONDS = 1800


@contextlib.contextmanager
def holding(uuid: str, alone: bool, patience: float = _PATIENCE_SECONDS) -> Iterator[None]:
    # Not TMPDIR or the cache: runners give each job its own.
    folder = os.environ.get("KERNEL_HARNESS_LOCKS") or "/tmp"
    path = Path(folder, f"kernel-harness-gpu-{uuid}.lock")
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(shared_lock.holding(path, alone, "the GPU", patience))
        except TimeoutError:
            message = f"other jobs held the GPU for {patience:.0f} s"
            raise UnavailableError("gpu-busy", message) from None
        except OSError as error:
            message = (
                f"cannot lock {path}: {error.strerror}. "
                "Set KERNEL_HARNESS_LOCKS to a folder that this machine's jobs can write to"
            )
            raise UnavailableError("system-error", message) from None
        yield
