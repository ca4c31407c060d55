"""Chooses which of the pins in a repository get a pin file, and says why the others do not."""

import os
import posixpath
import re
from collections.abc import Sequence
from typing import NamedTuple

from packaging.utils import canonicalize_name

from harness.change.location import RepositoryLocation
from harness.commands.init.render import scalar
from harness.commands.init.sources import Sources, is_beside_the_build
from harness.config.bundled import KnownUpstream
from harness.config.document import Document
from harness.config.pin_file import PinFile
from harness.config.pin_reading import read_pin
from harness.config.pins import Pin
from harness.errors import HarnessError, InputError, suggest
from harness.pins.discover import DiscoveredPin, discover
from harness.system.git import GITLINK
from harness.system.urls import canonical

_MOST_PACKAGES = 3  # With more pinned packages, we cannot tell which ones the kernels use.
_BUILD_FORMATS = "gitlink", "cmake", "cpm", "requirement"  # Pin formats that a build reads.
_OWN_NAME = re.compile(r"""(?im)^\s*(?:package_)?name\s*=\s*["']([\w.-]+)["']""")


class ChosenPin(NamedTuple):
    pin: Pin
    text: str  # Of its file in pins/.
    found: DiscoveredPin
    upstream: KnownUpstream | None


class PinChoice(NamedTuple):
    chosen: list[ChosenPin]
    left_out: list[str]  # Each with the reason.
    needs_submodules: bool  # The build seems to use a submodule that is no pin.


def choose_pins(location: RepositoryLocation, sources: Sources, only: Sequence[str]) -> PinChoice:
    found = discover(location.folder, offline=True).pins
    inner = tuple(f"{each.file}/" for each in found if each.form == "gitlink")
    found = [each for each in found if not each.file.startswith(inner)]
    for name in (name for name in only if name not in map(_name, found)):
        raise InputError(f"--pin: no pin '{name}' was found. {suggest(name, map(_name, found))}")

    likelihood, chosen, left_out = _Likelihood(location, sources, found), dict[str, ChosenPin](), []
    for each in sorted(found, key=lambda each: each.form not in _BUILD_FORMATS):
        name, upstream = _name(each), sources.catalog.upstream_of(each.url, each.package)
        is_any_requirement = each.package and each.state != "pinned" and not (upstream or only)
        if name in chosen or (only and name not in only) or is_any_requirement:
            continue
        why = None if each.state == "pinned" or each.is_lower_bound else f"it is {each.state}"
        if not (why or only) and (why := likelihood.why_unlikely(each)):
            why += f". To add it, run `init --pin {name}`"
        if not why:
            try:
                document = Document((text := _pin_text(each)).encode(), f"pins/{name}.yaml")
                pin = read_pin(PinFile(name, document), location.now())
                chosen[name] = ChosenPin(pin, text, each, upstream)
                continue
            except HarnessError as error:
                why = error.message
        left_out.append(f"{each.name} in {each.file}: {why}")

    unpinned = _submodules(location) - {each.pin.submodule for each in chosen.values()}
    needed = any(sources.mention(sources.paths, posixpath.basename(path)) for path in unpinned)
    return PinChoice(list(chosen.values()), left_out, needed)


def _submodules(location: RepositoryLocation) -> set[str]:
    """Includes those outside the project's folder, which `discover` does not list."""
    repository = location.repository
    assert repository
    staged = repository.git.must("ls-files", "--stage", "-z").stdout
    paths = re.findall(rf"(?:^|\0){GITLINK} [^\t]*\t([^\0]*)", staged)
    return {os.path.relpath(repository.top / path, location.folder) for path in paths}


class _Likelihood:
    def __init__(
        self, location: RepositoryLocation, sources: Sources, found: Sequence[DiscoveredPin]
    ) -> None:
        self._sources, self._catalog = sources, sources.catalog
        packaging = sources.text("setup.py") + sources.text("pyproject.toml")
        modules = (path for path in sources.paths if re.fullmatch(r"\w+/__init__\.py", path))
        names = *_OWN_NAME.findall(packaging), *map(posixpath.dirname, modules)
        self._own_packages = set(map(canonicalize_name, names))
        assert location.repository
        origin = location.repository.git.run("remote", "get-url", "origin").stdout.strip()
        self._own_url = origin and canonical(origin)

        # If the files name no submodule at all, they say nothing about any.
        self._used = [each for each in found if each.form == "gitlink" and self._is_used(each)]
        likely = [each for each in found if each.state == "pinned" and not self._why_foreign(each)]
        self._takes_any_package = len(likely) <= _MOST_PACKAGES and all(
            each.package and not self._catalog.upstream_of(None, each.package) for each in likely
        )

    def why_unlikely(self, found: DiscoveredPin) -> str | None:
        if why := self._why_foreign(found):
            return why
        if found.form == "gitlink" and self._used and found not in self._used:
            return "no script or source names it"
        is_known = self._catalog.upstream_of(found.url, found.package)
        if found.package and not (is_known or self._takes_any_package):
            return "it is not known to hold or compile kernels"
        return None

    def _is_used(self, submodule: DiscoveredPin) -> bool:
        known = self._catalog.upstream_of(submodule.url, None)
        word, headers = posixpath.basename(submodule.file), known.headers if known else ()
        return self._sources.mention(self._sources.paths, word, headers)

    def _why_foreign(self, found: DiscoveredPin) -> str | None:
        if found.compiler:
            return "without this pin, both sides are built by the machine's compiler"
        is_own_url = found.url and canonical(found.url) == self._own_url
        if is_own_url or found.package in self._own_packages:
            return "it is this repository itself"
        return "that file is no part of the build" if is_beside_the_build(found.file) else None


def _name(found: DiscoveredPin) -> str:
    return re.sub(r"[^a-z0-9_-]+", "-", found.name.lower()).strip("-")[:64] or "upstream"


def _pin_text(found: DiscoveredPin) -> str:
    keys: dict[str, str | bool | None] = {
        "pypi": found.package,
        "compiler": found.compiler,
        "file": found.file,
        "entry": found.entry,
        "track": found.branch,
        "verify_only": found.form not in _BUILD_FORMATS and not found.compiler,
    }
    lines = (f"{key}: {scalar(value)}\n" for key, value in keys.items() if value)
    return "".join(["# yaml-language-server: $schema=../.harness/pin.schema.json\n", *lines])
