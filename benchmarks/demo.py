"""How long the demo takes from an empty cache, downloads included, and from a full one."""

import os
import tempfile

from measure import HARNESS, compile_bytecode, medians, report, run

if __name__ == "__main__":
    compile_bytecode()
    with tempfile.TemporaryDirectory() as cache:
        os.environ["KERNEL_HARNESS_CACHE"] = cache
        [cold] = medians(1, lambda: run(HARNESS, "demo"))
        [warm] = medians(5, lambda: run(HARNESS, "demo"))
    report("warm demo", warm, "cold demo", cold)
