"""A kernel: how an op's implementation is built, and which cases it takes."""

from typing import NamedTuple

from msgspec import Struct

from harness.config.costs import CostLimits
from harness.config.inspection import Inspection
from harness.config.timing import Timing
from harness.config.waivers import Waiver
from harness.ops.custom import CustomOp
from harness.ops.takes import Takes
from harness.ops.tiers import Testing

GENERATED = "(generated)"  # The `pin` of a Location that the `generate` script writes.
OUTPUT_FOLDER = "{out}"


class Location(NamedTuple):
    """A path inside a pin's tree, or inside the project if `pin` is None."""

    pin: str | None
    path: str


class EntryPoint(NamedTuple):
    """A Python function: in a module of the project's build, or in a file of glue."""

    place: str  # A module's name, or a .py file relative to the project.
    function: str

    @property
    def file(self) -> str | None:
        return self.place if self.place.endswith(".py") else None


class Instance(Struct, frozen=True):
    """One variant of a kernel, with the keys that it inherits from the kernel merged in."""

    name: str
    targets: tuple[str, ...]
    takes: Takes
    sources: tuple[Location, ...]
    include: tuple[Location, ...]
    defines: dict[str, str]
    flags: tuple[str, ...]
    link_flags: tuple[str, ...]
    cuda_headers: bool
    generate: tuple[Location | str, ...]  # A script, and its arguments.
    testing: Testing
    timing: Timing
    inspection: Inspection
    costs: CostLimits
    emulation_waivers: tuple[Waiver, ...]
    entry: EntryPoint | None
    aot: EntryPoint | None = None  # The function to compile ahead of time.
    package_pins: tuple[str, ...] = ()  # These two are `packages`.
    requirements: tuple[str, ...] = ()

    @property
    def pins(self) -> list[str]:
        in_paths = (pin for pin, _ in self.locations if pin and pin != GENERATED)
        return sorted({*in_paths, *self.package_pins})

    @property
    def project_paths(self) -> list[str]:
        return [path for pin, path in self.locations if not pin]

    @property
    def locations(self) -> list[Location]:
        words = *self.sources, *self.include, *self.generate
        if self.aot and self.aot.file:
            words += (Location(None, self.aot.file),)
        return [word for word in words if isinstance(word, Location)]


class Kernel(Struct, frozen=True):
    """All paths are relative to the project."""

    name: str
    op: str
    folder: str
    instances: dict[str, Instance]
    saved: dict[str, str]  # The files of saved inputs, by name.
    paths: tuple[str, ...]  # Other files that the kernel depends on.
    description: str  # The path of its kernel.yaml.
    op_file: str | None  # Only for a custom op.
    custom_op: CustomOp | None
    builds: dict[str, str]  # For each target of an entry point, the build that it runs in.
