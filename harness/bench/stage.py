"""Starts the process that times the cases."""

from collections.abc import Sequence

from harness.config.targets import TARGETS
from harness.results.checks import Result, Side
from harness.results.folder import OutputFolder
from harness.results.manifest import Limits, Work
from harness.runtime.job import Job, run_job


def run_benchmarks(
    work: Sequence[Work], folder: OutputFolder, limits: Limits, rival: Side, parts: int
) -> list[Result]:
    """The work is for one target, and is one of the `parts` that share a run's risk."""
    gpu = TARGETS[work[0].unit.target].gpu()
    lanes = [gpu.selector if gpu else None]
    job = Job(work, str(folder.root), limits, lanes, rival=rival, parts=parts, is_alone=True)
    return run_job("bench", "harness.bench.main", [], job, folder)
