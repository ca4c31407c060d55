"""The options that several commands share."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from harness.commands.flags import Flags

PATH = click.Path(path_type=Path)
FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)
EXISTING_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)

_Callback = TypeVar("_Callback", bound=Callable[..., Any])


def _together(*decorators: Callable[[Any], Any]) -> Callable[[_Callback], _Callback]:
    def apply(command: _Callback) -> _Callback:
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


def _shard(_context: click.Context, _option: click.Parameter, text: str | None) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,4})/([0-9]{1,4})", "1/1" if text is None else text.strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise click.BadParameter(f"expected I/N with I from 1 to N, such as 2/4, not '{text}'")
    return int(match[1]), int(match[2])


def _repeatable(
    flag: str, metavar: str, text: str, callback: Any = _names
) -> Callable[[_Callback], _Callback]:
    """The values of `--base-pin`, say, go to the parameter `base_pins`."""
    name, text = f"{flag[2:].replace('-', '_')}s", f"{text} Can be repeated."
    return click.option(flag, name, multiple=True, metavar=metavar, callback=callback, help=text)


def number(
    flag: str, least: int, most: int | None, text: str, default: int | None = None
) -> Callable[[_Callback], _Callback]:
    values = click.IntRange(least, most)
    return click.option(flag, type=values, default=default, metavar="N", help=text)


def tier(default: str = "pr") -> Callable[[_Callback], _Callback]:
    tiers = click.Choice(["smoke", "pr", "nightly"], case_sensitive=False)
    text = "How many instances and cases to check."
    return click.option("--tier", type=tiers, default=default, show_default=True, help=text)


# The sides, and the policy.
base = click.option(
    "--base",
    metavar="REF",
    help="The commit to compare with. Default: the merge base with the target branch.",
)
pin = _repeatable("--pin", "NAME=REV", "Use this value of a pin on head.", _pins)
base_pin = _repeatable("--base-pin", "NAME=REV", "Use this value of a pin on base.", _pins)
sides = _together(base, pin, base_pin)
draft = click.option("--draft", is_flag=True, help="Allow pins that are not merged upstream yet.")
accept_policy = click.option(
    "--accept-policy",
    is_flag=True,
    help="Apply the waivers, branches and thresholds that the change loosens. For maintainers.",
)
sides_and_policy = _together(
    sides,
    click.option(
        "--newest",
        is_flag=True,
        help="On head, use the newest release that each lower bound allows. Needs the network.",
    ),
    click.option("--anchor", metavar="REF", help="Also time head against this older commit."),
    _repeatable("--anchor-pin", "NAME=REV", "Also time head against this older pin value.", _pins),
    accept_policy,
)

# What to check.
units = _together(
    _repeatable("--kernel", "NAME", "Only this kernel."),
    _repeatable(
        "--target", "NAME", "Only this target. Default: all that run here, or all for `inspect`."
    ),
    _repeatable("--instance", "NAME", "Only instances with this name."),
)
case = _repeatable("--case", "ID", "Only this case, or the cases that match a pattern: 'bf16-*'.")
shard = click.option(
    "--shard", metavar="I/N", callback=_shard, help="Split the cases into N parts, and run part I."
)
cases = _together(case, shard)
seed = number("--seed", 0, 2**31 - 1, "The seed for random shapes and data. Default: 0.", default=0)
force = click.option("--force", is_flag=True, help="Time even the cases that did not change.")
no_run = click.option(
    "--no-run", is_flag=True, help="Stop after inspection. Needs no GPU and no torch."
)
emulate = click.option(
    "--emulate", is_flag=True, help="Test AMD targets on the CPU, with the emulator. Times nothing."
)

# How to work.
testing = _together(
    seed,
    emulate,
    click.option("--fail-fast", is_flag=True, help="Stop each instance at its first failure."),
    number("--workers", 1, 256, "Cases to run at once on each GPU or the CPU. Default: automatic."),
)
jobs = number("--jobs", 1, None, "Compiles to run at once. Default: what cores and memory allow.")
offline = click.option("--offline", is_flag=True, help="Download nothing, and use only the cache.")
out = click.option(
    "--out",
    type=FOLDER,
    metavar="DIR",
    help="Where libraries and results go. Default: a new folder in the cache.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object on stdout.")
work = _together(offline, out, as_json)
all_stages = _together(cases, testing, force, no_run, jobs, work)


def project_folder() -> Path:
    return (click.get_current_context().obj or Path()).resolve()


def typed(flags: Mapping[str, Any]) -> "Flags":
    from harness.commands.flags import Flags  # Imported late, which keeps --help quick.

    return Flags(directory=click.get_current_context().obj, **flags)
