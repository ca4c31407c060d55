"""The options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])


def _together(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def _names(_context: click.Context, _option: click.Parameter, values: list[str]) -> list[str]:
    return list(dict.fromkeys(value.lower() for value in values))


def _pins(_context: click.Context, _option: click.Parameter, values: list[str]) -> dict[str, str]:
    pins: dict[str, str] = {}
    for value in values:
        name, _, revision = value.partition("=")
        if not name or not revision:
            raise click.BadParameter(f"expected NAME=REV, not '{value}'")
        if pins.setdefault(name.lower(), revision) != revision:
            raise click.BadParameter(f"'{name}' is given two values")
    return pins


def _repeated(
    flag: str, name: str, metavar: str, text: str, callback: Any = _names
) -> Callable[[Command], Command]:
    return click.option(flag, name, multiple=True, metavar=metavar, callback=callback, help=text)


as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object on stdout.")

sides = _together(
    click.option(
        "--base",
        metavar="REF",
        help="The commit to compare with. Default: the merge base with the default branch.",
    ),
    _repeated("--pin", "pins", "NAME=REV", "Try this value on head. Repeats.", _pins),
    _repeated("--base-pin", "base_pins", "NAME=REV", "Try this value on base. Repeats.", _pins),
)

units = _together(
    _repeated("--kernel", "kernels", "NAME", "Only this kernel. Repeats."),
    _repeated("--target", "targets", "NAME", "Repeats. Default: those that this machine can run."),
    _repeated("--instance", "instances", "NAME", "Only instances of this name. Repeats."),
)

cases = _repeated("--case", "cases", "PATTERN", "Only cases that match, as in 'bf16-*'. Repeats.")

no_run = click.option("--no-run", is_flag=True, help="Compile only. Needs no GPU and no torch.")

jobs = click.option(
    "--jobs",
    type=click.IntRange(min=1),
    metavar="N",
    help="Compiles at once. Default: as many as cores and memory allow.",
)

work = _together(
    click.option("--offline", is_flag=True, help="Use only what the cache holds."),
    click.option(
        "--out",
        type=click.Path(file_okay=False, path_type=Path),
        metavar="DIR",
        help="Where libraries and results go. Default: a new folder in the cache.",
    ),
    as_json,
)
