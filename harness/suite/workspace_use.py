"""Gives a suite exclusive use of its workspace, in the state that the build left.

Suites write scratch files beside their tests, and edit their fixtures. Such a leftover could fail a
test on base, and a real failure on head would then count as known.
"""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from harness.codes import Code
from harness.errors import UnavailableError
from harness.results.workspace import Workspace

_LARGEST_BACKED_UP = 4 << 20


@contextlib.contextmanager
def exclusive_use(workspace: Workspace, swapped: Mapping[str, Path]) -> Iterator[None]:
    """Meanwhile, each path of the tree that is a key of `swapped` holds the file that it maps to.

    If the run is killed, the seal no longer holds, so the next run builds the workspace again.
    """
    workspace.remove_stale_jit_locks()
    with workspace.lock(alone=True):
        if not workspace.seal.holds(allows_more=True):
            message = f"{workspace.root} has changed since it was built. Run again"
            raise UnavailableError(Code.DAMAGED_CACHE, message)
        _remove_leftovers(workspace)
        _keep_originals(workspace)
        with contextlib.ExitStack() as stack:
            stack.callback(_restore, workspace)
            aside = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=workspace.root)))
            for number, (path, source) in enumerate(swapped.items()):
                file = workspace.tree / path
                is_inside = file.parent.resolve().is_relative_to(workspace.tree)
                if is_inside and not file.is_dir():  # A changed folder is a submodule.
                    stack.enter_context(_swapped(file, source, aside / str(number)))
            yield


def _keep_originals(workspace: Workspace) -> None:
    """Backs up the small files, such as fixtures. Large files are assumed to be build products."""

    def large(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if Path(folder, name).lstat().st_size > _LARGEST_BACKED_UP]

    if not (originals := Path(workspace.root, "originals")).exists():
        with tempfile.TemporaryDirectory(dir=workspace.root) as partial:
            shutil.copytree(workspace.tree, Path(partial, "tree"), symlinks=True, ignore=large)
            Path(partial, "tree").rename(originals)


def _restore(workspace: Workspace) -> None:
    """Restores the backed-up files. Others stay, since a suite may rebuild what it tests."""
    _remove_leftovers(workspace)
    restored = set()
    for path in (path for path in workspace.seal.losses() if path.is_relative_to(workspace.tree)):
        original = Path(workspace.root, "originals", path.relative_to(workspace.tree))
        if not os.path.lexists(original):
            continue
        _remove(path)
        if original.is_dir() and not original.is_symlink():
            path.mkdir()
        else:
            shutil.copy2(original, path, follow_symlinks=False)
        restored.add(path)
    if not restored or restored.isdisjoint(workspace.seal.losses()):  # Else the backup is bad.
        workspace.seal.write()


def _remove_leftovers(workspace: Workspace) -> None:
    """Removes the files that a suite added, except those in the Python environment."""
    for path in workspace.seal.additions():
        if not path.is_relative_to(workspace.python.root):
            _remove(path)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


@contextlib.contextmanager
def _swapped(file: Path, source: Path, aside: Path) -> Iterator[None]:
    """Replaces `file` with `source` for a while. If `source` does not exist, hides `file`."""
    if existed := os.path.lexists(file):
        file.rename(aside)
    try:
        if source.is_file():
            file.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, file)
            if existed:  # Python sees that bytecode is stale only if the mtime's second differs.
                later = max(file.stat().st_mtime, aside.lstat().st_mtime + 1)
                os.utime(file, (later, later))
        yield
    finally:
        if existed:
            aside.replace(file)
