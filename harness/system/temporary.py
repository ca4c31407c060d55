"""Temporary folders that are removed even if the harness is interrupted or killed."""

import contextlib
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness.system.secrets import public_environment

# `read` returns when our end of the pipe closes. Our children die then too, and may still write.
_REMOVE_AFTER_US = 'read _; sleep 1; chmod -R u+rwX -- "$1"; rm -rf -- "$1"'


@contextlib.contextmanager
def temporary_folder(prefix: str | None = None) -> Iterator[Path]:
    """A waiting shell removes the folder if we cannot."""
    parent = Path(tempfile.gettempdir()).absolute()
    folder = tempfile.TemporaryDirectory(prefix=prefix, dir=parent, ignore_cleanup_errors=True)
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
