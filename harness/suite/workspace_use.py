"""Gives a suite its workspace alone, and as the build left it.

Suites write scratch files beside their tests. Another run's, past or present, could fail a test on
base, and so excuse a real failure on head.
"""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from harness.errors import UnavailableError
from harness.results.workspace import Workspace


@contextlib.contextmanager
def exclusive_use(workspace: Workspace, swapped: Mapping[str, Path]) -> Iterator[None]:
    """`swapped` are files to have meanwhile, by their paths in the tree.

    If the run is killed, the broken seal has the workspace built again.
    """
    with workspace.lock(alone=True):
        if not workspace.seal.holds(allows_more=True):
            message = f"{workspace.root} has changed since it was built. Run again"
            raise UnavailableError("damaged-cache", message)
        _remove_leftovers(workspace)
        with contextlib.ExitStack() as stack:
            stack.callback(workspace.seal.write)  # The suite may rebuild what it tests.
            stack.callback(_remove_leftovers, workspace)
            aside = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=workspace.root)))
            for number, (path, source) in enumerate(swapped.items()):
                if (workspace.tree / path).parent.resolve().is_relative_to(workspace.tree):
                    stack.enter_context(
                        _swapped(workspace.tree / path, source, aside / str(number))
                    )
            yield


def _remove_leftovers(workspace: Workspace) -> None:
    """What a suite installs into the environment stays."""
    for path in workspace.seal.additions():
        if path.is_relative_to(workspace.python.root):
            continue
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)


@contextlib.contextmanager
def _swapped(file: Path, source: Path, aside: Path) -> Iterator[None]:
    """Where `source` does not exist, the file is taken away."""
    if file.is_dir():  # A submodule.
        yield
        return
    if existed := os.path.lexists(file):
        file.rename(aside)
    try:
        if source.is_file():
            file.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, file)
            if (
                existed
            ):  # Python tells stale bytecode by the second in which its source was written.
                later = max(file.stat().st_mtime, aside.lstat().st_mtime + 1)
                os.utime(file, (later, later))
        yield
    finally:
        if existed:
            aside.replace(file)
