"""Returns a pin's tree from the cache, and downloads the tree first if the cache lacks it.

The downloaders are imported inside functions: they are slow to import, and a cache hit needs none.
"""

import functools
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from harness.codes import Code
from harness.config.pins import CompilerPin, GitPin, Pin, ReleasePin
from harness.config.values import is_commit
from harness.errors import InputError, UnavailableError
from harness.platforms import COMPILERS
from harness.platforms.toolchain import Wheel
from harness.results.provenance import ResolvedPin
from harness.system.cache import Cache
from harness.system.files import hash_value
from harness.system.secrets import without_credentials
from harness.upstream.refs import Sightings


class Source(NamedTuple):
    tree: Path  # With the pin's `subdir` applied.
    resolved: ResolvedPin
    whole: Path  # Without `subdir` applied.


class Fetcher:
    def __init__(self, cache: Cache, offline: bool, git_stores: Path | None = None) -> None:
        self._cache, self._offline, self._git_stores = cache, offline, git_stores

    def fetch(self, pin: Pin) -> Source:
        if isinstance(pin, CompilerPin):
            return self._compiler(pin)
        tree, resolved = self._commit(pin) if isinstance(pin, GitPin) else self._release(pin)
        if not (tree / pin.subdir).is_dir():
            message = f"{pin.origin}: {pin.name} {pin.revision} has no folder '{pin.subdir}'"
            raise InputError(f"{message}, which is the pin's `subdir`", Code.BAD_PIN)
        if pin.patches:
            name = f"patched-{len(pin.patches)}-{hash_value([tree.name, pin.subdir, pin.patches])}"
            tree = self._cache.ensure("sources", name, functools.partial(_patch, pin, tree))
            resolved = replace(resolved, revision=f"{resolved.revision}+patched")
        return Source(tree / pin.subdir, resolved, tree)

    def toolchain(
        self, name: str, contents: object, install: Callable[[Path], object], label: str = ""
    ) -> Path:
        def fill(folder: Path) -> None:
            self._need_network(label or name)
            install(folder)

        entry = f"{name}-{hash_value(contents)[:16]}"
        if not self._cache.path("toolchains", entry).is_dir():
            self._need_network(label or name)  # Before any write, since `doctor` must not write.
        return self._cache.ensure("toolchains", entry, fill)

    def compiled(self, name: str, contents: object, make: Callable[[Path], object]) -> Path:
        return self._cache.ensure("toolchains", f"{name}-{hash_value(contents)[:16]}", make)

    def unpack_wheel(self, wheel: Wheel, folder: Path) -> None:
        pin = ReleasePin(name=wheel.project, origin="the toolchain", **wheel._asdict())
        try:
            self._download(pin, folder)
        except InputError as error:  # A missing toolchain wheel is not the project's fault.
            raise UnavailableError(Code.NO_COMPILER, error.message) from None

    def _compiler(self, pin: CompilerPin) -> Source:
        """The tree is the compiler's toolkit."""
        compiler = COMPILERS[pin.compiler]
        release = self._release(pin)[0] if compiler.package else None
        try:
            toolkit = compiler.toolkit(pin.version, self, release)
        except InputError as error:
            raise InputError(f"{pin.origin}: {error.message}", error.code) from None
        return Source(toolkit, ResolvedPin(pin.project, pin.version), toolkit)

    def _commit(self, pin: GitPin) -> tuple[Path, ResolvedPin]:
        written, pin = pin.revision, replace(pin, revision=self._resolve(pin))

        def fill(folder: Path) -> None:
            self._need_network(f"{pin.name} {pin.revision}")
            from harness.fetch.commit import download_commit

            download_commit(pin, folder, self._git_stores)

        skipped = sorted(pin.policy.skip_submodules)
        state = hash_value([pin.revision, skipped]) if skipped else pin.revision
        tree = self._cache.ensure("sources", f"git-{state}", fill)
        ref = written if written != pin.revision else None
        return tree, ResolvedPin(without_credentials(pin.url), pin.revision, ref=ref)

    def _resolve(self, pin: GitPin) -> str:
        if is_commit(pin.revision.lower()):
            return pin.revision.lower()
        seen = Sightings(self._cache, pin.url)
        if self._offline and (commit := seen.latest(pin.revision)):
            return commit
        self._need_network(f"{pin.name} {pin.revision}")
        from harness.upstream.history import resolve_remotely

        return seen.record(resolve_remotely(pin, self._cache))

    def _release(self, pin: ReleasePin) -> tuple[Path, ResolvedPin]:
        prefix = f"{pin.project}-{pin.version}-"
        sha256 = pin.sha256 or self._learn_sha256(pin, prefix)
        exact = replace(pin, sha256=sha256)
        tree = self._cache.ensure("sources", prefix + sha256, lambda to: self._download(exact, to))
        return tree, ResolvedPin(pin.project, pin.version, sha256)

    def _learn_sha256(self, pin: ReleasePin, prefix: str) -> str:
        """For a pin with no sha256: uses the version's only cached file, or else downloads one."""
        cached = list(self._cache.path("sources").glob(prefix + "[0-9a-f]" * 64))
        if len(cached) == 1:
            return cached[0].name.removeprefix(prefix)
        with self._cache.scratch() as scratch:
            (scratch / "entry").mkdir()
            sha256 = self._download(pin, scratch / "entry")
            self._cache.ensure("sources", prefix + sha256, (scratch / "entry").replace)
        return sha256

    def _download(self, pin: ReleasePin, folder: Path) -> str:
        self._need_network(f"{pin.name} {pin.revision}")
        from harness.fetch.release import download_release

        return download_release(pin, folder)

    def _need_network(self, wanted: str) -> None:
        if self._offline:
            message = f"{wanted} is not in the cache, and --offline was given"
            raise UnavailableError(Code.OFFLINE, message)


def _patch(pin: Pin, tree: Path, copy: Path) -> None:
    source, folder = tree / pin.subdir, copy / pin.subdir
    shutil.copytree(
        source, folder, symlinks=True, copy_function=shutil.copyfile, dirs_exist_ok=True
    )
    for patch in pin.patches:
        content, old = (folder / patch.file).read_bytes(), patch.old.encode()
        if content.count(old) != 1:
            raise InputError(f"a patch does not fit {patch.file} of {pin.name} {pin.revision}")
        (folder / patch.file).write_bytes(content.replace(old, patch.new.encode()))
