"""Lists the units of a project."""

import functools
from collections.abc import Iterator

from msgspec.structs import replace

from harness.config.costs import cost_limits
from harness.config.inspection import InspectionKeys, merge
from harness.config.project import Project
from harness.config.project_build import BUILD, PROJECT, ProjectBuild
from harness.ops.tiers import Testing
from harness.platforms import TARGETS
from harness.results.units import Unit, role_of


def units_of(project: Project) -> list[Unit]:
    units = [
        Unit(
            kernel.name,
            target,
            instance.name,
            kernel.op,
            instance.takes,
            testing=_on_target(instance.testing, target),
            timing=instance.timing,
            inspection=instance.inspection,
            costs=instance.costs,
            role=role_of(instance),
            custom_op=kernel.custom_op,
            emulation_waivers=instance.emulation_waivers,
            build=kernel.builds.get(target, PROJECT),
        )
        for kernel in project.kernels.values()
        for instance in kernel.instances.values()
        for target in instance.targets
    ]
    units.sort(key=lambda unit: (unit.kernel, list(TARGETS).index(unit.target)))
    of_builds = (unit for each in project.builds.items() for unit in _units_of_build(*each))
    return [*of_builds, *units]


def _on_target(testing: Testing, target: str) -> Testing:
    known = (bug for bug in testing.known if not bug.targets or target in bug.targets)
    return replace(testing, known=tuple(known))


def _units_of_build(name: str, build: ProjectBuild) -> Iterator[Unit]:
    limits = merge(build.inspect, InspectionKeys())
    for target in build.targets:
        unit = functools.partial(Unit, name, target, op=PROJECT, takes={}, build=name)
        yield unit(BUILD, role="build")
        for part in build.libraries if TARGETS[target].has_device_code else ():
            yield unit(part, role="library", inspection=limits, costs=cost_limits(build.costs))
        for part, suite in build.suites.items():
            if target in suite.targets:
                yield unit(part, role="suite", testing=Testing(suite.tier), waivers=suite.waivers)
