"""Installs one side's packages into a folder of the cache. What our own Python has is reused."""

import functools
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from harness.build.builder import BuildContext
from harness.build.diagnostics import Broken, Diagnosis, require_network
from harness.build.project.private_packages import for_installers, private_releases
from harness.codes import Code
from harness.config.pins import ReleasePin
from harness.errors import UnavailableError
from harness.fetch.fetcher import Fetcher
from harness.system import capacity, process, progress
from harness.system.secrets import mask
from harness.system.text import one_line, printable, some_of
from harness.system.virtualenv import VirtualEnv, inherited_path


class _ArchiveInfo(Struct):
    hashes: dict[str, str] = {}


class _DownloadInfo(Struct):
    url: str
    archive_info: _ArchiveInfo = msgspec.field(default_factory=_ArchiveInfo)


class _Metadata(Struct):
    name: str


class _Installed(Struct):
    download_info: _DownloadInfo
    metadata: _Metadata


class _PipReport(Struct):
    install: list[_Installed]


class _UnresolvableError(Exception):
    def __init__(self, output: str) -> None:
        self.output = output


class SidePackages(NamedTuple):
    pins: Sequence[ReleasePin]
    requirements: Sequence[str]
    context: BuildContext

    @property
    def wanted(self) -> list[str]:
        return sorted([*map(_requirement, self.pins), *self.requirements])

    @property
    def identity(self) -> object:
        return self.wanted, [pin.sha256 for pin in self.pins], our_packages()

    def install(self) -> Path | Broken:
        """Returns the folder, which the cache may have. Raises UnavailableError."""
        fetcher = Fetcher(self.context.cache, self.context.offline)
        try:
            if not self.wanted:
                return fetcher.compiled("packages", None, lambda _: None)
            label = f"the environment with {some_of(self.wanted)}"
            return fetcher.toolchain("packages", self.identity, self._fill, label)
        except _UnresolvableError as error:
            lines = [line for line in error.output.splitlines() if line.strip()] or ["no message"]
            cause = next((line for line in lines if line.startswith("ERROR")), lines[-1])
            line = f"pip cannot install `packages`: {one_line(cause.removeprefix('ERROR: '))}"
            return Broken(Diagnosis(line, "\n".join(lines[-12:])), error.output)

    def _fill(self, folder: Path) -> None:
        """Takes only wheels, so that installing runs no package's code."""
        python, report = VirtualEnv(folder.with_name("env"), ()), folder.with_name("report.json")
        python.attach()
        links = private_releases(self.pins, self.context.cache, self.context.offline)
        variables = python.variables() | for_installers(links, {})
        options = "--only-binary=:all:", "--disable-pip-version-check", "--report", str(report)
        command = [str(python.program), "-P", "-m", "pip", "install", *options, "--", *self.wanted]
        timeout = self.context.sides.head.settings.timeouts.build
        with progress.task(f"install {some_of(self.wanted)}"):
            finished = process.run(command, env=variables, timeout=timeout)
        if finished.returncode:
            capacity.require_disk_space(folder)
            require_network(finished.output)
            raise _UnresolvableError(mask(printable(finished.output)))
        for each in msgspec.json.decode(report.read_bytes(), type=_PipReport).install:
            _require_pinned_file(each, self.pins)
        python.detach()
        python.packages.replace(folder)


@functools.cache
def our_packages() -> list[str]:
    """Identifies this Python, and the packages on which a side's own packages fall back."""
    names = (name for folder in inherited_path() for name in os.listdir(folder))  # noqa: PTH208
    return [sys.version, *sorted(name for name in names if name.endswith(".dist-info"))]


def _requirement(pin: ReleasePin) -> str:
    extras = f"[{','.join(pin.holder.extras)}]" if pin.holder and pin.holder.extras else ""
    return f"{pin.project}{extras}=={pin.version}"


def _require_pinned_file(installed: _Installed, pins: Sequence[ReleasePin]) -> None:
    """A release with a wheel for each Python has many hashes, of which a pin holds only one."""
    from packaging.utils import canonicalize_name

    download = installed.download_info
    found = download.archive_info.hashes.get("sha256")
    for pin in (pin for pin in pins if pin.project == canonicalize_name(installed.metadata.name)):
        if pin.sha256 and found not in (None, pin.sha256) and download.url.endswith("-any.whl"):
            message = f"pip found a wheel of {pin.project} {pin.version} with the sha256 {found}"
            raise UnavailableError(Code.DAMAGED_DOWNLOAD, f"{message}, which is not the pinned one")
