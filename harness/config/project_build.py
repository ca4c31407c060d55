"""The builds and suites of harness.yaml: the project's existing build and test commands."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from msgspec import Struct, field
from msgspec.structs import replace

from harness.config.annotations import Verbatim
from harness.config.costs import CostKeys
from harness.config.inspection import InspectionKeys
from harness.config.pins import Pin
from harness.config.values import (
    Name,
    PathPattern,
    RunnerLabel,
    ShellCommand,
    inner_path,
    matching,
    read_paths,
    require_among,
)
from harness.config.waivers import SuiteWaiver
from harness.ops.tiers import Tier
from harness.platforms import TARGETS, TargetName

if TYPE_CHECKING:  # `gate` needs this module, and YAML is slow to import.
    from harness.config.document import Document

# In results and flags, a build's name stands in the place of a kernel. The build itself is the
# instance BUILD, and each suite and library is another. The key `build` has the name PROJECT.
PROJECT, BUILD = "project", "build"
JUNIT_VARIABLE = "HARNESS_JUNIT"


def _check_library(text: str) -> str:
    path = inner_path(text)
    if path == "." or any("**" in part and part != "**" for part in path.split("/")):
        raise ValueError(f"'{text}' is not a file pattern. `**` stands for folders: a/**/*.so")
    return path


_LibraryPattern = Annotated[Verbatim, _check_library]
_VariableName = Annotated[Verbatim, matching(r"[A-Za-z_]\w*", "the name of a variable")]
_ModuleName = Annotated[Verbatim, matching(r"[A-Za-z_]\w*", "the name of a top-level module")]


class Override(Struct, frozen=True):
    command: ShellCommand | None = None
    pins: tuple[Name, ...] | None = None
    env: dict[_VariableName, Verbatim] = {}


class BuildKeys(Struct, frozen=True):
    command: ShellCommand | None = None
    targets: tuple[TargetName, ...] = ()
    pins: tuple[Name, ...] | None = None  # Default: every pin that is not `verify_only`.
    patched: tuple[Name, ...] = ()
    env: dict[_VariableName, Verbatim] = {}
    modules: tuple[_ModuleName, ...] = ()
    jit_caches: tuple[_VariableName, ...] = ()
    paths: tuple[PathPattern, ...] = ()  # Default: the whole repository.
    ignore: tuple[PathPattern, ...] = ()
    build_on: tuple[RunnerLabel, ...] = ()  # Default: the target's builder.
    libraries: dict[Name, _LibraryPattern] = {}
    inspect: InspectionKeys = field(default_factory=InspectionKeys)
    costs: CostKeys = field(default_factory=CostKeys)
    overrides: dict[TargetName, Override] = {}


class Suite(Struct, frozen=True):
    command: ShellCommand
    targets: tuple[TargetName, ...] = ()
    tier: Tier = "smoke"
    paths: tuple[PathPattern, ...] = ()
    waivers: tuple[SuiteWaiver, ...] = ()


class ProjectBuild(BuildKeys, frozen=True):
    """An entry of `builds`. The keys `build` and `suites` together make the entry PROJECT."""

    suites: dict[Name, Suite] = {}

    def on(self, target: str) -> "ProjectBuild":
        override = self.overrides.get(target, Override())
        pins = self.pins if override.pins is None else override.pins
        command, env = override.command or self.command, self.env | override.env
        return replace(self, command=command, pins=pins, env=env, overrides={})


def place_of(name: str) -> str:
    """Returns the key of harness.yaml that describes the build."""
    return "build" if name == PROJECT else f"builds.{name}"


def settle(
    document: "Document",
    name: str,
    build: ProjectBuild,
    entry_targets: Collection[str],
    pins: Mapping[str, Pin],
    root: Path | None,
) -> ProjectBuild:
    """Checks a build, and returns it with every default filled in."""
    at = tuple(place_of(name).split("."))
    suites_at = ("suites",) if name == PROJECT else (*at, "suites")
    require_among(document, pins, build.pins or (), "pin", *at, "pins")
    require_among(document, pins, build.patched, "pin", *at, "patched")
    for target, override in build.overrides.items():
        require_among(document, pins, override.pins or (), "pin", *at, "overrides", target, "pins")
    for keys, named in ((suites_at, build.suites), ((*at, "libraries"), build.libraries)):
        for part in named:
            if part == BUILD or (part in build.suites and part in build.libraries):
                raise document.error(f"the name '{part}' is taken. Choose another", *keys, part)

    usual, suites = build.targets or tuple(entry_targets) or ("cpu",), {}
    for part, suite in build.suites.items():
        paths = read_paths(document, suite.paths, root, ".", *suites_at, part)
        suites[part] = replace(suite, targets=_in_order(suite.targets or usual), paths=paths)
    used = [*build.targets, *entry_targets, *(t for each in suites.values() for t in each.targets)]
    targets = _in_order(used or usual)
    require_among(document, targets, build.overrides, "target of this build", *at, "overrides")
    if build.libraries and not any(TARGETS[target].has_device_code for target in targets):
        message = "`libraries` are inspected for their device code, and `targets` has no GPU"
        raise document.error(message, *at, "libraries")
    usual_pins = tuple(pin.name for pin in pins.values() if not pin.policy.verify_only)
    return replace(
        build,
        targets=targets,
        pins=usual_pins if build.pins is None else build.pins,
        paths=read_paths(document, build.paths, root, ".", *at),
        ignore=read_paths(document, build.ignore, None, ".", *at),
        suites=suites,
    )


def _in_order(targets: Collection[str]) -> tuple[str, ...]:
    return tuple(name for name in TARGETS if name in targets)
