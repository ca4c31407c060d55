"""Starts the process that times the cases."""

from collections.abc import Sequence

from harness.config.targets import TARGETS
from harness.results.checks import Result
from harness.results.folder import OutputFolder
from harness.results.manifest import Limits, Work
from harness.runtime.job import Job, run_job


def run_benchmarks(work: Sequence[Work], folder: OutputFolder, limits: Limits) -> list[Result]:
    """The work is for one target."""
    gpu = TARGETS[work[0].unit.target].gpu()
    job = Job(work, str(folder.root), limits, [gpu.selector if gpu else None])
    return run_job("bench", "harness.bench.timer", [], job, folder)
