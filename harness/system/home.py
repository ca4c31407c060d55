"""A home and a temporary folder for one side alone.

A JIT keeps its kernels in one of the two, often under a name that ignores the source. If the sides
shared them, head could run the kernels of base.
"""

import contextlib
import os
import re
import shutil
import tempfile
from pathlib import Path

TEMPORARY_PREFIX = "kh-side-"
PRIVATE_VARIABLES = {"HOME", "XDG_CACHE_HOME", "TMPDIR"}
# What a side still finds in its home: tools, their settings, and caches that go by content.
_SHARED = (
    *(".gitconfig", ".config/git", ".pip", ".config/pip", ".config/uv", ".condarc", ".conda"),
    *(".local/bin", ".local/lib", ".local/share/uv", ".pyenv", ".asdf", ".rustup"),
    *(".cargo/bin", ".cargo/config.toml", ".cargo/registry", ".cargo/git"),
    *(".ccache", ".config/ccache", ".config/sccache"),
)
_SHARED_CACHES = "ccache", "sccache", "pip", "uv", "huggingface/hub", "torch/hub"
_NAMES_A_CACHE = re.compile(r"CACHE|(?:^|_)JIT(?:_|$)|_WORKSPACE_BASE$")
_GOES_BY_CONTENT = re.compile(
    r"(?:S?CCACHE|PIP|UV|CPM|CONDA|HF|HUGGINGFACE|TRANSFORMERS|RUNNER|KERNEL_HARNESS)_"
)


def private_folders(home: Path, temporary: Path) -> dict[str, str]:
    """Makes both folders, and returns the variables that send a program there."""
    real_home = Path(os.path.expanduser("~"))  # noqa: PTH111 - Path's raises if there is none.
    real_cache = Path(os.environ.get("XDG_CACHE_HOME") or real_home / ".cache")
    for folder in (home / ".cache", temporary):
        folder.mkdir(parents=True, exist_ok=True)
    for name in filter(shutil.which, ("ccache", "sccache")):  # Else each side would start its own.
        with contextlib.suppress(OSError):
            (real_cache / name).mkdir(parents=True, exist_ok=True)
    for name in _SHARED:
        _link(home / name, real_home / name)
    for name in _SHARED_CACHES:
        _link(home / ".cache" / name, real_cache / name)

    shared_places = real_home, real_cache, Path(tempfile.gettempdir())
    inherited_caches = {
        name: str(home / ".cache" / name.lower())
        for name, value in os.environ.items()
        if _NAMES_A_CACHE.search(name)
        and not _GOES_BY_CONTENT.match(name)
        and any(Path(value).is_relative_to(place) for place in shared_places)
        and not os.path.isfile(value)  # noqa: PTH113 - Path's raises on long text.
    }
    for folder_name in inherited_caches.values():
        Path(folder_name).mkdir(exist_ok=True)
    return inherited_caches | {
        "HOME": str(home),
        "XDG_CACHE_HOME": str(home / ".cache"),
        "XDG_DATA_HOME": str(home / ".local/share"),
        "XDG_STATE_HOME": str(home / ".local/state"),
        **dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(temporary)),
    }


def _link(link: Path, target: Path) -> None:
    if os.path.exists(target) and not os.path.lexists(link):  # noqa: PTH110 - It may be forbidden.
        link.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):  # Another lane was first.
            link.symlink_to(target)
