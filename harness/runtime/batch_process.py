"""Runs a batch of cases in a separate process, which may import torch, and collects the results."""

import contextlib
import subprocess
import threading
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from harness.errors import UnavailableError
from harness.results.checks import Result, Stage
from harness.results.folder import OutputFolder
from harness.runtime.batch import FINAL_FILE, PLANNED_FILE, Batch, Journal, Listener
from harness.system import process, progress
from harness.system.files import write_atomically
from harness.system.locks import holding_gpu
from harness.system.temporary import temporary_folder
from harness.system.text import count

_VARIABLES = {
    "OMP_NUM_THREADS": "1",
    "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "0",  # NVIDIA's containers set it to 1.
    # pytest must ignore the user's settings and plugins.
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    "PYTEST_ADDOPTS": "",
    "PYTEST_PLUGINS": "",
}


class BatchProcess:
    """`python -m MODULE ARGUMENTS`. It runs no case until `run`."""

    def __init__(self, module: str, arguments: Sequence[str], planned: Batch) -> None:
        self._module = module
        command, variables = process.python(module)
        for workspace in planned.workspaces:  # The coordinator expands each side's `env`.
            variables |= workspace.secrets()
        with contextlib.ExitStack() as stack:
            self._scratch = stack.enter_context(temporary_folder())
            self._hand_over(planned, PLANNED_FILE)
            self._child = process.Child(
                [*command, *arguments],
                variables | _VARIABLES,
                cwd=self._scratch,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
            stack.callback(self._child.kill)
            self._resources = stack.pop_all()

    def close(self) -> None:
        self._resources.close()

    def run(
        self, stage: Stage, batch: Batch, folder: OutputFolder, listeners: Sequence[Listener] = ()
    ) -> list[Result]:
        """A case that never ran has no result."""
        with contextlib.closing(self), contextlib.ExitStack() as stack:
            try:
                for uuid in batch.gpu_uuids:
                    stack.enter_context(holding_gpu(uuid, alone=batch.is_alone))
            except UnavailableError as error:
                checks = (unit.check(stage, text, batch.baseline) for unit, text in batch.cases())
                return [Result(check, "incomplete", error.code, error.message) for check in checks]
            for workspace in batch.workspaces:  # After the GPU's lock, as a suite takes them.
                workspace.remove_stale_jit_locks()
                stack.enter_context(workspace.lock(alone=False))
            results, finished = self._follow(stage, batch, listeners)

        name = f"{stage}.{batch.target.name}"
        if stage == "test" and batch.is_alone:
            name += ".known-faults"
        elif batch.baseline != "base":
            name += f".{batch.baseline}"
        log = folder.write_log(name + folder.selection.suffix, finished.output)
        if len(results) < len(list(batch.cases())):
            ending = process.describe_exit(finished.returncode)
            progress.say(f"{self._module} ended with {ending}. See {log}")
        return results

    def _follow(
        self, stage: Stage, batch: Batch, listeners: Sequence[Listener]
    ) -> tuple[list[Result], process.Finished]:
        total, results = len(list(batch.cases())), list[Result]()
        title = f"{stage} {count(total, 'case')}"
        if batch.baseline != "base":
            title += f" against the {batch.baseline}"
        with progress.task(title) as update:
            journal, ended = Journal(self._hand_over(batch, FINAL_FILE)), threading.Event()

            def read_journal() -> None:
                if new := journal.read_new():
                    results.extend(new)
                    for listener in listeners:
                        listener(new)
                update(len(results), total)

            def follow() -> None:
                while not ended.wait(0.05):
                    read_journal()

            follower = threading.Thread(target=follow)
            follower.start()
            try:
                timeout = min(3600 + 2 * total * batch.limits.case_seconds, 1_000_000)
                finished = self._child.finish(self._module, timeout)
            finally:
                ended.set()
                follower.join()
            read_journal()
        return list({result.check: result for result in results}.values()), finished

    def _hand_over(self, batch: Batch, name: str) -> Batch:
        batch = replace(batch, scratch=str(self._scratch))
        write_atomically(self._scratch / name, msgspec.json.encode(batch))
        return batch
