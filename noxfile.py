"""Sessions for this repository. `./run SESSION` needs no nox installed beforehand.

They share one environment, because a copy of torch for each would take gigabytes.
"""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

import nox

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".nox" / "shared"
TORCH = "torch==2.13.0"
BENCHMARKS = [
    "startup",
    "demo",
    "build_cache",
    "inspect_cost",
    "pins_history",
    "pins_discover",
    "giving_up",
    "gate_scale",
]

nox.options.default_venv_backend = "none"
nox.options.sessions = ["lint", "workflows", "typecheck", "tests"]


@nox.session
def demo(session: nox.Session) -> None:
    """Check a bundled real bump. Takes `regression`."""
    _harness(session, "demo", *session.posargs)


def _add_command(name: str, does: str) -> None:
    def run(session: nox.Session) -> None:
        folder = os.path.relpath(ROOT, session.invoked_from)
        _harness(session, "-C", folder, name, *session.posargs)

    run.__doc__ = f"{does}. Takes the arguments of `kernel-harness {name}`."
    nox.session(run, name=name)


_add_command("check", "Check this repository's own pins and kernels")
# The workflows' steps call these.
_add_command("plan", "List the jobs that a change needs")
_add_command("job", "Do one of them")
_add_command("gate", "Judge their results")
_add_command("report", "Show a verdict")
_add_command("pins", "Verify, bump or propose pins")


@nox.session
def doctor(session: nox.Session) -> None:
    """Say what this machine can build and run."""
    _harness(session, "doctor", *session.posargs)


@nox.session
def tests(session: nox.Session) -> None:
    """Run the tests. Takes pytest's arguments."""
    _python(session, "-m", "pytest", *(session.posargs or ["-n", "auto", "--maxprocesses=4"]))


@nox.session
def lint(session: nox.Session) -> None:
    """Run ruff on all code."""
    _python(session, "-m", "ruff", "check")
    _python(session, "-m", "ruff", "format", "--check")


@nox.session
def workflows(session: nox.Session) -> None:
    """Run actionlint and zizmor on the workflows and the action."""
    tools = ROOT / ".nox" / "actionlint" / "bin"
    if not (tools / "actionlint").exists():
        _python(session, ".ci/install_actionlint.py", str(tools.parent))
    session.run(tools / "actionlint", f"-shellcheck={tools / 'shellcheck'}", external=True)
    zizmor = _install(session).with_name("zizmor")
    session.run(zizmor, "--offline", "--strict-collection", ".github", "action.yml", external=True)


@nox.session
def typecheck(session: nox.Session) -> None:
    """Run mypy on the source."""
    _python(session, "-m", "mypy")


@nox.session
def benchmarks(session: nox.Session) -> None:
    """Measure the harness's own speed. Takes the names of scripts in benchmarks/."""
    for name in session.posargs or BENCHMARKS:
        _python(session, f"benchmarks/{name}.py")


def _python(session: nox.Session, *arguments: str) -> None:
    session.run(_install(session), *arguments, external=True)


def _harness(session: nox.Session, *arguments: str) -> None:
    """Ends with the harness's own exit code. nox would turn `incomplete` into `fail`."""
    command = [_install(session).with_name("kernel-harness"), *arguments]
    if code := subprocess.run(command, cwd=session.invoked_from, check=False).returncode:
        sys.exit(code)


def _install(session: nox.Session) -> Path:
    python, stamp = ENVIRONMENT / "bin" / "python", ENVIRONMENT / "installed"
    wanted = hashlib.sha256(f"{ROOT}{TORCH}{(ROOT / 'pyproject.toml').read_text()}".encode())
    if not python.exists():
        session.run(sys.executable, "-m", "venv", "--clear", ENVIRONMENT, external=True)
    if not stamp.exists() or stamp.read_text() != wanted.hexdigest():
        session.log("Installing into .nox/shared. With torch, this can take a few minutes.")
        install = "-m", "pip", "install", TORCH, "--editable", ".[dev]"
        session.run(python, *install, external=True, silent=True)
        stamp.write_text(wanted.hexdigest())
    return python
