"""Faults in the real CUTLASS and flash-attention are caught and named on the GPU."""

import pytest

from harness.config.project import read_project
from harness.config.targets import TARGETS
from harness.fetch.fetcher import Fetcher
from tests.faults.in_upstreams import FAULTS, build_all
from tests.support.command import ROOT

pytestmark = pytest.mark.upstream


def test_each_patch_fits_the_shipped_pins(cache):
    fetcher, pins = Fetcher(cache, offline=False), read_project(ROOT).pins
    for fault in FAULTS:
        pin, path = fault.file.split(":")
        text = (fetcher.fetch(pins[pin]).tree / path).read_text()
        assert fault.edit(text) != text


@pytest.mark.gpu
@pytest.mark.skipif(not TARGETS["sm90"].runs_here(), reason="needs an H100 or H200")
def test_faults_are_diagnosed(tmp_path):
    build_all(tmp_path, tmp_path / "built")
    findings = {
        fault: fault.first_finding(tmp_path / "built" / fault.name, fault.subject.split()[0])
        for fault in FAULTS
    }
    assert {f.name: found for f, found in findings.items() if not f.is_diagnosed(found)} == {}
