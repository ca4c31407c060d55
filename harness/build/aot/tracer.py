"""Runs the tracing process, unless the cache has its output for the same files and packages."""

import contextlib
import functools
import os
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from harness.build.aot import reads
from harness.build.aot.environment import SidePackages
from harness.build.aot.request import ANSWER, USED_PATHS, TraceAnswer, TraceRequest
from harness.build.compiled.effort import Effort, effort_in, measured
from harness.build.compiled.footprint import Disk, Trees
from harness.build.compiled.recipe import lay_out
from harness.build.diagnostics import Broken, Diagnosis, diagnose_machine, until_certain, user_paths
from harness.codes import Code
from harness.errors import UnavailableError
from harness.system import capacity, process, progress
from harness.system.cache import Cache
from harness.system.files import files_under, hash_files, hash_value
from harness.system.home import private_folders
from harness.system.seal import Seal
from harness.system.text import one_line, printable
from harness.system.virtualenv import inherited_path

_OURS = Path(__file__).parents[2]
# Without `site`, none of our own .pth files can put another release of a package in front.
_START = """\
import runpy, site, sys
ours, packages, *inherited = sys.argv[1:]
sys.path.insert(0, ours); import harness; del sys.path[0]
site.addsitedir(packages); sys.path += inherited
runpy.run_module("harness.build.aot.main", run_name="__main__")
"""
_SHAPES_THE_TRACE = "build/aot/*.py", "ops/*.py", "runtime/layout.py", "platforms/*/__init__.py"
_KEPT_TRACES = 8  # For one request: one for each version of the files that it has met.


class _TraceRecord(Struct, frozen=True):
    folder: str  # The entry among the cache's sources.
    answer: TraceAnswer
    read: dict[str, str | None]  # The state of each file and folder, by its path in the sandbox.
    effort: Effort


class TraceOutput(NamedTuple):
    folder: Path
    answer: TraceAnswer
    read: list[str]  # The project's and the pins' files, by their paths in the sandbox.
    seconds: float | None  # None if it came from the cache.
    effort: Effort


class FunctionTracer:
    def __init__(self, cache: Cache, timeout: float, checkout: Path) -> None:
        """An editable install of `checkout` is hidden, or base would import head's files."""
        self._cache, self._timeout, self._checkout = cache, timeout, checkout

    def trace(
        self, label: str, request: TraceRequest, packages: SidePackages, roots: Mapping[str, Path]
    ) -> TraceOutput | Broken:
        key = hash_value([request, packages.identity, _our_code()])[:32]
        if found := self._look_up(key, roots):
            return found
        with self._cache.lock(f"trace-{key}"):
            if found := self._look_up(key, roots):
                return found
            if isinstance(folder := packages.install(), Broken):
                return folder
            with progress.task(f"trace {label}"):
                attempt = functools.partial(self._attempt, key, request, folder, roots)
                return until_certain(attempt, self._cache, is_certain=lambda _: False)

    def measure(
        self, label: str, request: TraceRequest, packages: SidePackages, roots: Mapping[str, Path]
    ) -> Effort | None:
        """Traces even if the cache has the output."""
        if isinstance(folder := packages.install(), Broken):
            return None
        task = progress.task(f"trace {label} again, to confirm its cost")
        with task, self._sandbox(roots) as sandbox:
            return None if self._run(request, folder, sandbox).returncode else effort_in(sandbox)

    @contextlib.contextmanager
    def _sandbox(self, roots: Mapping[str, Path]) -> Iterator[Path]:
        with self._cache.scratch() as sandbox:
            lay_out({name: root for name, root in roots.items() if ".." not in name}, sandbox)
            (sandbox / "out").mkdir()
            yield sandbox

    def _records(self, key: str) -> Iterator[_TraceRecord]:
        for line in self._cache.recall("trace", key) or ():
            with contextlib.suppress(msgspec.DecodeError):
                yield msgspec.json.decode(line, type=_TraceRecord)

    def _look_up(self, key: str, roots: Mapping[str, Path]) -> TraceOutput | None:
        for record in self._records(key):
            folder = self._cache.path("sources", record.folder)
            if reads.states(record.read, roots) == record.read and Seal.beside(folder).holds():
                self._cache.mark_used(folder)
                return self._traced(record, None)
        return None

    def _traced(self, record: _TraceRecord, seconds: float | None) -> TraceOutput:
        files = [path for path, state in record.read.items() if state and reads.is_content(path)]
        folder = self._cache.path("sources", record.folder)
        return TraceOutput(folder, record.answer, files, seconds, record.effort)

    def _attempt(
        self, key: str, request: TraceRequest, packages: Path, roots: Mapping[str, Path]
    ) -> TraceOutput | Broken:
        with self._sandbox(roots) as sandbox:
            out = sandbox / "out"
            started, clock = out.stat().st_ctime_ns, time.monotonic()
            finished = self._run(request, packages, sandbox)
            if finished.returncode or not (sandbox / ANSWER).exists():
                capacity.require_disk_space(self._cache.root)
                return _broken(finished)
            answer = msgspec.json.decode((sandbox / ANSWER).read_bytes(), type=TraceAnswer)
            used = msgspec.json.decode((sandbox / USED_PATHS).read_bytes())
            paths = reads.in_sandbox_terms(used, sandbox, roots, self._cache)
            read, trees = reads.states(paths, roots), Trees(roots, Disk())
            for path in (path for path in paths if read[path] and reads.is_content(path)):
                if Path(trees.locate(path)).stat().st_ctime_ns > started:
                    raise UnavailableError(
                        Code.CHANGED, f"{path} changed during the build. Run again."
                    )
            name = f"generated-{hash_files(out, files_under(out, ['.']))[:32]}"
            self._cache.ensure("sources", name, out.replace)
            record = _TraceRecord(name, answer, read, effort_in(sandbox))
        records = [record, *(old for old in self._records(key) if old.read != read)][:_KEPT_TRACES]
        self._cache.note([msgspec.json.encode(each).decode() for each in records], "trace", key)
        return self._traced(record, time.monotonic() - clock)

    def _run(self, request: TraceRequest, packages: Path, sandbox: Path) -> process.Finished:
        variables = private_folders(sandbox / "home", sandbox / "tmp") | {
            "PATH": os.environ.get("PATH", os.defpath),
            "LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", ""),
            "PYTHONDONTWRITEBYTECODE": "1",  # Python would leave it in the pins' trees.
            "PYTHONHASHSEED": "0",
            "CUDA_VISIBLE_DEVICES": "",  # The library must not depend on this machine's GPU.
            "HIP_VISIBLE_DEVICES": "",
            "NO_COLOR": "1",
            "TRITON_DISABLE_LINE_INFO": "1",  # It would hold the path of the sandbox.
        }
        inherited = (
            each for each in inherited_path(self._checkout) if Path(each) != self._checkout
        )
        places = map(str, (_OURS.parent, packages, *inherited))
        # Both compilers read many variables, of which the cache's key would know nothing.
        alone = "env", "-i", *(f"{name}={value}" for name, value in variables.items())
        command = [*alone, sys.executable, "-S", "-P", "-c", _START, *places]
        feed = msgspec.json.encode(request)
        return process.run(measured(command), cwd=sandbox, feed=feed, timeout=self._timeout)


def _broken(finished: process.Finished) -> Broken:
    lines = printable(finished.stderr).strip().splitlines() or ["no message"]
    diagnose_machine(lines[-1:], finished.returncode)
    line = user_paths(one_line(lines[-1]))
    if finished.returncode != 1:
        line = f"the compiler ended with {process.describe_exit(finished.returncode)}: {line}"
    return Broken(Diagnosis(line, "\n".join(lines[-13:-1])), finished.output)


@functools.cache
def _our_code() -> str:
    files = (path for pattern in _SHAPES_THE_TRACE for path in _OURS.glob(pattern))
    return hash_files(_OURS, sorted(path.relative_to(_OURS) for path in files))
