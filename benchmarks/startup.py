"""How long `--help` takes, against an interpreter that does nothing."""

import sys

from measure import HARNESS, compile_bytecode, medians, report, run

if __name__ == "__main__":
    compile_bytecode()
    helping, idle = medians(
        30, lambda: run(HARNESS, "--help"), lambda: run(sys.executable, "-c", "")
    )
    report("--help", helping, "bare Python", idle)
