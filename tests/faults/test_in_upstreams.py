"""Faults in the real CUTLASS and flash-attention are caught and named on the GPU."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.config.project import read_project
from harness.fetch.fetcher import Fetcher
from harness.platforms import TARGETS
from tests.faults import in_ck
from tests.faults.in_upstreams import FAULTS, build_all
from tests.support.command import ROOT, harness

pytestmark = pytest.mark.upstream


def test_each_patch_fits_the_shipped_pins(cache):
    fetcher, pins = Fetcher(cache, offline=False), read_project(ROOT).pins
    for fault in FAULTS + in_ck.FAULTS:
        pin, path = fault.file.split(":")
        text = (fetcher.fetch(pins[pin]).tree / path).read_text()
        assert fault.edit(text) != text


@pytest.mark.gpu
@pytest.mark.skipif(not TARGETS["sm90"].runs_here(), reason="needs an H100 or H200")
def test_faults_are_diagnosed(tmp_path):
    """SEEDED_FAULTS may name the --folder that benchmarks/seeded_faults.py built elsewhere."""
    built = Path(os.environ.get("SEEDED_FAULTS") or tmp_path / "built")
    build_all(tmp_path, built)

    def finding(fault):
        kernel, instance = fault.subject.split()
        flags = "--instance", instance, "--tier", fault.tier, "--fail-fast", "--workers=1"
        ran = harness("test", built / fault.name, *flags, "--json")
        found = fault.finding(ran.results("test"), kernel)
        print(fault.name, found, flush=True)
        return found

    # An exception or a hang on the GPU can stall other processes, so those faults run alone.
    alone = [f for f in FAULTS if f.code in ("error", "hang") or f.tier == "nightly"]
    together = [fault for fault in FAULTS if fault not in alone]
    with ThreadPoolExecutor(5) as pool:
        findings = dict(zip(together, pool.map(finding, together), strict=True))
    findings |= {fault: finding(fault) for fault in alone}

    assert {f.name: found for f, found in findings.items() if not f.is_diagnosed(found)} == {}
