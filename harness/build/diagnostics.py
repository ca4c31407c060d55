"""Finds out why a build failed, and whether the code or an accident was the cause."""

import posixpath
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeVar

from harness.codes import Code
from harness.errors import UnavailableError
from harness.system import process, progress
from harness.system.accidents import network_failure
from harness.system.cache import Cache
from harness.system.linker import symbol_error
from harness.system.text import one_line, printable

_ERROR = r"""(?x)
      ^(?!collect2)\S.*?:
      \ (?:fatal\ |catastrophic\ |internal\ (?:compiler\ )?)?error(?:\ \#[\w-]+)?:
    | ^(?:ptxas|nvcc|nvlink)\b.*?\b(?:error|fatal)\ *:
    | \bcannot\ find\ -l
    | :\ Error:\  # The assembler.
    """

# Failures that are caused by this machine, and not by the code.
_MACHINE_FAULTS = {
    Code.DISK_FULL: (
        r"No space left on device|Disk quota exceeded|Could not (?:open|write)\w* output"
    ),
    Code.OUT_OF_MEMORY: (
        r"Killed signal|^Killed$|due to signal 9|memory exhausted|(?i:out of memory)"
    ),
    Code.NO_COMPILER: (
        r"Unsupported gpu architecture|unsupported (?:GNU|clang) version|cannot execute"
        r"|Executable .* doesn't exist|invalid target ID|cannot find (?:ROCm device|HIP runtime)"
    ),
}
_SOURCE_EXCERPT = r"\s|[^:]*:\d+:\d+: (?:warning|note):|.*\(\d+\): warning"
_NVCCS_SCRATCH = r"(?<= )/.*?/tmpxft_\w+-\d+_"  # This path differs in every run.
_QUOTES_THE_SOURCE = r"#error|static.assert"

_NO_SUCH_COMMAND = 127
_ERROR_IN_SOURCE = (
    r"(?m)^ *(\S+?)[:(]\d+.{0,20}\berror\b(?!.*(?:No such file|not found|cannot open))"
)
_PIPS_SCRATCH = r"/\S{0,200}/(?:pip-[\w-]+|tmp\w{8})/"
_INDENTED_ERROR = r"(?m)^ +(?=\S+[:(]\d+.{0,20}\berror\b)"  # pip indents all output.
_CAUSES = r"\b\w+(?:Error|Exception): .*", r"CMake Error.*\n.*", r"(?m)^ *(?:ERROR|error): .*"
T = TypeVar("T")


class Diagnosis(NamedTuple):
    line: str
    excerpt: str

    @property
    def source_file(self) -> str | None:
        """The file that a compiler found the error in, unless the error is a missing file."""
        match = re.match(_ERROR_IN_SOURCE, self.line)
        return match[1] if match else None

    def with_note(self, note: str) -> "Diagnosis":
        return Diagnosis(f"{self.line} ({user_paths(note)})", self.excerpt)


class Broken(NamedTuple):
    diagnosis: Diagnosis
    log: str


def diagnose(finished: process.Finished) -> Diagnosis:
    """Raises UnavailableError if the failure says nothing about the code."""
    lines = re.sub(_NVCCS_SCRATCH, "", printable(finished.output)).splitlines()
    if found := _first_error(lines, finished.returncode):
        return found
    first = next((line for line in lines if not re.match(_SOURCE_EXCERPT, line)), "no message")
    ending = process.describe_exit(finished.returncode)
    return Diagnosis(f"the compiler ended with {ending}: {one_line(first)}", "\n".join(lines[:12]))


def diagnose_machine(lines: list[str], returncode: int) -> None:
    """Raises UnavailableError if this machine caused the failure."""
    messages = [line for line in lines if not re.match(_SOURCE_EXCERPT, line)]
    unquoted = [line for line in messages if not re.search(_QUOTES_THE_SOURCE, line)]
    for code, pattern in _MACHINE_FAULTS.items():
        if fault := next(filter(re.compile(pattern).search, unquoted), None):
            raise UnavailableError(code, one_line(fault))
    if returncode in (-9, 137):
        message = "the compiler was killed, probably for lack of memory. Try a smaller --jobs"
        raise UnavailableError(Code.OUT_OF_MEMORY, message)


def _first_error(lines: list[str], returncode: int) -> Diagnosis | None:
    diagnose_machine(lines, returncode)
    for number, line in enumerate(lines):
        gist = symbol_error(line)
        if not gist and re.search(_ERROR, line) and not re.match(_SOURCE_EXCERPT, line):
            gist = user_paths(one_line(line))
        if gist:
            return Diagnosis(gist, "\n".join(line[:400] for line in lines[number : number + 12]))
    return None


def diagnose_script(finished: process.Finished, tree: Path) -> Diagnosis:
    """Diagnoses a failure of the project's build. Strips the paths that differ between sides."""
    text = printable(finished.output).replace(f"{tree}/", "").replace(f"{tree.parent}/", "")
    require_network(text)
    if finished.returncode == _NO_SUCH_COMMAND:
        why = one_line(text.strip().rpartition("\n")[2]) or "a command of the build was not found"
        raise UnavailableError(Code.NO_COMPILER, why)
    text = re.sub(_INDENTED_ERROR, "", re.sub(_PIPS_SCRATCH, "", text))
    found = _first_error(re.sub(_NVCCS_SCRATCH, "", text).splitlines(), finished.returncode)
    if found and "subprocess-exited" not in found.line:
        return found
    lines = [line.strip() for line in text.splitlines() if line.strip()] or ["no message"]
    cause = next((m[0] for pattern in _CAUSES for m in re.finditer(pattern, text)), lines[-1])
    ending = process.describe_exit(finished.returncode)
    return Diagnosis(f"it ended with {ending}: {one_line(cause)}", "\n".join(lines[-12:]))


def require_network(output: str) -> None:
    """Raises UnavailableError if a failed download is all that the output shows."""
    # A build may fail to download a wheel, compile instead, and then hit a real error.
    if (line := network_failure(output)) and not re.search(_ERROR_IN_SOURCE, output):
        raise UnavailableError(Code.UNREACHABLE, f"the build needs the network: {line}")


def user_paths(line: str) -> str:
    """Turns a leading sandbox path, such as pins/NAME/a.h, into kernel.yaml's NAME:a.h."""
    path, rest = re.split(r"(?=[:( ])|$", line, maxsplit=1)
    if path.startswith("generated/"):
        return line.replace("/", ":", 1)
    if not path.startswith(("project/", "pins/")):
        return line
    root, _, inner = path.partition("/")
    return (posixpath.normpath(inner) if root == "project" else inner.replace("/", ":", 1)) + rest


def until_certain(
    build: Callable[[], T | Broken], cache: Cache, is_certain: Callable[[Broken], bool]
) -> T | Broken:
    """Runs the build. After a failure, checks the cache, and builds again unless `is_certain`.

    An accident is costly: a broken base turns the comparison off, and a broken head fails the gate.
    """
    try:
        first = build()
    except UnavailableError as error:
        if error.code != Code.UNREACHABLE:
            raise
        progress.say(f"{error.message}. Trying once more.")
        first = build()
    if not isinstance(first, Broken):
        return first
    cache.require_sound()
    if is_certain(first):
        return first
    progress.say("the build failed. Repeating it, to rule out an accident.")
    return build()
