"""Every config key, and what stops a change from loosening the gate with it.

A row has a kind of config file, some of its keys, and their guard.
An entry of `builds` has the keys of `build` and `suites`, under the same guards.
A test fails for any key that has no row.
"""

import operator
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from harness.codes import Code
from harness.config.pins import Policy
from harness.policy import kernels, losses
from harness.policy.kernels import Precedent
from harness.policy.losses import ComparedProjects
from harness.results.checks import Check, Result
from harness.results.units import Unit


class KeepsValue(NamedTuple):
    """The stricter of base's and head's value applies."""

    stricter: Callable[[Any, Any], Any]


class KeepsUnit(NamedTuple):
    """A function gives the unit the stricter value of the key. These rows apply in order."""

    stricter: Callable[[Precedent, Unit], Unit]
    # The keys to report if the unit changes. Default: the first key of the row.
    reports: Callable[[Precedent, Unit, Unit], Iterable[str]] | None = None


class Reports(NamedTuple):
    """Base's value applies because the code reads both sides. The edit is only reported."""

    find: Callable[[ComparedProjects], Iterable[str]]


class Blocks(NamedTuple):
    """Base's value cannot apply, so the edit blocks until a maintainer accepts it."""

    verb: Literal["removes", "edits"]
    find: Callable[[ComparedProjects], Iterable[str]]


class Harmless(NamedTuple):
    why: str


Guard = KeepsValue | KeepsUnit | Reports | Blocks | Harmless
_OF_BASE = KeepsValue(lambda base, head: base)
_ONLY_IF_BOTH = KeepsValue(operator.and_)
_ONLY_THE_COMMON = KeepsValue(kernels.common)
_REMOVES_UNITS = Blocks("removes", losses.removed_units)
_UNDER_TEST = Harmless("It describes the code under test, which the gate then checks.")
_VERIFIED = Harmless("Another value is a moved pin, which the verify stage checks.")


GUARDS: list[tuple[str, str, Guard]] = [
    ("kernel", "takes", KeepsUnit(kernels.keep_features, lambda *_: ["features"])),
    ("kernel", "timing.cases", KeepsUnit(kernels.keep_timed_cases)),
    ("kernel", "timing.cases", KeepsUnit(kernels.mark_added_cases, lambda *_: [])),
    ("kernel", "cases", KeepsUnit(kernels.keep_cases)),
    ("kernel", "tier", KeepsUnit(kernels.keep_tier)),
    ("kernel", "tile", KeepsUnit(kernels.keep_tile, lambda *_: [])),  # Both tiles are tested.
    ("kernel", "multiple", KeepsUnit(kernels.keep_multiple)),
    ("kernel", "bitwise", KeepsUnit(kernels.keep_bitwise)),
    ("kernel", "tolerance", KeepsUnit(kernels.keep_tolerance)),
    ("kernel", "known", KeepsUnit(kernels.keep_known)),
    ("kernel", "timing.waivers", KeepsUnit(kernels.keep_timing_waivers)),
    (
        "kernel",
        "timing.limits timing.threshold timing.floor timing.launch_threshold timing.launch_floor",
        KeepsUnit(kernels.keep_timing_limits, kernels.looser_bounds),
    ),
    ("kernel", "inspect.spill_growth", KeepsUnit(partial(kernels.keep_limit, "spill_growth"))),
    ("kernel", "inspect.occupancy_loss", KeepsUnit(partial(kernels.keep_limit, "occupancy_loss"))),
    ("kernel", "inspect.waivers", KeepsUnit(kernels.keep_inspection_waivers)),
    *(
        ("kernel", f"costs.{key}", KeepsUnit(partial(kernels.keep_cost_limit, key)))
        for key in ("memory_growth", "code_growth", "compile_growth")
    ),
    ("kernel", "costs.waivers", KeepsUnit(kernels.keep_cost_waivers)),
    ("kernel", "emulation.waivers", KeepsUnit(kernels.keep_emulation_waivers)),
    ("kernel", "paths", Reports(losses.dropped_kernel_paths)),
    ("kernel", "op draft entry aot targets takes instances", _REMOVES_UNITS),
    ("kernel", "build", Blocks("removes", losses.moved_entries)),
    ("kernel", "cases", Blocks("removes", losses.dropped_inputs)),
    ("kernel", "op cases", Blocks("edits", losses.edited_references)),
    ("kernel", "packages", _UNDER_TEST),
    ("kernel", "sources include defines flags link_flags generate cuda_headers", _UNDER_TEST),
    ("harness", "timing.gpu_threshold timing.cpu_threshold timing.floor", KeepsValue(min)),
    ("harness", "timing.launch_threshold timing.launch_floor", KeepsValue(min)),
    # These choose where the code runs, and what runs before the step that has the credentials.
    ("harness", "build_on build.build_on targets.*.runs_on targets.*.build_on", _OF_BASE),
    ("harness", "targets.*.container targets.*.container_options", _OF_BASE),
    ("harness", "targets.*.python targets.*.setup", _OF_BASE),
    ("harness", "targets.*.emulate", _OF_BASE),  # Emulation replaces a GPU, and times nothing.
    ("harness", "targets.*.advisory", _ONLY_IF_BOTH),
    ("harness", "targets.*.shards", Harmless("Every case still runs in some shard.")),
    ("harness", "paths", KeepsValue(lambda base, head: kernels.union(head, base))),
    (
        "harness",
        "timeouts.case timeouts.compile timeouts.build timeouts.suite timeouts.jit "
        "targets.*.minutes",
        Harmless("Work that runs out of time never passes, and slow work is timed."),
    ),
    ("harness", "build.command build.overrides.*.command suites.*.command", _UNDER_TEST),
    ("harness", "build.targets build.libraries suites.*.targets", _REMOVES_UNITS),
    (
        "harness",
        "build.pins build.env build.patched build.modules build.jit_caches build.paths "
        "build.ignore build.libraries build.overrides.*.pins build.overrides.*.env",
        Blocks("removes", losses.weaker_builds),
    ),
    ("harness", "build.env build.overrides.*.env", Reports(losses.new_secrets)),
    ("harness", "suites.*.waivers", KeepsUnit(kernels.keep_suite_waivers)),
    ("harness", "suites.*.paths", Harmless("A change is matched against both sides' paths.")),
    (
        "harness",
        "suites.*.tier "
        "build.inspect.spill_growth build.inspect.occupancy_loss build.inspect.waivers "
        "build.costs.memory_growth build.costs.code_growth build.costs.compile_growth "
        "build.costs.waivers",
        Harmless("Suites and libraries are units, so the kernel's rows above guard them too."),
    ),
    ("pin", "track tags", _OF_BASE),
    ("pin", "licence", KeepsValue(lambda base, head: "block" if base == "block" else head)),
    ("pin", "verify_only", _ONLY_IF_BOTH),
    ("pin", "skip_submodules waivers", _ONLY_THE_COMMON),
    ("pin", "git commit pypi compiler version sha256 subdir file entry pattern", _VERIFIED),
    ("pin", "follow", Harmless("It only chooses the value that `pins bump` proposes.")),
    ("waivers", "waivers", _ONLY_THE_COMMON),
]


def pin_policy_in_force(before: Policy, proposed: Policy, accept: bool) -> Policy:
    return proposed if accept else replace(proposed, **stricter_values("pin", before, proposed))


def stricter_values(file: str, base: Struct, head: Struct, prefix: str = "") -> dict[str, Any]:
    """Returns the value in force for each field that head loosens. `prefix` + field is its key."""
    found = {}
    for name in head.__struct_fields__:
        for row_file, keys, guard in GUARDS:
            if isinstance(guard, KeepsValue) and row_file == file and prefix + name in keys.split():
                found[name] = guard.stricter(getattr(base, name), getattr(head, name))
    return {name: value for name, value in found.items() if value != getattr(head, name)}


def needs_acceptance(edit: str, command: str) -> Result:
    remedy = f"A maintainer can give `{command} --accept-policy`, or the label accept-policy"
    message = f"this change {edit}. {remedy}"
    return Result.of(Check("plan", rule="policy"), Code.POLICY_LOOSENED, message)
