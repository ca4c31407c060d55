"""A virtual environment that falls back on our packages, so that torch is installed only once."""

import json
import os
import shlex
import sys
import sysconfig
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from harness.codes import Code
from harness.errors import UnavailableError
from harness.system import process
from harness.system.text import one_line

_OURS = Path(__file__).parents[2]
_FALLBACK = "zz_kernel_harness.pth"
_SCRIPT = """\
#!/bin/sh
exec "$(dirname "$0")/python" -P -c {code} "$0" "$@"
"""
_CALL = "import pkgutil, sys; del sys.argv[0]; sys.exit(pkgutil.resolve_name({!r})())"
# Import our package first, since the project may have a package that is also called `harness`.
_RUN_OURS = (
    "import runpy, sys; sys.path.insert(0, {!r}); import harness; del sys.path[0]; "
    "runpy.run_module({!r}, run_name='__main__')"
)
_PROBE = """\
import importlib.metadata, importlib.util, json, sys

def place(module):
    spec = importlib.util.find_spec(module)
    return spec and spec.has_location and spec.origin or None

def revisions(package):
    for found in importlib.metadata.distributions(name=package):
        source = json.loads(found.read_text("direct_url.json") or "{}")
        return [found.version, *filter(None, [source.get("vcs_info", {}).get("commit_id")])]
    return []

modules, packages = json.loads(sys.argv[1])
print()
print(json.dumps([{m: place(m) for m in modules}, {p: revisions(p) for p in packages}]))
"""


class Probe(NamedTuple):
    modules: dict[str, str | None]  # The file that each module would be imported from.
    packages: dict[str, list[str]]  # Each package's version, and its commit if that is known.


class VirtualEnv(NamedTuple):
    root: Path
    sources: Sequence[Path]  # Searched after the environment's packages, and before ours.

    @property
    def program(self) -> Path:
        return self.root / "bin" / "python"

    @property
    def packages(self) -> Path:
        return Path(sysconfig.get_path("platlib", "venv", {"platbase": str(self.root)}))

    def variables(self) -> dict[str, str]:
        path = self.root / "bin", os.environ.get("PATH", os.defpath), sysconfig.get_path("scripts")
        return {
            "PATH": os.pathsep.join(map(str, path)),
            "VIRTUAL_ENV": str(self.root),
            "PYTHONPATH": "",
            "PIP_NO_INPUT": "1",  # Or pip would ask for a private index's password, and crash.
        }

    def command(self, module: str) -> list[str]:
        """Returns the command that runs one of our modules in this environment."""
        return [str(self.program), "-P", "-c", _RUN_OURS.format(str(_OURS), module)]

    def attach(self, checkout: Path | None = None) -> None:
        """Creates the environment, or ties it to this Python. `checkout` is kept off its path."""
        import importlib.metadata  # Both are slow to import, and a cache hit needs neither.
        import venv

        if (self.root / "lib").is_dir() and not self.packages.is_dir():
            built = ", ".join(path.name for path in (self.root / "lib").glob("python*"))
            message = f"the build used {built}, but this is Python {sysconfig.get_python_version()}"
            raise UnavailableError(Code.ANOTHER_PYTHON, message)
        for link in self.root.glob("bin/python*"):
            if link.is_symlink():
                link.unlink()
        venv.EnvBuilder(symlinks=True).create(self.root)
        path = [*map(str, self.sources), *inherited_path(checkout)]
        (self.packages / _FALLBACK).write_text("".join(map(_pth_line, path)))
        # Our `pytest` and `pip` scripts would run our Python, and miss what the build installs.
        for script in importlib.metadata.entry_points(group="console_scripts"):
            file = self.root / "bin" / script.name
            if "/" not in script.name and not os.path.lexists(file):
                call = _CALL.format(f"{script.module}:{script.attr}")
                file.write_text(_SCRIPT.format(code=shlex.quote(call)))
                file.chmod(0o755)
        if not (self.root / "bin" / "pip").exists():
            process.run([str(self.program), "-m", "ensurepip", "--default-pip"], timeout=600)
        self._stamp.write_text(_our_python())

    def detach(self) -> None:
        """Leaves only what has been installed in `packages`."""
        (self.packages / _FALLBACK).unlink()

    def is_attached(self) -> bool:
        return self._stamp.is_file() and self._stamp.read_text() == _our_python()

    def probe(
        self, modules: Collection[str], packages: Collection[str], variables: dict[str, str]
    ) -> Probe:
        """Finds the modules and packages in this environment, without importing them."""
        request = json.dumps([list(modules), list(packages)])
        command = [str(self.program), "-P", "-c", _PROBE, request]
        finished = process.run(command, cwd=Path(variables["PWD"]), env=variables, timeout=300)
        if finished.returncode:
            cause = one_line(finished.stderr.strip().rpartition("\n")[2])
            message = f"the build's Python does not work: {cause}"
            raise UnavailableError(Code.ANOTHER_PYTHON, message)
        return Probe(*json.loads(finished.stdout.splitlines()[-1]))

    @property
    def _stamp(self) -> Path:
        return self.root / "attached"


def _pth_line(folder: str) -> str:
    """Python reads a .pth file in the locale's encoding, which may be ASCII."""
    if folder.isascii():
        return f"{folder}\n"
    return f"import os, sys; sys.path.append(os.fsdecode({os.fsencode(folder)!r}))\n"


def _our_python() -> str:
    real, path = os.path.realpath(sys.executable), os.environ.get("PYTHONPATH", "")
    return json.dumps([sys.executable, real, sys.version, path])


def inherited_path(checkout: Path | None = None) -> list[str]:
    """Returns our import path, without the folders of `checkout` that an editable install adds.

    The standard library is left out too: pip's isolated builds drop all that a .pth file names.
    """
    standard = Path(sysconfig.get_path("stdlib")).resolve()

    def is_hidden(folder: Path) -> bool:
        if folder == _OURS or folder.name in ("site-packages", "dist-packages"):
            return False
        if folder == standard or folder.name == "lib-dynload":
            return True
        return folder == Path.cwd() or bool(checkout and folder.is_relative_to(checkout))

    folders = (Path(entry).resolve() for entry in sys.path)
    return list(dict.fromkeys(str(f) for f in folders if f.is_dir() and not is_hidden(f)))
