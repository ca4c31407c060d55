"""Turns recipes into libraries, compiling only those that the cache cannot supply.

An entry is builds/RECIPE/FOOTPRINT. The first hash is known beforehand. The second is known only
after a compile, so a lookup tries each footprint of the recipe against the trees.
"""

import contextlib
import os
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from harness.build.compiled.effort import Effort, effort_in, measured
from harness.build.compiled.footprint import Disk, Footprint, Trees, is_in_a_tree
from harness.build.compiled.includes import parse_depfile, trace
from harness.build.compiled.recipe import LIBRARY, Recipe, lay_out
from harness.build.diagnostics import Broken, diagnose, until_certain
from harness.codes import Code
from harness.errors import UnavailableError
from harness.system import capacity, process, progress
from harness.system.cache import Cache
from harness.system.files import hash_file, hash_value

_RECORD = "record.json"
_MOST_NESTING = 8  # How deep response files (@FILE) may include each other.


class _CacheEntry(Struct):
    sha256: str
    footprint: Footprint
    effort: Effort | None = None


class Built(NamedTuple):
    library: Path
    sha256: str
    footprint: Footprint
    seconds: float | None  # None if it came from the cache.
    effort: Effort | None  # None if the cache does not say.


CompileAttempt = Built | Broken | UnavailableError


class Compiler:
    def __init__(self, cache: Cache, jobs: int | None = None) -> None:
        self.cache, self._jobs = cache, jobs
        self._disk = Disk()

    def build_all(self, recipes: Sequence[Recipe]) -> list[CompileAttempt]:
        attempts: dict[int, CompileAttempt] = {}
        twins: dict[str, list[int]] = defaultdict(list)
        for number, recipe in enumerate(recipes):
            if found := self._look_up(recipe):
                attempts[number] = found
            else:
                twins[recipe.twin_key()].append(number)

        def build_twins(key: str) -> None:
            for number in twins[key]:
                attempts[number] = self._build(recipes[number], key)

        if twins:
            from concurrent.futures import ThreadPoolExecutor  # A cache hit skips this slow import.

            memory = {key: recipes[twins[key][0]].toolchain.peak_memory for key in twins}
            jobs = self._jobs or parallel_jobs(max(memory.values()))
            with ThreadPoolExecutor(jobs) as pool:
                # Start with the compiles that need the most memory, since they are the slowest.
                list(pool.map(build_twins, sorted(twins, key=lambda key: -memory[key])))
        return [attempts[number] for number in range(len(recipes))]

    def measure(self, recipe: Recipe) -> Effort | None:
        """Compiles even if the cache has the library."""
        task = progress.task(f"compile {recipe.label} again, to confirm its cost")
        with task, self.cache.scratch() as sandbox:
            built = self._compile(recipe, sandbox)
        return built.effort if isinstance(built, Built) else None

    def _build(self, recipe: Recipe, lock: str) -> CompileAttempt:
        def compile_once() -> Built | Broken:
            with self.cache.scratch() as sandbox:
                return self._compile(recipe, sandbox)

        def is_certain(broken: Broken) -> bool:
            file = broken.diagnosis.source_file
            return recipe.is_head and bool(file and not file.startswith("/"))

        try:
            with self.cache.lock(f"build-{lock}"):
                if found := self._look_up(recipe):
                    return found
                with progress.task(f"compile {recipe.label}"):
                    return until_certain(compile_once, self.cache, is_certain)
        except UnavailableError as error:
            return error
        except OSError as error:
            return UnavailableError.from_os(error)

    def _look_up(self, recipe: Recipe) -> Built | None:
        trees = Trees(recipe.roots, self._disk)
        for entry in self.cache.path("builds", recipe.key()).glob("*"):
            try:
                record = msgspec.json.decode((entry / _RECORD).read_bytes(), type=_CacheEntry)
                if not trees.match(record.footprint):
                    continue
                if hash_file(entry / LIBRARY) == record.sha256:
                    self.cache.mark_used(entry)
                    return Built(
                        entry / LIBRARY, record.sha256, record.footprint, None, record.effort
                    )
            except (FileNotFoundError, NotADirectoryError, msgspec.DecodeError):
                pass
            with contextlib.suppress(OSError):  # The entry is damaged, so make room for a new one.
                self.cache.remove(entry)
        return None

    def _compile(self, recipe: Recipe, sandbox: Path) -> Built | Broken:
        lay_out(recipe.roots, sandbox)
        # File times come from a coarser clock than time.time(), so the start is a file time too.
        started, clock = sandbox.stat().st_ctime_ns, time.monotonic()
        environment = {"TMPDIR": str(sandbox), "LC_ALL": "C"}
        for command in (*recipe.compile_commands(), recipe.link_command()):
            finished = process.run(
                measured(command), cwd=sandbox, env=environment, timeout=recipe.timeout
            )
            if finished.returncode:
                diagnosis = diagnose(finished)
                capacity.require_disk_space(self.cache.root)
                if missing := recipe.missing_paths():
                    diagnosis = diagnosis.with_note(f"{missing[0]} does not exist")
                return Broken(diagnosis, f"{' '.join(command)}\n\n{finished.output}")

        footprint = _footprint(recipe, sandbox, started)
        effort = effort_in(sandbox)
        record = _CacheEntry(hash_file(sandbox / LIBRARY), footprint, effort)
        (sandbox / "entry").mkdir()
        (sandbox / LIBRARY).rename(sandbox / "entry" / LIBRARY)
        (sandbox / "entry" / _RECORD).write_bytes(msgspec.json.encode(record))
        entry = self.cache.path("builds", f"{recipe.key()}/{hash_value(footprint)[:32]}")
        self.cache.publish(sandbox / "entry", entry)
        # Another build may have got there first, and compilers are not always reproducible.
        library = entry / LIBRARY
        return Built(library, hash_file(library), footprint, time.monotonic() - clock, effort)


def parallel_jobs(peak_memory: int) -> int:
    return max(1, min(capacity.cores(), capacity.memory_bytes() // peak_memory))


def _footprint(recipe: Recipe, sandbox: Path, started: int) -> Footprint:
    listed = (parse_depfile(os.fsdecode(file.read_bytes())) for file in sandbox.glob("*.d"))
    files = {_in_sandbox(path, recipe) for paths in listed for path in paths}
    trees = Trees(recipe.roots, Disk())  # What was read before the compile may be stale.
    # No dependency file lists assembly, response files, linker scripts or archives.
    flags = list(_with_response_files(recipe.flags + recipe.link_flags, trees))
    words = {word for flag in flags for word in re.split("[@=,]", flag)}
    files |= {*recipe.sources, *(word for word in words if "/" in word and trees.has(word))}
    named = (re.sub(r"^-(?:[IL]|isystem|iquote|idirafter)", "", word) for word in words)
    folders = {path for path in named if path and Path(trees.locate(f"{path}/")).is_dir()}
    footprint = trace(files, recipe.include, recipe.flags, trees, folders - set(recipe.include))
    for path in footprint.read:
        if Path(trees.locate(path)).stat().st_ctime_ns > started:
            raise UnavailableError(Code.CHANGED, f"{path} changed during the build. Run again.")
    return footprint


def _with_response_files(flags: Iterable[str], trees: Trees, depth: int = 0) -> Iterator[str]:
    for flag in flags:
        yield flag
        file = flag.rpartition("@")[2]
        if "@" in flag and is_in_a_tree(file) and trees.has(file) and depth < _MOST_NESTING:
            words = Path(trees.locate(file)).read_text(errors="replace").split()
            yield from _with_response_files((w.strip("'\"") for w in words), trees, depth + 1)


def _in_sandbox(path: str, recipe: Recipe) -> str:
    """A toolkit names its headers by absolute paths, which move when the cache does."""
    if path.startswith("/") and (kit := recipe.toolchain.kit):
        real = Path(path).resolve()
        if real.is_relative_to(kit.root):
            return f"{kit.name}/{real.relative_to(kit.root)}"
    return path
