"""Temporary folders that never outlive the harness, however it ends."""

import contextlib
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness.system.secrets import public_environment

# `read` returns when our end of the pipe closes. Our children die then too, and may still write.
_REMOVE_AFTER_US = 'read _; sleep 1; rm -rf -- "$1"'


@contextlib.contextmanager
def temporary_folder(prefix: str | None = None) -> Iterator[Path]:
    """If we are interrupted or killed, a waiting shell removes the folder."""
    folder = tempfile.TemporaryDirectory(prefix=prefix, ignore_cleanup_errors=True)
    with subprocess.Popen(
        ["/bin/sh", "-c", _REMOVE_AFTER_US, "sh", folder.name],
        env=public_environment(),
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as remover:
        try:
            yield Path(folder.name)
        finally:
            folder.cleanup()
            remover.kill()
