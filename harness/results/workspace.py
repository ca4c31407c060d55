"""One side's own build: a copy of its files and a Python environment, in a folder of their own."""

import os
import string
from pathlib import Path

from msgspec import Struct

from harness.config.targets import TARGETS
from harness.system.virtualenv import VirtualEnv

_JIT_CACHES = (
    "TRITON_CACHE_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "TORCH_EXTENSIONS_DIR",
    "PYTORCH_KERNEL_CACHE_PATH",
    "CUDA_CACHE_PATH",
)


class Workspace(Struct, frozen=True, kw_only=True):
    root: str  # Builds write it into what they make, so it is the same on every machine.
    folder: str  # The project's, from the top of the copy.
    target: str
    env: dict[str, str] = {}
    jit_caches: tuple[str, ...] = ()  # The user's variables.
    modules: tuple[str, ...] = ()  # None may be imported from outside.
    packages: dict[str, str] = {}  # The version or commit that each has to be.
    trees: tuple[str, ...] = ()  # The pins that lie beside the copy.

    @property
    def tree(self) -> Path:
        return Path(self.root, "tree")

    @property
    def home(self) -> Path:
        return self.tree / self.folder

    @property
    def record(self) -> Path:
        """Written last, so that a folder without it is from a build that did not end."""
        return Path(self.root, "built.json")

    @property
    def archive(self) -> str:
        """In an output folder."""
        return f"libs/own/{Path(self.root).name}.tar"

    @property
    def python(self) -> VirtualEnv:
        return VirtualEnv(Path(self.root, "env"), [self.home, self.home / "src"])

    def tree_of(self, pin: str) -> Path:
        return Path(self.root, "pins", pin)

    def variables(self, jit: str = "own") -> dict[str, str]:
        """What its commands get beside ours. Processes with one `jit` share their JIT caches."""
        target = TARGETS[self.target]
        usual = self.python.variables() | {
            "PWD": str(self.home),
            "GIT_CEILING_DIRECTORIES": self.root,  # The cache may lie in the user's checkout.
            "HARNESS_TARGET": target.name,
            **{pin_variable(name): str(self.tree_of(name)) for name in self.trees},
            **target.build_variables(),
        }
        known = os.environ | usual
        own = {
            name: string.Template(text).safe_substitute(known) for name, text in self.env.items()
        }
        caches = {n: f"{self.root}/jit/{jit}/{n.lower()}" for n in (*_JIT_CACHES, *self.jit_caches)}
        return usual | own | caches

    def prepare(self, jit: str = "own") -> dict[str, str]:
        """Its variables, with each JIT cache's folder made."""
        variables = self.variables(jit)
        for name in (*_JIT_CACHES, *self.jit_caches):
            Path(variables[name]).mkdir(parents=True, exist_ok=True)
        return variables


def pin_variable(name: str) -> str:
    return f"HARNESS_PIN_{name.upper().replace('-', '_')}"
