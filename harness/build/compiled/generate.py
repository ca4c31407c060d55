"""Runs a kernel's generator.

A generator may read any file, so it runs in every build. Its output is stored by content, so a
bump that does not change the output still compiles nothing.
"""

import functools
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from harness.build.compiled.recipe import in_sandbox, lay_out
from harness.build.diagnostics import Broken, Diagnosis, require_network, until_certain, user_paths
from harness.config.kernels import GENERATED, OUTPUT_FOLDER, Instance, Location
from harness.system import capacity, process, progress
from harness.system.cache import Cache
from harness.system.files import files_under, hash_files
from harness.system.home import private_folders
from harness.system.text import one_line, printable

_TARGET = "{target}"
_RUNNER = Path(__file__).with_name("run_generator.py")
_Roots = tuple[tuple[str, Path], ...]  # The sandbox's links, in a form that can be a cache key.


class Generated(NamedTuple):
    folder: Path
    read: list[str]  # The project and pin files that the generator opened, by sandbox path.


class Generator:
    def __init__(self, cache: Cache, timeout: float) -> None:
        self._cache, self._timeout = cache, timeout
        self._run_once = functools.cache(self._run)

    def output(
        self, instance: Instance, target: str, roots: Mapping[str, Path]
    ) -> Generated | Broken:
        words = [_expand(word, target) for word in instance.generate]
        made = self._run_once(tuple(words), tuple(roots.items()))
        if isinstance(made, Broken):
            return made
        for pin, pattern in instance.sources:
            if pin == GENERATED and not any(made.folder.glob(pattern)):
                return Broken(Diagnosis(f"the generator wrote no {pattern}", ""), " ".join(words))
        return made

    def _run(self, words: tuple[str, ...], roots: _Roots) -> Generated | Broken:
        with progress.task(f"generate with {user_paths(words[0])}"):
            attempt = functools.partial(self._attempt, words, dict(roots))
            return until_certain(attempt, self._cache, is_certain=lambda _: False)

    def _attempt(self, words: tuple[str, ...], roots: Mapping[str, Path]) -> Generated | Broken:
        script = user_paths(words[0])
        with self._cache.scratch() as sandbox:
            lay_out(roots, sandbox)
            (out := sandbox / "out").mkdir()
            if not (sandbox / words[0]).is_file():
                return Broken(Diagnosis(f"the generator {script} does not exist", ""), "")
            variables = private_folders(sandbox / "home", sandbox / "tmp")
            # Python would leave its bytecode in the pins' trees.
            variables |= {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONHASHSEED": "0", "LC_ALL": "C"}
            command = [sys.executable, "-P", str(_RUNNER), str(sandbox / "opened"), *words]
            finished = process.run(command, cwd=sandbox, env=variables, timeout=self._timeout)
            if finished.returncode:
                capacity.require_disk_space(self._cache.root)
                require_network(finished.output)
                lines = printable(finished.output).strip().splitlines() or ["no message"]
                ending = process.describe_exit(finished.returncode)
                line = f"the generator {script} ended with {ending}: {one_line(lines[-1])}"
                log = f"{' '.join(words)}\n\n{finished.output}"
                return Broken(Diagnosis(line, "\n".join(lines[-12:])), log)
            name = f"generated-{hash_files(out, files_under(out, ['.']))[:32]}"
            opened = map(os.fsdecode, (sandbox / "opened").read_bytes().split(b"\0")[:-1])
            read = list(in_trees(filter(Path.is_file, map(Path, set(opened))), roots, self._cache))
            return Generated(self._cache.ensure("sources", name, out.replace), read)


def in_trees(opened: Iterable[Path], roots: Mapping[str, Path], cache: Cache) -> Iterator[str]:
    """Yields the sandbox's path for each real path that lies in the project or in a pin."""
    paths = sorted(path for path in opened if "__pycache__" not in path.parts)
    # The project's folder may also contain Python, the harness and its cache.
    tools = sys.prefix, sys.base_prefix, _RUNNER.parents[2], cache.root
    for name, root in roots.items():
        top = root.resolve()
        foreign = [place for each in tools if top in (place := Path(each).resolve()).parents]
        for path in paths:
            if path.is_relative_to(top) and not any(map(path.is_relative_to, foreign)):
                yield str(name / path.relative_to(top))


def _expand(word: Location | str, target: str) -> str:
    if isinstance(word, Location):
        return in_sandbox(word)
    return word.replace(OUTPUT_FOLDER, "out").replace(_TARGET, target)
