"""The GPU of this machine, for the tests that can use any."""

import pytest

from harness.platforms import TARGETS

RUNNABLE = [name for name, target in TARGETS.items() if target.needs_gpu and target.runs_here()]
needs_gpu = pytest.mark.skipif(not RUNNABLE, reason="needs an NVIDIA GPU")
