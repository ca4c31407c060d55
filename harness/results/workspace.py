"""The folder where one side runs the project's build: a copy of the files, and a virtualenv."""

import contextlib
import math
import os
import string
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec import Struct

from harness.platforms import TARGETS
from harness.system.home import TEMPORARY_PREFIX, private_folders
from harness.system.locks import holding
from harness.system.seal import Seal
from harness.system.secrets import is_secret, public_environment
from harness.system.sources import has_source
from harness.system.temporary import temporary_folder
from harness.system.virtualenv import VirtualEnv

_JIT_CACHES = (
    "TRITON_CACHE_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "TORCH_EXTENSIONS_DIR",
    "PYTORCH_KERNEL_CACHE_PATH",
    "CUDA_CACHE_PATH",
)


class Workspace(Struct, frozen=True, kw_only=True):
    root: str  # The same on every machine, because builds embed this path in their outputs.
    folder: str  # The project's folder, from the top of the copy.
    target: str
    env: dict[str, str] = {}
    jit_caches: tuple[str, ...] = ()  # More variables that name a JIT cache, from harness.yaml.
    modules: tuple[str, ...] = ()  # Modules that must be imported from the workspace.
    packages: dict[str, str] = {}  # The version or commit that each package must have.
    trees: tuple[str, ...] = ()  # The pins whose sources lie beside the copy.
    withheld: tuple[str, ...] = ()  # Variables that `env` names, but whose secrets it must not get.
    # With no build command, the tests must read these pins. Maps each to its folder under `root`.
    unread: dict[str, str] = {}

    @property
    def tree(self) -> Path:
        return Path(self.root, "tree")

    @property
    def home(self) -> Path:
        return self.tree / self.folder

    @property
    def record(self) -> Path:
        """This file is written last, so a workspace without it is from an unfinished build."""
        return Path(self.root, "built.json")

    @property
    def archive(self) -> str:
        """The path of the packed workspace in an output folder."""
        return f"libs/own/{Path(self.root).name}.tar"

    @property
    def python(self) -> VirtualEnv:
        return VirtualEnv(Path(self.root, "env"), [self.home, self.home / "src"])

    def tree_of(self, pin: str) -> Path:
        return Path(self.root, "pins", pin)

    def jit_folder(self, name: str) -> Path:
        return Path(self.root, "jit", name)

    @property
    def seal(self) -> Seal:
        """Detects changes to what the build made, ignoring caches, results and bytecode."""
        return Seal(Path(self.root), Path(self.root, "seal"), _comes_and_goes)

    def lock(
        self, alone: bool, patience: float = math.inf
    ) -> contextlib.AbstractContextManager[None]:
        """The lock is not in the cache, since runs with different caches may share a workspace."""
        root = Path(self.root)
        (locks := root.with_name(".locks")).mkdir(parents=True, exist_ok=True)
        return holding(locks / root.name, alone, f"the workspace {root.name}", patience)

    def remove_stale_jit_locks(self) -> None:
        """Removes torch's lock files, unless another job is using the workspace.

        A process that is killed while it loads an extension leaves one, and the next load hangs.
        """
        if files := list(Path(self.root).glob("jit/*/torch_extensions_dir/**/lock")):
            with contextlib.suppress(TimeoutError), self.lock(alone=True, patience=0):
                for file in filter(Path.is_file, files):
                    file.unlink()

    @contextlib.contextmanager
    def watching_pins(self) -> Iterator[set[str]]:
        """Yields a set, and afterwards adds the `unread` pins whose sources the block opened."""
        used = set[str]()
        if not self.unread:
            yield used
            return
        from harness.system.reads import files_opened  # Slow to import, and few runs need it.

        folders = {name: Path(self.root, folder) for name, folder in self.unread.items()}
        with files_opened(list(folders.values())) as files:
            yield used
        for name, top in folders.items():
            if has_source(str(file.relative_to(top)) for file in files if top in file.parents):
                used.add(name)

    def secrets(self) -> dict[str, str]:
        """Returns the secret variables that `env` names. A child process gets no other secret."""
        allowed = variables_named(self.env).difference(self.withheld)
        return {name: os.environ[name] for name in allowed & os.environ.keys() if is_secret(name)}

    def variables(self, temporary: Path, jit: str = "own") -> dict[str, str]:
        """Returns the variables to add for a command. The same `jit` gives the same JIT caches."""
        target, private = TARGETS[self.target], self.jit_folder(jit)
        usual = self.python.variables() | {
            "PWD": str(self.home),
            "GIT_CEILING_DIRECTORIES": self.root,  # The cache may lie in the user's checkout.
            "HARNESS_TARGET": target.name,
            **{pin_variable(name): str(self.tree_of(name)) for name in self.trees},
            **target.platform.build_variables(target.name),
        }
        known = public_environment() | self.secrets() | usual
        custom = {
            name: string.Template(text).safe_substitute(known) for name, text in self.env.items()
        }
        caches = {name: private / name.lower() for name in (*_JIT_CACHES, *self.jit_caches)}
        for folder in caches.values():
            folder.mkdir(parents=True, exist_ok=True)
        folders = private_folders(private / "home", temporary)
        return folders | usual | custom | {name: str(folder) for name, folder in caches.items()}

    @contextlib.contextmanager
    def environment(self) -> Iterator[dict[str, str]]:
        """The variables for one command."""
        # The temporary folder is outside the workspace, whose path is too long for a socket.
        with temporary_folder(TEMPORARY_PREFIX) as folder:
            yield self.variables(folder)


def variables_named(env: Mapping[str, str]) -> set[str]:
    return {name for text in env.values() for name in string.Template(text).get_identifiers()}


def _comes_and_goes(path: bytes) -> bool:
    top = path.partition(b"/")[0]
    return top not in (b"tree", b"pins", b"env") or path.endswith(b"/__pycache__")


def pin_variable(name: str) -> str:
    return f"HARNESS_PIN_{name.upper().replace('-', '_')}"
