"""Child processes that never outlive the harness, however it ends."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from harness.errors import UnavailableError

# Each child leads its own process group. A watcher in that group reads a pipe that only we hold
# open, and kills the group when it closes. That also covers SIGKILL, where no handler of ours runs.
_WITH_WATCHER = (
    'exec 3<&0 </dev/null; ( (read _ <&3; kill -KILL 0) >/dev/null 2>&1 & ); exec "$@" 3<&-'
)


class Finished(NamedTuple):
    returncode: int
    stdout: str
    stderr: str

    @property
    def output(self) -> str:
        return self.stdout + self.stderr


@contextlib.contextmanager
def lifeline(command: Sequence[str]) -> Iterator[tuple[list[str], int]]:
    """The command under a watcher, and its stdin. Start it in a new session."""
    watched, held = os.pipe()
    try:
        yield ["/bin/sh", "-c", _WITH_WATCHER, "sh", *command], watched
    finally:
        os.close(watched)
        os.close(held)


class Child:
    """A running command, with everything that it starts."""

    def __init__(self, command: Sequence[str], **popen_arguments: Any) -> None:
        with contextlib.ExitStack() as stack:
            watched_command, stdin = stack.enter_context(lifeline(command))
            self.process: subprocess.Popen[bytes] = subprocess.Popen(
                watched_command, stdin=stdin, start_new_session=True, **popen_arguments
            )
            stack.enter_context(self.process)  # Closes its pipes and reaps it.
            self._resources = stack.pop_all()

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self._resources.close()


def run(
    command: Sequence[str],
    *,
    timeout: float,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> Finished:
    """Runs a command to its end. `env` is added to ours."""
    child = Child(
        command,
        cwd=cwd,
        env={**os.environ, **(env or {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )
    try:
        stdout, stderr = child.process.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        name = Path(command[0]).name
        raise UnavailableError("timeout", f"{name} did not finish in {timeout:g} s") from None
    finally:
        child.kill()
    return Finished(
        child.process.returncode, stdout.decode(errors="replace"), stderr.decode(errors="replace")
    )


def python(module: str) -> tuple[list[str], dict[str, str]]:
    """The command and variables that run a module with our own import path.

    The current folder is kept off that path: a user's checkout may well hold a `torch/`.
    """
    ours = Path(__file__).parents[2]
    path = [
        entry for entry in sys.path if Path(entry).absolute() != Path.cwd() or Path.cwd() == ours
    ]
    return [sys.executable, "-P", "-m", module], {"PYTHONPATH": os.pathsep.join(path)}


def describe_exit(returncode: int) -> str:
    if returncode >= 0:
        return f"exit code {returncode}"
    return signal.strsignal(-returncode) or f"signal {-returncode}"
