"""Runs a project's own build for one side, once for each content."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from harness.build import proof
from harness.build.builder import Broken
from harness.build.contents import Contents, walk
from harness.build.diagnostics import diagnose_script
from harness.build.surroundings import surroundings
from harness.errors import UnavailableError
from harness.results.workspace import Workspace
from harness.system import capacity, process, progress
from harness.system.cache import Cache
from harness.system.files import hash_value, write_json
from harness.system.text import some_of

_KEEP_DAYS = 14  # Each is as large as the project and its build, and few are ever used twice.


class Order(NamedTuple):
    label: str
    command: str | None
    contents: Contents
    shape: Workspace  # With no root yet.
    trees: dict[str, Path]  # The pins that it has to compile.
    patched: tuple[str, ...]
    checkout: Path
    timeout: float


class Made(Struct, frozen=True):
    workspace: Workspace
    read: dict[str, list[str]]  # Of each pin's tree.
    caveats: list[str]
    seconds: float | None = None  # None if it came from the cache.


def make(order: Order, cache: Cache) -> Made | Broken:
    """Raises UnavailableError, also where it built and may not have built the pins."""
    key = _key(order)
    workspace = replace(order.shape, root=str(cache.path("workspaces").resolve() / key))
    with cache.lock(f"workspace-{key}"):
        with contextlib.suppress(OSError, msgspec.DecodeError):
            made = msgspec.json.decode(workspace.record.read_bytes(), type=Made)
            if made.workspace.root == workspace.root:  # Else the cache has been moved.
                _attach(made.workspace, cache, order.checkout)
                return made
        with progress.task(f"build {order.label}"):
            return _build(order, workspace, cache)


def pack(workspace: Workspace, folder: Path) -> None:
    if not (archive := folder / workspace.archive).exists():
        archive.parent.mkdir(parents=True, exist_ok=True)
        _tar("-cf", str(archive), "-C", workspace.root, "env", "tree", "pins")


def unpack(workspace: Workspace, folder: Path, cache: Cache) -> None:
    """Makes it ready on this machine, from the output folder if it was built on another."""
    root, archive = Path(workspace.root), folder / workspace.archive
    if root.parent != (ours := cache.path("workspaces").resolve()):
        advice = "Set KERNEL_HARNESS_WORKSPACES to one path on both machines, and build again"
        message = f"it was built in {root.parent}, and cannot be moved to {ours}. {advice}"
        raise UnavailableError("moved-build", message)
    with cache.lock(f"workspace-{root.name}"):
        unpacked = root / "unpacked"
        if not (workspace.record.exists() or unpacked.exists()):
            if not archive.is_file():
                message = f"{archive} is missing. `build --out DIR` writes it, and `check` does not"
                raise UnavailableError("damaged-library", message)
            _start_afresh(root, cache)
            _tar("-xf", str(archive), "-C", str(root), "--no-same-owner")
            workspace.python.attach()  # This Python may have the builder's path, and be another.
            unpacked.touch()
        _attach(workspace, cache)


def _attach(workspace: Workspace, cache: Cache, checkout: Path | None = None) -> None:
    cache.mark_used(Path(workspace.root))
    if not workspace.python.is_attached():
        workspace.python.attach(checkout)
    proof.require_own_imports(workspace)


def _build(order: Order, workspace: Workspace, cache: Cache) -> Made | Broken:
    root, started = Path(workspace.root), time.monotonic()
    _start_afresh(root, cache)
    order.contents.write(workspace.tree)
    for folder in (workspace.home, root / "pins"):
        folder.mkdir(parents=True, exist_ok=True)
    for name in workspace.trees:
        Contents(dict(walk(order.trees[name]))).write(workspace.tree_of(name))
    proof.mark_unread(root)
    workspace.python.attach(order.checkout)
    workspace = replace(
        workspace, modules=tuple(sorted(proof.own_modules(workspace, workspace.packages)))
    )

    if order.command:
        finished = process.script(order.command, workspace.home, workspace.prepare(), order.timeout)
        if finished.returncode:
            capacity.require_disk_space(root)
            log = f"{order.command}\n\n{finished.output}"
            return Broken(diagnose_script(finished, workspace.tree), log)

    sees = proof.sees_reads(root)
    uses = {name: proof.use_of(tree, root, sees) for name, tree in order.trees.items()}
    caveats = list(_judge_uses(order, uses, sees))
    proof.require_own_imports(workspace)
    made = Made(workspace, {name: use.read for name, use in uses.items()}, caveats)
    write_json(workspace.record, made)
    return replace(made, seconds=time.monotonic() - started)


def _judge_uses(order: Order, uses: dict[str, proof.Use], sees: bool) -> Iterator[str]:
    for name, use in uses.items():
        if use.altered and name not in order.patched:
            raise UnavailableError(
                "wrong-pin",
                f"the build read {some_of(use.altered, 2)}, which is not as {name}'s pin has it. "
                f"If the build patches it, list {name} in `build.patched`",
            )
        if use.altered:
            yield f"that {some_of(use.altered, 2)} is {name}'s with only your patches"
        if not (order.command and sees):
            why = "this file system keeps no access times" if order.command else "it has no command"
            yield f"that the build read {name}: {why}"
        elif not use.read:
            raise UnavailableError(
                "unread-pin",
                f"the build read no file of {name}, so it says nothing about that pin. Did it "
                f"download a wheel, or find another copy? If it has no use for {name}, "
                "leave that out of `build.pins`",
            )


def _key(order: Order) -> str:
    said = [order.command or "", *order.shape.env.values()]
    machine = surroundings(said, order.contents, order.shape.folder)
    trees = {name: os.fsencode(tree.name) for name, tree in order.trees.items()}
    parts = order.command, order.contents.digest(), order.shape, trees, order.patched, machine
    return hash_value(parts)[:20]


def _start_afresh(root: Path, cache: Cache) -> None:
    for old in (root, *cache.unused("workspaces", _KEEP_DAYS)):
        cache.remove(old)
    root.mkdir(parents=True)


def _tar(*arguments: str) -> None:
    if (finished := process.run(["tar", *arguments], timeout=3600)).returncode:
        raise UnavailableError("damaged-library", finished.stderr.partition("\n")[0])
