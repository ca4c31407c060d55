"""Runs the suite under pytest, shut off from the user's own pytest settings and plugins."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from harness.results.checks import Result
from harness.results.folder import OutputFolder
from harness.results.manifest import Limits, Work
from harness.system import process, progress
from harness.system.text import count

_PYTEST_VARIABLES = {
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    "PYTEST_ADDOPTS": "",
    "PYTEST_PLUGINS": "",
}


class Job(Struct):
    work: Sequence[Work]
    folder: str
    case_seconds: int
    results: str  # The file that gets one line of JSON for each case.


def run_tests(work: Sequence[Work], folder: OutputFolder, limits: Limits) -> list[Result]:
    """A case that pytest never reached has no result, which the gate will notice."""
    cases = sum(len(item.cases) for item in work)
    suite = Path(__file__).with_name("suite.py")
    command, variables = process.python("pytest")
    command += ["-v", "-c", os.devnull, f"--rootdir={suite.parent}", "--noconftest"]
    command += ["-p", "no:cacheprovider", "-p", "harness.test.plugin", "--assert=plain"]

    with tempfile.TemporaryDirectory() as scratch, progress.task(f"test {count(cases, 'case')}"):
        job, results = Path(scratch, "job.json"), Path(scratch, "results.jsonl")
        job.write_bytes(
            msgspec.json.encode(Job(work, str(folder.root), limits.case_seconds, str(results)))
        )
        results.touch()
        finished = process.run(
            [*command, f"--job={job}", str(suite)],
            cwd=Path(scratch),
            env=variables | _PYTEST_VARIABLES,
            timeout=3600 + 2 * cases * limits.case_seconds,
        )
        whole_lines = results.read_bytes().rpartition(b"\n")[0]
    log = folder.write_log("test", finished.output)
    if finished.returncode not in (0, 1):
        progress.say(f"pytest ended with {process.describe_exit(finished.returncode)}. See {log}")
    return msgspec.json.Decoder(Result).decode_lines(whole_lines)
