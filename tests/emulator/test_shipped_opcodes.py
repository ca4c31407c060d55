"""No instruction of a shipped library is unmodelled, whether or not a case reaches it."""

import pytest

from harness.change.project_units import units_of
from harness.config.project import read_project
from harness.fetch.fetcher import Fetcher
from harness.platforms.rocm.disassembly import code_objects
from harness.platforms.rocm.emulator.code_object import CodeObject
from harness.platforms.rocm.emulator.hip import METHODS
from harness.platforms.rocm.versions import read_needs
from harness.platforms.toolchain import Toolchains
from tests.support.command import ROOT, call

pytestmark = [pytest.mark.upstream, pytest.mark.shipped]

# The shim serves the first. CK imports the second for its own timer, which is never started.
NEEDS_NO_METHOD = {"__hipUnregisterFatBinary", "hipEventElapsedTime"}
UNITS = [unit for unit in units_of(read_project(ROOT)) if unit.can_be_emulated]


@pytest.mark.parametrize("unit", UNITS, ids=lambda unit: unit.label)
def test_every_opcode_and_call_is_modelled(unit, cache, tmp_path):
    scope = "--kernel", unit.kernel, "--target", unit.target, "--instance", unit.instance
    assert call("-C", ROOT, "build", "--base=HEAD", *scope, "--out", tmp_path).code == 0
    library = tmp_path / unit.library_path("head")
    tools = unit.hardware.platform.emulator_tools(Toolchains(Fetcher(cache, offline=False)))

    loaded = [CodeObject(each, unit.target, tools) for each in code_objects(library, unit.target)]

    assert any(code.kernels for code in loaded)
    assert [text for code in loaded for text in code.program.unmodelled()] == []
    assert set(read_needs(str(library))[1]) - NEEDS_NO_METHOD - METHODS.keys() == set()
