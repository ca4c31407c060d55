"""Finds the one line in a compiler's output that says what went wrong."""

import posixpath
import re
from typing import NamedTuple

from harness.errors import UnavailableError
from harness.system import process
from harness.system.text import one_line, printable

_ERROR = re.compile(
    r"""
      ^(?!collect2)\S.*?:
      \ (?:fatal\ |catastrophic\ |internal\ (?:compiler\ )?)?error(?:\ \#[\w-]+)?:
    | ^(?:ptxas|nvcc|nvlink)\b.*?\b(?:error|fatal)\ *:
    | \b(?:undefined\ reference\ to|multiple\ definition\ of|required\ symbol|cannot\ find\ -l)
    | :\ Error:\  # The assembler.
    """,
    re.VERBOSE,
)

# Failures that are this machine's, and not the code's.
_MACHINE_FAULTS = {
    "disk-full": r"No space left on device|Disk quota exceeded|Could not (?:open|write)\w* output",
    "out-of-memory": r"Killed signal|^Killed$|due to signal 9|memory exhausted|(?i:out of memory)",
    "no-compiler": r"Unsupported gpu architecture|unsupported (?:GNU|clang) version|cannot execute"
    r"|Executable .* doesn't exist|invalid target ID|cannot find (?:ROCm device|HIP runtime)",
}
_SOURCE_EXCERPT = re.compile(r"\s|[^:]*:\d+:\d+: (?:warning|note):|.*\(\d+\): warning")
_NVCCS_SCRATCH = re.compile(r"(?<= )/.*?/tmpxft_\w+-\d+_")  # It differs in every run.
_QUOTES_THE_SOURCE = re.compile(r"#error|static.assert")


class Diagnosis(NamedTuple):
    line: str
    excerpt: str

    def with_note(self, note: str) -> "Diagnosis":
        return Diagnosis(f"{self.line} ({as_the_user_writes_paths(note)})", self.excerpt)


def diagnose(finished: process.Finished) -> Diagnosis:
    """Raises UnavailableError if the failure says nothing about the code."""
    lines = _NVCCS_SCRATCH.sub("", printable(finished.output)).splitlines()
    messages = [line for line in lines if not _SOURCE_EXCERPT.match(line)]
    own_words = [line for line in messages if not _QUOTES_THE_SOURCE.search(line)]
    for code, pattern in _MACHINE_FAULTS.items():
        if fault := next(filter(re.compile(pattern).search, own_words), None):
            raise UnavailableError(code, one_line(fault))
    if finished.returncode in (-9, 137):
        raise UnavailableError("out-of-memory", "the compiler was killed. Try fewer --jobs.")

    for number, line in enumerate(lines):
        if _ERROR.search(line) and not _SOURCE_EXCERPT.match(line):
            excerpt = "\n".join(line[:400] for line in lines[number : number + 12])
            return Diagnosis(as_the_user_writes_paths(one_line(line)), excerpt)
    first = one_line(messages[0]) if messages else "no message"
    ending = process.describe_exit(finished.returncode)
    return Diagnosis(f"the compiler ended with {ending}: {first}", "\n".join(lines[:12]))


def as_the_user_writes_paths(line: str) -> str:
    path, rest = re.split(r"(?=[:( ])|$", line, maxsplit=1)
    if path.startswith("generated/"):
        return line.replace("/", ":", 1)
    if not path.startswith(("project/", "pins/")):
        return line
    root, _, inner = path.partition("/")
    return (posixpath.normpath(inner) if root == "project" else inner.replace("/", ":", 1)) + rest
