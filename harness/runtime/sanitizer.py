"""NVIDIA's compute-sanitizer, which sees accesses that leave no trace, such as an unused read."""

import os
import re
import shutil

_OPTIONS = {
    "tool": "memcheck",
    "padding": "4096",  # Else the access might land in the next allocation.
    "report-api-errors": "no",
    "show-backtrace": "no",
    "print-limit": "2",
    "launch-timeout": "300",
}


def command() -> list[str] | None:
    home = os.environ.get("CUDA_HOME") or "/usr/local/cuda"
    program = shutil.which("compute-sanitizer") or shutil.which(f"{home}/bin/compute-sanitizer")
    options = [word for name, value in _OPTIONS.items() for word in (f"--{name}", value)]
    return [program, *options] if program else None


def finding(output: str) -> str | None:
    """Its first, such as "Invalid __global__ read of size 16 bytes"."""
    match = re.search(r"^=+ ((?:Invalid|Out-of-range|Misaligned|Illegal) .*)", output, re.MULTILINE)
    return match[1].strip() if match else None
