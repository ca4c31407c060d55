"""Child processes that never outlive the harness, however it ends, and get none of its secrets."""

import contextlib
import fcntl
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

from harness.codes import Code
from harness.errors import UnavailableError
from harness.system.files import open_memory_file
from harness.system.secrets import mask_bytes, public_environment

# Each child leads its own process group. A watcher in that group reads a pipe that only we hold
# open, and kills the group when it closes. That also covers SIGKILL, where no handler of ours runs.
_WITH_WATCHER = (
    'exec 3<&0 <"$1"; shift; ( (read _ <&3; kill -KILL 0) >/dev/null 2>&1 & ); exec "$@" 3<&-'
)
_KEEP_WORST = "_worst=$(($? > ${_worst:-0} ? $? : ${_worst:-0}))"
_KEPT_AT_EACH_END = 8 << 20
_KEPT_OF_THE_MIDDLE = 1 << 20
_LONGEST_LINE = 1 << 16
_LINES_AFTER_AN_ERROR = 11
_ERROR = re.compile(rb"rror(?: *:| #| at )|ERROR|fatal *:|ndefined (?:reference|symbol)|FAILED")
T = TypeVar("T")


class Finished(NamedTuple):
    returncode: int
    data: bytes  # The raw stdout.
    stderr: str

    @property
    def stdout(self) -> str:
        return self.data.decode(errors="replace")

    @property
    def output(self) -> str:
        return self.stdout + self.stderr


class Child:
    """A running command, with everything that it starts."""

    def __init__(
        self,
        command: Sequence[str],
        env: Mapping[str, str] | None = None,
        feed: bytes | None = None,
        **popen_arguments: Any,
    ) -> None:
        """The child gets our environment without its secrets, plus `env`. `feed` is its stdin."""
        with contextlib.ExitStack() as stack:
            watched, held = os.pipe()
            stack.callback(os.close, held)
            stack.callback(os.close, watched)
            source = os.devnull
            if feed is not None:  # The watcher has the real stdin.
                stack.callback(os.close, lowest := open_memory_file("feed"))
                # Another thread may just have freed descriptor 3, which the watcher needs.
                above_3 = fcntl.fcntl(lowest, fcntl.F_DUPFD_CLOEXEC, 4)
                file = stack.enter_context(os.fdopen(above_3, "wb"))
                file.write(feed)
                file.flush()
                source, popen_arguments["pass_fds"] = f"/dev/fd/{file.fileno()}", [file.fileno()]
            self.process: subprocess.Popen[bytes] = subprocess.Popen(
                ["/bin/sh", "-c", _WITH_WATCHER, "sh", source, *command],
                env={**public_environment(), **(env or {})},
                stdin=watched,
                start_new_session=True,
                **popen_arguments,
            )
            stack.enter_context(self.process)  # On exit, closes the pipes and reaps the child.
            self._resources = stack.pop_all()

    def wait(self, timeout: float) -> int | None:
        """Returns the exit code, or None if the child is still running."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(timeout)
        return self.process.returncode

    def send_kill(self) -> None:
        """Kills the child's process group, without waiting for it to end."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)

    def kill(self) -> None:
        self.send_kill()
        self._resources.close()

    def finish(self, name: str, timeout: float) -> Finished:
        """Waits for the command, and then kills any process that it left running."""
        try:
            stdout, stderr = self.process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            message = f"{name} did not finish in {timeout:g} s"
            raise UnavailableError(Code.TIMEOUT, message) from None
        finally:
            self.kill()
        return Finished(self.process.returncode, stdout, (stderr or b"").decode(errors="replace"))


def run(
    command: Sequence[str],
    *,
    timeout: float,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    feed: bytes | None = None,
) -> Finished:
    """Runs a command to its end."""
    child = Child(command, env, feed, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    return child.finish(Path(command[0]).name, timeout)


def script(
    text: str, cwd: Path, env: Mapping[str, str], timeout: float, goes_on: bool = False
) -> Finished:
    """Runs a user's shell command, and returns both of its streams as stdout.

    It stops at the first failure. With `goes_on` it continues, and returns the highest exit code.
    """
    text = f"trap '{_KEEP_WORST}' ERR; {text}\n\n{_KEEP_WORST}; exit $_worst" if goes_on else text
    flags = "-o" if goes_on else "-eo"
    shell = "bash", "--noprofile", "--norc", flags, "pipefail", "-c", f"exec 2>&1; {text}"
    with tempfile.TemporaryFile() as output:  # A daemon in the command would hold a pipe open.
        finished = Child(shell, env, cwd=cwd, stdout=output).finish("the command", timeout)
        return Finished(finished.returncode, mask_bytes(_read_log(output)), "")


def python(module: str) -> tuple[list[str], dict[str, str]]:
    """Returns the command and variables that run a module with our import path.

    The current folder is kept off that path: a user's checkout may well hold a `torch/`.
    """
    is_in_our_folder = Path.cwd() == Path(__file__).parents[2]
    path = [entry for entry in sys.path if is_in_our_folder or Path(entry).absolute() != Path.cwd()]
    return [sys.executable, "-P", "-m", module], {"PYTHONPATH": os.pathsep.join(path)}


def meanwhile(warm_up: Callable[[], object], work: Callable[[], T]) -> T:
    """Does `work` while `warm_up` prepares something for later, in another thread.

    An error in `warm_up` is dropped, since whoever needs its result will try again.
    """

    def quietly() -> None:
        with contextlib.suppress(Exception):
            warm_up()

    thread = threading.Thread(target=quietly)
    thread.start()
    try:
        return work()
    finally:
        thread.join()


def describe_exit(returncode: int) -> str:
    if returncode >= 0:
        return f"exit code {returncode}"
    return signal.strsignal(-returncode) or f"signal {-returncode}"


def _read_log(file: IO[bytes]) -> bytes:
    """Returns a short log whole. Of a long log, returns the start, the end and errors between."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    if size <= 2 * _KEPT_AT_EACH_END:
        return file.read()
    start = file.read(_KEPT_AT_EACH_END) + file.readline(_LONGEST_LINE)
    errors, lines_to_keep = bytearray(), 0
    while file.tell() < size - _KEPT_AT_EACH_END and (line := file.readline(_LONGEST_LINE)):
        if _ERROR.search(line):
            lines_to_keep = 1 + _LINES_AFTER_AN_ERROR
        if lines_to_keep and len(errors) < _KEPT_OF_THE_MIDDLE:
            errors += line
            lines_to_keep -= 1
    middle = file.tell() - len(start)
    notice = f"\n[kernel-harness: of the next {middle:,} bytes, only the errors were kept]\n"
    ending = b"\n[kernel-harness: the rest of the log is complete]\n"
    return start + notice.encode() + errors + ending + file.read(size - file.tell())
