"""How long a kernel that crashes or hangs on every case takes to get its verdict.

It has eight instances, and the default tier and timeout. The baseline is a sound kernel.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

from measure import ROOT, commit_all, report

sys.path.insert(0, str(ROOT))

from tests.support.command import harness
from tests.support.repositories import GLUE, gemm_then, write

KERNEL = "op: gemm\ntargets: cpu\ntakes: {dtype: fp32}\nsources: glue.cpp\ninclude: ../../include\n"
INSTANCES = "instances: {" + ", ".join(f"i{number}: {{}}" for number in range(8)) + "}"


def seconds_to_verdict(base: str, head: str) -> tuple[float, str]:
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        files = {"kernels/mm/kernel.yaml": KERNEL + INSTANCES, "kernels/mm/glue.cpp": GLUE}
        write(root, {"harness.yaml": ""} | files | gemm_then(base))
        commit_all(root)
        write(root, gemm_then(head))
        harness("-C", root, "build")
        start = time.perf_counter()
        verdict = harness("-C", root, "check", "--json").json["verdict"]
        return time.perf_counter() - start, verdict


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["KERNEL_HARNESS_CACHE"] = cache
        sound, _ = seconds_to_verdict("", "")
        for name, fault in (("crash", "abort();"), ("hang", "for (;;) pause();")):
            for sides, base in (("head", ""), ("both", fault)):
                seconds, verdict = seconds_to_verdict(base, fault)
                report(f"{name} on {sides}: {verdict}", seconds, "sound", sound)
