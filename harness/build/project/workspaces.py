"""Runs the project's build for one side, unless the cache has a build of the same inputs."""

import contextlib
import functools
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from harness.build.diagnostics import Broken, diagnose_script, until_certain
from harness.build.project import compiler_cache, proof
from harness.build.project.constraints import Constraints
from harness.build.project.environment_key import environment_key
from harness.build.project.pinned_compiler import PinnedCompiler
from harness.build.project.private_packages import for_installers
from harness.codes import Code
from harness.errors import UnavailableError
from harness.platforms.toolchain import Packages
from harness.results.folder import OutputFolder
from harness.results.workspace import Workspace
from harness.system import capacity, process, progress, reads
from harness.system.cache import OWNER_MARK, WORKSPACES_VARIABLE, Cache
from harness.system.contents import Contents, walk
from harness.system.files import hash_value, write_json
from harness.system.secrets import is_secret
from harness.system.text import some_of

_KEEP_DAYS = 14  # A workspace is large, and few workspaces are ever used twice.


class BuildRequest(NamedTuple):
    label: str
    command: str | None
    contents: Contents
    template: Workspace  # The workspace, with no root yet.
    trees: dict[str, Path]  # The pins that the build has to compile.
    folders: dict[str, str]  # Where the workspace has a copy of such a pin, relative to its root.
    installed: list[str]  # The pins that the build has to install.
    constraints: Constraints
    private_packages: list[Path]
    patched: tuple[str, ...]
    checkout: Path
    timeout: float
    is_head: bool  # Another side's failed build is repeated later, by the caller.
    packages: Packages
    compiler: PinnedCompiler | None


class BuildOutput(Struct, frozen=True):
    workspace: Workspace
    read: dict[str, list[str]]  # The files that the build read from each pin.
    caveats: list[str]
    used: list[str]  # The pins that the build compiled or installed.
    seconds: float | None = None  # None if it came from the cache.


def workspace_for(request: BuildRequest, cache: Cache) -> Workspace:
    root = cache.path("workspaces").resolve() / _key(request)
    return replace(request.template, root=str(root))


def make(request: BuildRequest, cache: Cache) -> BuildOutput | Broken:
    """Raises UnavailableError also if the build succeeds without proof that it used the pins."""
    workspace = workspace_for(request, cache)
    cache.mark_used(compiler_cache.objects_folder(cache))  # A later build will need it.

    def is_certain(broken: Broken) -> bool:
        """A repeat can take hours, so a compiler error in one of the given files is believed."""
        file = broken.diagnosis.source_file or ""
        is_given = file in request.contents.files or file.partition(":")[0] in request.trees
        return is_given or not request.is_head

    with workspace.lock(alone=False):
        if (made := _recall(workspace)) and made.workspace.python.is_attached():
            _attach(made.workspace, cache)
            return made
    with workspace.lock(alone=True):
        if made := _recall(workspace):
            _attach(made.workspace, cache, request.checkout)
            return made
        with progress.task(f"build {request.label}"):
            return until_certain(lambda: _build(request, workspace, cache), cache, is_certain)


def pack(workspace: Workspace, folder: OutputFolder) -> None:
    if not (folder.root / workspace.archive).exists():  # Both sides may have this workspace.
        with folder.adding(workspace.archive) as archive, workspace.lock(alone=False):
            _tar("-cf", str(archive), "-C", workspace.root, "env", "tree", "pins")


def unpack(workspace: Workspace, folder: Path, cache: Cache) -> None:
    """Makes the workspace usable here. If another machine built it, unpacks it from `folder`."""
    root, archive = Path(workspace.root), folder / workspace.archive
    if root.parent != (here := cache.path("workspaces").resolve()):
        advice = "Set KERNEL_HARNESS_WORKSPACES to one path on both machines, and build again"
        message = f"the project was built in {root.parent}, and cannot be moved to {here}. {advice}"
        raise UnavailableError(Code.MOVED_BUILD, message)
    with workspace.lock(alone=False):
        if workspace.seal.holds(allows_more=True) and workspace.python.is_attached():
            _attach(workspace, cache)
            return
    with workspace.lock(alone=True):
        if workspace.record.exists() and not workspace.seal.file.exists():
            workspace.seal.write()  # Workspaces of 0a63391 have no seal.
        if not workspace.seal.holds(allows_more=True):
            if not archive.is_file():
                message = f"{archive} is missing. `build --out DIR` writes it, and `check` does not"
                raise UnavailableError(Code.DAMAGED_LIBRARY, message)
            _start_afresh(root, cache)
            _tar("-xf", str(archive), "-C", str(root), "--no-same-owner")
            workspace.python.attach()  # The same path may hold a different Python on this machine.
            workspace.seal.write()
        _attach(workspace, cache)


def _recall(workspace: Workspace) -> BuildOutput | None:
    try:
        made = msgspec.json.decode(workspace.record.read_bytes(), type=BuildOutput)
    except (OSError, msgspec.DecodeError):
        return None
    if made.workspace.root != workspace.root:  # The cache has been moved.
        return None
    if not workspace.seal.holds(allows_more=True):
        return None
    return with_secrets_of(workspace, made)


def with_secrets_of(workspace: Workspace, made: BuildOutput) -> BuildOutput:
    """An earlier build of the same inputs may have been allowed other secrets."""
    return replace(made, workspace=replace(made.workspace, withheld=workspace.withheld))


def _attach(workspace: Workspace, cache: Cache, checkout: Path | None = None) -> None:
    cache.mark_used(Path(workspace.root))
    if not workspace.python.is_attached():
        workspace.python.attach(checkout)
        workspace.seal.write()
    proof.require_imports_from(workspace)


def _build(request: BuildRequest, workspace: Workspace, cache: Cache) -> BuildOutput | Broken:
    root, started = Path(workspace.root), time.monotonic()
    _start_afresh(root, cache)
    request.contents.write(workspace.tree)
    for folder in (workspace.home, root / "pins"):
        folder.mkdir(parents=True, exist_ok=True)
    for name in workspace.trees:
        Contents(dict(walk(request.trees[name]))).write(workspace.tree_of(name))
    workspace.python.attach(request.checkout)
    # Its first call reads every installed package, so that call overlaps the build's command.
    modules = functools.partial(proof.project_modules, workspace, proof.local_packages(workspace))
    opened, compiler = None, request.compiler
    if request.command:
        ccache = compiler_cache.find_ccache(request.contents, workspace.env, request.packages)
        with (
            workspace.environment() as variables,
            reads.files_read(root) as opened,
            compiler.watching() if compiler else contextlib.nullcontext(set[Path]()) as of_compiler,
        ):
            variables |= compiler.variables(variables["PATH"]) if compiler else {}
            variables |= (
                compiler_cache.set_up(ccache, workspace, variables, cache) if ccache else {}
            )
            held = request.constraints.added_to(variables, workspace, request.command)
            held |= for_installers(request.private_packages, held)
            script = request.command, workspace.home, held, request.timeout
            finished = process.meanwhile(modules, functools.partial(process.script, *script))
        if finished.returncode:
            capacity.require_disk_space(root)
            if fewer := request.constraints.for_another_try(finished.output):
                return _build(request._replace(constraints=fewer), workspace, cache)
            log = f"{request.command}\n\n{finished.output}"
            diagnosis = diagnose_script(finished, workspace.tree)
            return Broken(request.constraints.explain(diagnosis, finished.output), log)
        if compiler:
            compiler.require_use(of_compiler)
    else:
        workspace = replace(workspace, unread=request.folders)

    workspace = replace(workspace, modules=tuple(sorted(modules())))
    uses = {name: proof.use_of(tree, root, opened) for name, tree in request.trees.items()}
    caveats = list(_check_uses(request, uses))
    proof.require_imports_from(workspace)
    used = [*request.installed, *(request.trees if request.command else ())]
    used += [compiler.pin.name] if compiler else []
    made = BuildOutput(workspace, {name: use.read for name, use in uses.items()}, caveats, used)
    workspace.seal.write()
    write_json(workspace.record, made)
    return replace(made, seconds=time.monotonic() - started)


def _check_uses(request: BuildRequest, uses: dict[str, proof.Use]) -> Iterator[str]:
    """Raises UnavailableError if a pin was altered or not read. Yields what stays unproven."""
    for name, use in uses.items():
        if use.altered and name not in request.patched:
            raise UnavailableError(
                Code.WRONG_PIN,
                f"the build read files that differ from the pinned {name}: "
                f"{some_of(use.altered, 2)}. If the build patches {name} on purpose, list {name} "
                "in `build.patched`. If not, make the build use the pinned files",
            )
        if use.altered:
            yield f"that {some_of(use.altered, 2)} is the pinned {name} with only your patches"
        if request.command and not use.has_source:
            what = f"only {some_of(use.read)}" if use.read else "no file"
            raise UnavailableError(
                Code.UNREAD_PIN,
                f"the build read {what} of {name}, so the pin was not tested. Did the build "
                f"download a wheel, or find another copy? If the build does not need {name}, "
                f"remove {name} from `build.pins`",
            )


def _key(request: BuildRequest) -> str:
    template = request.template
    text = " ".join([request.command or "", *template.env.values()])
    machine = environment_key(text, request.contents, template.folder)
    trees = {name: os.fsencode(tree.name) for name, tree in request.trees.items()}
    if request.compiler:
        trees[request.compiler.pin.name] = os.fsencode(request.compiler.toolkit.name)
    # Withholding a variable that holds no secret does not change the build.
    template = replace(template, withheld=tuple(filter(is_secret, template.withheld)))
    parts = request.command, request.contents.digest(), template, trees, request.patched, machine
    return hash_value(parts)[:20]


def _start_afresh(root: Path, cache: Cache) -> None:
    for old in (root, *cache.unused("workspaces", _KEEP_DAYS)):
        cache.remove(old)
    root.mkdir(parents=True, exist_ok=True)
    if any(root.iterdir()):
        message = f"{root} is in the way of a workspace, and kernel-harness did not make it"
        advice = f"Move it, or set {WORKSPACES_VARIABLE}"
        raise UnavailableError(Code.SYSTEM_ERROR, f"{message}. {advice}")
    (root / OWNER_MARK).touch()


def _tar(*arguments: str) -> None:
    if (finished := process.run(["tar", *arguments], timeout=3600)).returncode:
        raise UnavailableError(Code.DAMAGED_LIBRARY, finished.stderr.partition("\n")[0])
