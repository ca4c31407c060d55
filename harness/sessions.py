"""nox sessions for your own noxfile.py.

from harness.sessions import add_sessions

add_sessions()  # nox -s kernels-check -- --pin mylib=v2.0
"""

import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import nox

__all__ = ["add_sessions"]

_COMMANDS = {
    "check": "Check the working tree against base",
    "bisect": "Find the upstream commit that a failure started with",
    "pins": "Verify, bump or propose pins",
    "plan": "List the jobs that a change needs",
    "job": "Do one of them",
    "gate": "Judge their results",
    "report": "Show a verdict",
    "doctor": "Say what this machine can build and run",
    "demo": "Check a bundled real bump",
}


def add_sessions(
    directory: str | os.PathLike[str] = ".",
    *,
    prefix: str = "kernels-",
    python: Callable[[nox.Session], str | os.PathLike[str]] | None = None,
) -> None:
    """`directory` holds harness.yaml, and is relative to the noxfile.

    `python` returns the interpreter that has kernel-harness and torch. Default: nox's own.
    """

    def add(command: str, does: str) -> None:
        def run(session: nox.Session) -> None:
            program = os.fspath(python(session)) if python else sys.executable
            folder = os.path.relpath(Path(directory).resolve(), session.invoked_from)
            _run([program, "-P", "-m", "harness", "-C", folder, command], session)

        run.__doc__ = f"{does}. Takes the arguments of `kernel-harness {command}`."
        nox.session(name=prefix + command, venv_backend="none", default=False)(run)

    for command, does in _COMMANDS.items():
        add(command, does)


def _run(command: Sequence[str], session: nox.Session) -> None:
    """Ends with the harness's own exit code. nox would turn `incomplete` into `fail`."""
    finished = subprocess.run([*command, *session.posargs], cwd=session.invoked_from, check=False)
    if finished.returncode:
        sys.exit(finished.returncode)
