"""`gate` on many cases, beside junitparser reading the same file. One case in 100 fails."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from measure import HARNESS, compile_bytecode, medians

_PARSE = "import sys, junitparser; report = junitparser.JUnitXml.fromfile(sys.argv[1])"
_READ = f"{_PARSE}; [(c.classname, c.name, c.result) for suite in report for c in suite]"
_FAILURE = '<failure message="AssertionError: not close">{}</failure>'.format("a traceback\n" * 40)


def write(path: Path, cases: int) -> None:
    with path.open("w") as file:
        file.write('<?xml version="1.0" encoding="utf-8"?><testsuites><testsuite name="pytest">')
        for n in range(cases):
            child = _FAILURE if n % 100 == 0 else '<skipped message="no fp8"/>' * (n % 20 == 1)
            name = f"test_output[{n}-{n % 2048}-128-True-False-mha-dtype{n % 2}]"
            file.write(f'<testcase classname="tests.test_{n % 50}" name="{name}" time="0.013">')
            file.write(f"{child}</testcase>")
        file.write("</testsuite></testsuites>")


def compare(path: Path, cases: int) -> list[float]:
    copy = shutil.copyfile(path, path.with_name("base.xml"))
    commands = {
        "gate": ([HARNESS, "gate", path], 1),
        "gate --baseline, twice the cases": ([HARNESS, "gate", path, "--baseline", copy], 0),
        "junitparser, reading each result": ([sys.executable, "-c", _READ, path], 0),
        "junitparser, parsing alone": ([sys.executable, "-c", _PARSE, path], 0),
    }
    peaks = defaultdict(int)

    def run(name: str) -> None:
        child = subprocess.Popen(commands[name][0], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        assert child.returncode == commands[name][1], name
        peaks[name] = max(peaks[name], usage.ru_maxrss * 1024)

    times = medians(5, *(lambda name=name: run(name) for name in commands))
    print(f"{cases:,} cases, {path.stat().st_size / 1e6:.0f} MB")
    for name, seconds in zip(commands, times, strict=True):
        print(f"  {name:34}{seconds:6.2f} s{seconds / times[2]:6.2f} x{peaks[name] / 1e6:6.0f} MB")
    return times


if __name__ == "__main__":
    compile_bytecode()
    with tempfile.TemporaryDirectory() as scratch:
        seconds = {}
        for size in (50_000, 150_000, 500_000):
            write(report := Path(scratch, "junit.xml"), size)
            seconds[size] = compare(report, size)[0]
    (small, first), (middle, second), (large, third) = seconds.items()
    slopes = (second - first) / (middle - small), (third - second) / (large - middle)
    print(
        "each further case costs {:.1f} us, and then {:.1f} us".format(*(s * 1e6 for s in slopes))
    )
