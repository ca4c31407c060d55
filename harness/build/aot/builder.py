"""The builder for kernels that are written in Python: install, trace, and then compile as usual."""

import functools
import posixpath
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

from msgspec.structs import astuple, replace

from harness.build.aot.environment import SidePackages
from harness.build.aot.request import SOURCE, TraceAnswer, TraceRequest
from harness.build.aot.tracer import FunctionTracer
from harness.build.builder import Attempt, BuildContext, instance_on
from harness.build.compiled.builder import Compilation, CompiledBuilder, Generation
from harness.build.compiled.compiler import parallel_jobs
from harness.build.compiled.recipe import in_sandbox
from harness.build.diagnostics import Broken, Diagnosis, user_paths
from harness.config.kernels import GENERATED, Instance, Location
from harness.config.pins import ReleasePin
from harness.config.project import Project
from harness.config.timing import Timing
from harness.errors import InputError
from harness.platforms.toolchain import GIB
from harness.results.checks import Side
from harness.results.units import Unit
from harness.system.text import one_line, printable

_PEAK_MEMORY = 2 * GIB


class AotBuilder(CompiledBuilder):
    def __init__(self, context: BuildContext) -> None:
        super().__init__(context)
        self._answers = dict[tuple[str, Side], TraceAnswer]()

    def download_tools(self, units: Sequence[Unit]) -> None:
        super().download_tools(units)
        for unit in units:
            for project in self._sides.projects().values():
                instance = project.instance(unit.kernel, unit.instance)
                packages = instance and instance.aot and self._packages(project, instance, unit)
                installed = packages.install() if isinstance(packages, SidePackages) else packages
                if isinstance(installed, Broken) and project is self._sides.head:
                    raise InputError(f"{unit.label}: {installed.diagnosis.line}")

    def _prepare_all(self, wanted: Sequence[tuple[Unit, Side]]) -> list[Compilation | Attempt]:
        with ThreadPoolExecutor(self._context.jobs or parallel_jobs(_PEAK_MEMORY)) as pool:
            prepared = list(pool.map(lambda each: self._prepare(*each), wanted))
        pairs = zip(wanted, prepared, strict=True)
        return [(side == "head" and self._new_failure(u)) or each for (u, side), each in pairs]

    def _new_failure(self, unit: Unit) -> Broken | None:
        """An error that only head raises must block a target that is never run, too."""
        head, base = (self._answers.get((unit.label, side)) for side in ("head", "base"))
        is_excused = head and head.is_complete and base and not self._sides.has_same_files()
        shared = {failure.case for failure in base.failures} if base and is_excused else set()
        for case, line, traceback in map(astuple, head.failures if head else ()):
            if case not in shared:
                excerpt = "\n".join(printable(traceback).splitlines()[-12:])
                return Broken(Diagnosis(user_paths(one_line(line)), excerpt), traceback)
        return None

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
            more_cases=self._more_cases(unit),
            pinned=tuple(pin.project for pin in packages.pins),
        )
        links = roots | ({"op": (self._sides.head.root / op_file).parent} if op_file else {})
        if project.path_to_top != ".":  # The function may read the rest of the repository.
            links[f"project/{project.path_to_top}"] = project.top
        label = f"{unit.label} ({self._sides.label(side)})"
        tracer = FunctionTracer(
            self._context.cache, self._timeout, self._sides.location.now().snapshot.top.resolve()
        )
        traced = tracer.trace(label, request, packages, links)
        if isinstance(traced, Broken):
            return traced
        answer = self._answers[unit.label, side] = traced.answer
        as_compiled = replace(
            instance,
            sources=(Location(GENERATED, SOURCE),),
            include=(),
            defines={},
            link_flags=tuple(f"generated/{name}" for name in answer.linked),
        )
        compiler = " and ".join(answer.compilers)
        pins = [pin.name for pin in packages.pins if pin.project in answer.imported]
        again = functools.partial(tracer.measure, label, request, packages, links)
        return Generation(
            as_compiled,
            traced.folder,
            traced.read,
            compiler,
            traced.seconds,
            pins,
            traced.effort,
            again,
        )

    def _more_cases(self, unit: Unit) -> tuple[str, ...]:
        usual = set(unit.cases("pr"))
        return tuple(case.id for case in self._context.cases_of(unit) if case not in usual)

    def _packages(self, project: Project, instance: Instance, unit: Unit) -> SidePackages | Broken:
        pins = [project.pins[name] for name in instance.package_pins]
        releases = [pin for pin in pins if isinstance(pin, ReleasePin)]
        if others := [pin.name for pin in pins if pin not in releases]:
            advice = f"Put {others[0]}:PATH in `include`"
            return Broken(
                Diagnosis(f"pip cannot install the git pin {others[0]}. {advice}", ""), ""
            )
        lacks_torch = unit.custom_op and not find_spec("torch")  # A custom op's file needs it.
        needed = [*instance.requirements, *(["torch"] if lacks_torch else [])]
        return SidePackages(releases, needed, self._context)


BUILDER = AotBuilder


def _with_only_its_cases(unit: Unit) -> Unit:
    """Leaves out what has no effect on the trace, so that an edit of a waiver compiles nothing."""
    timing = Timing(cases=unit.timing.cases)
    names = unit.kernel, unit.target, unit.instance, unit.op
    return Unit(*names, unit.takes, testing=unit.testing, timing=timing, custom_op=unit.custom_op)
