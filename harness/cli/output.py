"""What every command prints in the same way."""

import click

PROGRAM = "kernel-harness"


def print_json(value: object) -> None:
    import msgspec

    click.echo(msgspec.json.format(msgspec.json.encode(value), indent=2))


def print_bad_input(code: str, message: str, as_json: bool) -> None:
    from harness.system.text import printable

    click.echo(f"error: {printable(message)}", err=True)
    if as_json:
        print_json({"error": {"code": code, "message": printable(message)}})


def print_cut_short(code: str, message: str, as_json: bool) -> None:
    """For a run that could not get as far as its gate."""
    from harness.results.verdict import Reason, Verdict
    from harness.system.text import printable

    message = printable(message)
    click.echo(f"{click.style('INCOMPLETE', fg='yellow', bold=True)}: {message}", err=True)
    if as_json:
        print_json(Verdict(verdict="incomplete", reasons=[Reason(code, message, False, message)]))
