"""Jobs on one machine may test on a GPU together, but one that times has it alone."""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator
from pathlib import Path

from harness.errors import UnavailableError
from harness.system import progress

_PATIENCE_SECONDS = 1800


@contextlib.contextmanager
def holding(uuid: str, alone: bool, patience: float = _PATIENCE_SECONDS) -> Iterator[None]:
    # Not TMPDIR or the cache: runners give each job its own.
    folder = os.environ.get("KERNEL_HARNESS_LOCKS") or "/tmp"
    path = Path(folder, f"kernel-harness-gpu-{uuid}.lock")
    with contextlib.ExitStack() as stack:
        try:
            stack.callback(os.close, descriptor := _open(path))
            _wait(descriptor, fcntl.LOCK_EX if alone else fcntl.LOCK_SH, patience)
        except OSError as error:
            message = (
                f"cannot lock {path}: {error.strerror}. "
                "Set KERNEL_HARNESS_LOCKS to a folder that this machine's jobs can write to"
            )
            raise UnavailableError("system-error", message) from None
        yield


def _open(path: Path) -> int:
    """Read-only and without O_CREAT, since the file may be another user's."""
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    try:
        descriptor = os.open(path, flags | os.O_CREAT | os.O_EXCL)
    except FileExistsError:
        return os.open(path, flags)
    os.fchmod(descriptor, 0o644)
    return descriptor


def _wait(descriptor: int, mode: int, patience: float) -> None:
    def try_lock() -> bool:
        try:
            fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    if try_lock():
        return
    progress.say("waiting for another job to finish with the GPU ...")
    deadline = time.monotonic() + patience
    while not try_lock():
        if time.monotonic() > deadline:
            raise UnavailableError("gpu-busy", f"other jobs held the GPU for {patience:.0f} s")
        time.sleep(0.05)
