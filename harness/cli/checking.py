"""The commands that end in a verdict."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from harness.cli import options
from harness.cli.output import PROGRAM, print_json

if TYPE_CHECKING:
    from harness.flow.run import Run
    from harness.flow.running import RunStage
    from harness.flow.scope import Scope
    from harness.results.checks import Stage

_BUILT_FOLDER = click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))


@click.command()
@options.sides
@options.units
@options.cases
@options.no_run
@options.jobs
@options.work
def check(no_run: bool, **given: Any) -> int:
    """Fetch, build, test and time both sides.

    Head is the working tree. Exits 0 for pass, 1 for fail, 2 for bad input, 3 for incomplete.
    """
    return _check_project("build" if no_run else "bench", ["check", *["--no-run"] * no_run], given)


@click.command()
@click.argument("name", default="bump", metavar="[regression]")
@options.units
@options.cases
@options.no_run
@options.jobs
@options.work
def demo(name: str, no_run: bool, **given: Any) -> int:
    """Check a real bump that comes bundled.

    The plain demo is a good bump, and needs no repository and no GPU. `demo regression` is the bump
    that slowed PyTorch's attention, and needs an sm90 GPU to show it.
    """
    from harness.flow import run
    from harness.flow.demo import load_demo
    from harness.system import progress
    from harness.system.cache import Cache

    title, sides, scope = load_demo(name.lower(), _scope(given))
    progress.say(title)
    command = [PROGRAM, "demo", *[name] * (name != "bump"), *["--no-run"] * no_run]
    stage: Stage = "build" if no_run else "bench"
    how = run.Options(command, None, stage, given["offline"], given["jobs"], given["out"])
    return _conclude(run.check(sides, scope, how, Cache.from_environment()), given)


@click.command()
@options.sides
@options.units
@options.work
def fetch(**given: Any) -> int:
    """Download the pins and the toolchain, for a later --offline."""
    return _check_project("fetch", ["fetch"], given)


@click.command()
@options.sides
@options.units
@options.jobs
@options.work
def build(**given: Any) -> int:
    """Build both sides into a folder for `test` and `bench`."""
    return _check_project("build", ["build"], given)


@click.command()
@_BUILT_FOLDER
@options.units
@options.cases
@options.as_json
def test(folder: Path, **given: Any) -> int:
    """Test the libraries in a built folder against the reference."""
    return _run_built("test", folder, given)


@click.command()
@_BUILT_FOLDER
@options.units
@options.cases
@options.as_json
def bench(folder: Path, **given: Any) -> int:
    """Time head against base, from a built folder."""
    return _run_built("bench", folder, given)


def _check_project(last_stage: "Stage", words: list[str], given: dict[str, Any]) -> int:
    from harness.flow import run
    from harness.flow.sides import find_sides
    from harness.system.cache import Cache

    folder: Path | None = click.get_current_context().obj
    cache, pins, base_pins = Cache.from_environment(), given["pins"], given["base_pins"]
    sides = find_sides((folder or Path()).resolve(), given["base"], pins, base_pins, cache)

    start = [PROGRAM, "-C", str(folder)] if folder else [PROGRAM]
    flags = ["--base", sides.base_commit[:12]] if sides.base_commit else []
    for flag, values in (("--pin", pins), ("--base-pin", base_pins)):
        flags += [word for name in values for word in (flag, f"{name}={values[name]}")]
    compile_words = ["check", "--no-run"] if last_stage == "bench" else words
    how = run.Options(
        command=[*start, *words, *flags],
        compile_command=[*start, *compile_words, *flags],
        last_stage=last_stage,
        offline=given["offline"],
        jobs=given.get("jobs"),
        out=given["out"],
    )
    return _conclude(run.check(sides, _scope(given), how, cache), given)


def _run_built(stage: "RunStage", folder: Path, given: dict[str, Any]) -> int:
    from harness.flow.run import run_built

    return _conclude(run_built(stage, folder, _scope(given), [PROGRAM, stage, str(folder)]), given)


def _scope(given: dict[str, Any]) -> "Scope":
    from harness.flow.scope import Scope

    return Scope(given["kernels"], given["targets"], given["instances"], given.get("cases", ()))


def _conclude(run: "Run", given: dict[str, Any]) -> int:
    from harness.report.terminal import summarise
    from harness.results.verdict import EXIT_CODES

    if given["as_json"]:
        print_json(run.verdict)
    else:
        click.echo("\n" + summarise(run.manifest, run.results, run.verdict))
    return EXIT_CODES[run.verdict.verdict]
