"""Sets ccache up for the project's build, so that a change recompiles only what it reaches.

A wrong hit would test the old code and pass, so ccache's shortcuts are all turned off.
"""

import os
import shlex
import shutil
import sysconfig
from collections.abc import Mapping
from pathlib import Path

from harness.build.project.environment_key import NAMING_TOOLKITS, USUAL_TOOLKITS, tools_key
from harness.errors import UnavailableError
from harness.platforms import TARGETS
from harness.platforms.toolchain import Packages
from harness.results.workspace import Workspace
from harness.system import conda, progress
from harness.system.cache import Cache
from harness.system.contents import Contents
from harness.system.files import hash_value

_PACKAGE = "ccache 4.14.*"
_SOURCES = ".c", ".cc", ".cpp", ".cxx", ".cu", ".hip"
# nvcc and hipcc are not here, because torch finds the toolkit from their place on PATH.
_HOST_COMPILERS = "cc", "c++", "gcc", "g++", "clang", "clang++"
_LAUNCHERS = [f"CMAKE_{language}_COMPILER_LAUNCHER" for language in ("C", "CXX", "CUDA", "HIP")]
_PREPROCESS = "kernel-harness-preprocess"
_SAFE_SETTINGS = {
    "CCACHE_NODIRECT": "1",  # The direct mode misses a new header that hides an old one.
    "CCACHE_NODEPEND": "1",
    "CCACHE_SLOPPINESS": "",
    "CCACHE_PREFIX_CPP": _PREPROCESS,
}


def find_ccache(contents: Contents, env: Mapping[str, str], packages: Packages) -> Path | None:
    """Returns None if the build has no use for ccache, or if it cannot be had."""
    if "CCACHE_DISABLE" in env or os.environ.get("CCACHE_DISABLE"):
        return None
    if installed := shutil.which("ccache"):
        return Path(installed).resolve()
    if shutil.which("sccache") or not any(path.endswith(_SOURCES) for path in contents.files):
        return None

    def install(prefix: Path) -> None:
        with progress.task("download ccache"):
            conda.install("ccache", [_PACKAGE], prefix)

    try:
        return packages.toolchain("ccache", _PACKAGE, install) / "bin" / "ccache"
    except UnavailableError as error:
        progress.say(f"warning: building with no compiler cache: {error.message}")
        return None


def objects_folder(cache: Cache) -> Path:
    return cache.path("objects", "ccache")


def set_up(
    ccache: Path, workspace: Workspace, variables: Mapping[str, str], cache: Cache
) -> dict[str, str]:
    """Returns the variables to add, so that the build's compiles go through ccache."""
    (folder := workspace.python.root / "ccache").mkdir()
    launcher, scripts = folder / "ccache", Path(__file__).parent
    _write_script(launcher, (scripts / "launch.sh").read_text())
    _write_script(folder / _PREPROCESS, (scripts / "preprocess.sh").read_text())
    usual = (str(sysconfig.get_config_var(name)).split()[0] for name in ("CC", "CXX"))
    for name in {*_HOST_COMPILERS, *(Path(program).name for program in usual)}:
        if real := shutil.which(name, path=variables["PATH"]):
            call = shlex.join([str(launcher), real])
            _write_script(folder / name, f'#!/bin/sh\nexec {call} "$@"\n')

    defaults = {
        "CCACHE_DIR": str(objects_folder(cache)),
        "CCACHE_MAXSIZE": "3G",
        **dict.fromkeys(_LAUNCHERS, str(launcher)),
        **_for_torch(workspace, folder),
    }
    return {
        **{
            name: value for name, value in defaults.items() if name not in {*os.environ, *variables}
        },
        **_SAFE_SETTINGS,
        "HARNESS_CCACHE": str(ccache),
        "PATH": f"{folder}{os.pathsep}{variables['PATH']}",
        "CCACHE_NAMESPACE": hash_value([tools_key(), *map(variables.get, NAMING_TOOLKITS)])[:16],
        # Each workspace has another path, which must not count.
        "CCACHE_BASEDIR": workspace.root,
        "CCACHE_NOHASHDIR": "1",
    }


def _for_torch(workspace: Workspace, folder: Path) -> dict[str, str]:
    """The script looks where torch would, and only as it runs: the build may set CUDA_HOME."""
    name = TARGETS[workspace.target].platform.torch_compiler
    usual = os.pathsep.join(f"{toolkit}/bin" for toolkit in USUAL_TOOLKITS)
    if not name or not (shutil.which(name) or shutil.which(name, path=usual)):
        return {}
    named = "".join(f"${{{variable}:+${variable}/bin:}}" for variable in NAMING_TOOLKITS)
    compiler = f'"$(PATH={named}$PATH:{usual} command -v {name})"'
    _write_script(folder / "device-compiler", f'#!/bin/sh\nexec ccache {compiler} "$@"\n')
    return {"PYTORCH_NVCC": str(folder / "device-compiler")}


def _write_script(file: Path, text: str) -> None:
    file.write_text(text)
    file.chmod(0o755)
