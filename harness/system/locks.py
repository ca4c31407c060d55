"""Shared and exclusive file locks, for workspaces and GPUs."""

import contextlib
import fcntl
import math
import os
import time
from collections.abc import Iterator
from pathlib import Path

from harness.codes import Code
from harness.errors import UnavailableError
from harness.system import progress


@contextlib.contextmanager
def holding(path: Path, alone: bool, subject: str, patience: float = math.inf) -> Iterator[None]:
    """Holds the lock that guards `subject`. Raises TimeoutError after `patience` seconds."""
    descriptor = _open(path)
    try:
        mode, deadline = fcntl.LOCK_EX if alone else fcntl.LOCK_SH, time.monotonic() + patience
        if not _try_lock(descriptor, mode):
            if not patience:
                raise TimeoutError
            progress.say(f"waiting for another job to finish with {subject} ...")
            while not _try_lock(descriptor, mode):
                if time.monotonic() > deadline:
                    raise TimeoutError
                time.sleep(0.05)
        yield
    finally:
        os.close(descriptor)


def _open(path: Path) -> int:
    """An existing lock file may be another user's, so opens it read-only and without O_CREAT."""
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    try:
        descriptor = os.open(path, flags | os.O_CREAT | os.O_EXCL)
    except FileExistsError:
        return os.open(path, flags)
    os.fchmod(descriptor, 0o644)
    return descriptor


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextlib.contextmanager
def holding_gpu(uuid: str, alone: bool, patience: float = 1800) -> Iterator[None]:
    # Not in TMPDIR or the cache, since CI runners give each job a separate copy of those folders.
    folder = os.environ.get("KERNEL_HARNESS_LOCKS") or "/tmp"
    path = Path(folder, f"kernel-harness-gpu-{uuid}.lock")
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(holding(path, alone, "the GPU", patience))
        except TimeoutError:
            message = f"other jobs held the GPU for {patience:.0f} s"
            raise UnavailableError(Code.GPU_BUSY, message) from None
        except OSError as error:
            advice = "Set KERNEL_HARNESS_LOCKS to a folder that this machine's jobs can write to"
            message = f"cannot lock {path}: {error.strerror}. {advice}"
            raise UnavailableError(Code.SYSTEM_ERROR, message) from None
        yield
