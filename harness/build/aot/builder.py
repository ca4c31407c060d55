"""The builder for kernels that are written in Python: install, trace, and then compile as usual."""

import posixpath
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

from msgspec.structs import replace

from harness.build.aot.environment import install
from harness.build.aot.request import SOURCE, TraceRequest
from harness.build.aot.tracer import Tracer
from harness.build.builder import Attempt, instance_on
from harness.build.compiled.builder import Compilation, CompiledBuilder, Generation
from harness.build.compiled.compiler import parallel_jobs
from harness.build.compiled.recipe import in_sandbox
from harness.build.diagnostics import Broken, Diagnosis
from harness.config.kernels import GENERATED, Instance, Location
from harness.config.pins import ReleasePin
from harness.config.project import Project
from harness.config.timing import Timing
from harness.platforms.toolchain import GIB
from harness.results.checks import Side
from harness.results.units import Unit

_PEAK_MEMORY = 2 * GIB


class AotBuilder(CompiledBuilder):
    def download_tools(self, units: Sequence[Unit]) -> None:
        super().download_tools(units)
        for unit in units:
            for project in self._sides.projects().values():
                if (instance := project.instance(unit.kernel, unit.instance)) and instance.aot:
                    self._packages(project, instance, unit)

    def _prepare_all(self, wanted: Sequence[tuple[Unit, Side]]) -> list[Compilation | Attempt]:
        with ThreadPoolExecutor(self._context.jobs or parallel_jobs(_PEAK_MEMORY)) as pool:
            return list(pool.map(lambda each: self._prepare(*each), wanted))

    def _generate(self, unit: Unit, side: Side, roots: dict[str, Path]) -> Generation | Broken:
        project, _, instance = instance_on(side, unit, self._sides)
        if isinstance(packages := self._packages(project, instance, unit), Broken):
            return packages
        assert instance.aot
        place, function = instance.aot
        glue_folder = [f"project/{posixpath.dirname(place)}"] if instance.aot.file else []
        op_file = self._sides.head.kernels[unit.kernel].op_file  # Both sides get head's cases.
        request = TraceRequest(
            unit=_with_only_its_cases(unit),
            takes=instance.takes,
            place=f"project/{place}" if instance.aot.file else place,
            function=function,
            defines=instance.defines,
            import_path=(*glue_folder, *map(in_sandbox, instance.include)),
            op_file=op_file and f"op/{posixpath.basename(op_file)}",
        )
        links = roots | ({"op": (self._sides.head.root / op_file).parent} if op_file else {})
        label = f"{unit.label} ({self._sides.label(side)})"
        tracer = Tracer(
            self._context.cache, self._timeout, self._sides.location.now().snapshot.top.resolve()
        )
        traced = tracer.trace(label, request, packages, links)
        if isinstance(traced, Broken):
            return traced
        as_compiled = replace(
            instance,
            sources=(Location(GENERATED, SOURCE),),
            include=(),
            defines={},
            link_flags=tuple(f"generated/{name}" for name in traced.linked),
        )
        compiler = " and ".join(traced.compilers)
        return Generation(as_compiled, traced.folder, traced.read, compiler, traced.seconds)

    def _packages(self, project: Project, instance: Instance, unit: Unit) -> Path | Broken:
        pins = [project.pins[name] for name in instance.package_pins]
        releases = [pin for pin in pins if isinstance(pin, ReleasePin)]
        if others := [pin.name for pin in pins if pin not in releases]:
            advice = f"Put {others[0]}:PATH in `include`"
            return Broken(
                Diagnosis(f"pip cannot install the git pin {others[0]}. {advice}", ""), ""
            )
        lacks_torch = unit.custom_op and not find_spec("torch")  # A custom op's file needs it.
        needed = [*instance.requirements, *(["torch"] if lacks_torch else [])]
        return install(releases, needed, self._context)


BUILDER = AotBuilder


def _with_only_its_cases(unit: Unit) -> Unit:
    """Leaves out what has no effect on the trace, so that an edit of a waiver compiles nothing."""
    timing = Timing(cases=unit.timing.cases)
    names = unit.kernel, unit.target, unit.instance, unit.op
    return Unit(*names, unit.takes, testing=unit.testing, timing=timing, custom_op=unit.custom_op)
