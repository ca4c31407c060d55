"""Runs CK's FMHA generator, and keeps some of the hundreds of instances that it writes.

    choose_instances.py GENERATOR DIRECTION OUT FILE=WORDS...

Its own --filter cannot do this for every pin, since their names differ: later ones spell out what
an instance lacks, as in "nbias". So each FILE is the one whose name has these words and the fewest
others that ask for something.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

FLASH_ATTENTIONS_RECEIPT = "2"


def choose(written: list[Path], wanted: str) -> Path:
    def size(path: Path) -> int:
        return sum(not word.startswith("n") for word in path.stem.split("_"))

    words = set(wanted.split("_"))
    fitting = sorted((path for path in written if words <= set(path.stem.split("_"))), key=size)
    if not fitting:
        sys.exit(f"CK has no instance with {wanted}")
    if fitting[1:] and size(fitting[0]) == size(fitting[1]):
        sys.exit(f"{wanted} could be {fitting[0].stem} or {fitting[1].stem}")
    return fitting[0]


if __name__ == "__main__":
    generator, direction, out, *choices = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch:
        flags = "-d", direction, "--receipt", FLASH_ATTENTIONS_RECEIPT, "--output_dir", scratch
        if code := subprocess.run([sys.executable, generator, *flags], check=False).returncode:
            sys.exit(code)
        written = sorted(Path(scratch).rglob("*.cpp"))
        for name, _, wanted in (choice.partition("=") for choice in choices):
            Path(out, name).write_bytes(choose(written, wanted).read_bytes())
