"""The `kernel-harness` command, and the one place where an error becomes an exit code."""

import gc
import os
import select
import signal
import sys
from pathlib import Path
from typing import NoReturn

import click

from harness import __version__
from harness.cli import adopting, bisecting, checking, machine, merging, pins
from harness.cli.output import PROGRAM, print_bad_input, print_cut_short
from harness.errors import InputError, UnavailableError

_BAD_INPUT, _INCOMPLETE = 2, 3
_SHOW_CURSOR = b"\x1b[?25h\n"
_INTERRUPTED = b"Interrupted. The cache keeps each finished download, build and step of a bisect.\n"
_COMMANDS = [
    adopting.init,
    checking.check,
    checking.demo,
    pins.pins,
    checking.fetch,
    checking.build,
    checking.inspect,
    checking.test,
    checking.bench,
    merging.plan,
    merging.job,
    merging.gate,
    merging.report,
    bisecting.bisect,
    machine.doctor,
    machine.cache,
    adopting.schema,
]


@click.group(
    commands=_COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.option(
    "-C",
    "folder",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="The folder that holds harness.yaml. Default: this one.",
)
@click.version_option(__version__, prog_name=PROGRAM)
@click.pass_context
def cli(context: click.Context, folder: Path | None) -> None:
    """Decides whether a GPU kernel pin bump may merge."""
    from harness.system.git import forget_inherited_repository

    forget_inherited_repository()
    context.obj = folder


def main() -> NoReturn:
    if sys.getfilesystemencoding() != "utf-8":  # Paths are UTF-8 in git and in all our files.
        command = [sys.executable, "-X", "utf8", *sys.orig_argv[1:]]
        os.execve(sys.executable, command, os.environ | {"PYTHONUTF8": "1"})
    signal.signal(signal.SIGINT, _stop_at_once)
    # Most objects come from imports and live to the end. Collecting costs a cache hit a tenth.
    gc.set_threshold(100_000)
    code = _run(sys.argv[1:])
    gc.freeze()
    sys.exit(code)


def _run(arguments: list[str]) -> int:
    as_json = "--json" in arguments
    try:
        for text in (*arguments, os.environ.get("KERNEL_HARNESS_CACHE", "")):
            if text.encode(errors="replace").decode() != text:
                raise InputError(f"{text!a} is not valid UTF-8")
        return int(cli.main(arguments, PROGRAM, standalone_mode=False) or 0)
    except click.ClickException as error:
        if isinstance(error, click.NoSuchOption) and error.option_name == "-C":
            error = click.UsageError("-C goes before the command.", error.ctx)
        if as_json:
            print_bad_input("bad-arguments", error.format_message(), as_json)
        else:
            error.show()
        return _BAD_INPUT
    except InputError as error:
        print_bad_input(error.code, error.message, as_json)
        return _BAD_INPUT
    except (UnavailableError, OSError) as error:
        lack = UnavailableError.from_os(error) if isinstance(error, OSError) else error
        print_cut_short(lack.code, lack.message, as_json)
    except Exception as error:  # Python would exit 1, which blames the change for our own bug.
        import traceback

        traceback.print_exc()
        print_cut_short("internal-error", f"a bug in {PROGRAM}: {error!r}", as_json)
    return _INCOMPLETE


def _stop_at_once(number: int, _frame: object) -> None:
    """Nothing needs unwinding: children die with us, and the cache is made to survive a kill."""
    try:
        if select.select([], [2], [], 0)[1]:  # A pager may have stopped reading.
            os.write(2, _SHOW_CURSOR * os.isatty(2) + _INTERRUPTED)
    finally:  # Or have died of the same Ctrl-C.
        os._exit(128 + number)
