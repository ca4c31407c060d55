"""Child processes."""

import subprocess
import sys

from tests.support.command import environment

FREES_3 = """\
import os
assert os.open(os.devnull, os.O_RDONLY) == 3
from harness.system import process

real = process.open_memory_file
process.open_memory_file = lambda name: os.close(3) or real(name)  # As another thread might.
print(process.run(["cat"], feed=b"fed", timeout=10).stdout)
"""


def test_child_gets_its_input_whichever_descriptor_is_free():
    assert subprocess.check_output([sys.executable, "-c", FREES_3], env=environment()) == b"fed\n"
