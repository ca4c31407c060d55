"""Fetches the pins that the run needs, for each side."""

from harness.build.builder import builders_for
from harness.change.sources import fetch_pins
from harness.pipeline.cases import what_machine_lacks
from harness.pipeline.not_checked import is_only_a_build, nothing_checked
from harness.pipeline.run import Run
from harness.policy.in_force import with_pin_policies
from harness.results.checks import Check
from harness.system import process, progress


def run_step(run: Run) -> None:
    stages = run.options.stages
    is_whole_check = "verify" in stages and "bench" in stages
    if not run.units or (is_whole_check and is_only_a_build(run.units)):
        run.manifest.sides = run.manifest.sides or run.sides.records_as_written()
        advice = "Give --no-run and a --target" if "test" in stages else "Give a --target"
        run.recorder.enter([nothing_checked(Check("build"), advice)])
        run.has_ended = True
        return
    if "test" in stages:  # Warn before the compiles, which can take minutes.
        for _, message in dict.fromkeys(filter(None, map(what_machine_lacks, run.runnable))):
            progress.say(f"warning: {message}. Building anyway.")

    run.sides = sides = with_pin_policies(run.sides, run.options.accept_policy)
    run.fetched = process.meanwhile(
        lambda: sides.record("head", {}), lambda: fetch_pins(sides, run.units, run.fetcher)
    )
    run.manifest.sides = {s: sides.record(s, run.fetched.resolved(s)) for s in sides.projects()}
    run.manifest.set_units(run.units)
    run.recorder.enter(list(run.fetched.results()))
    if "build" not in stages:  # The later steps would download their tools when they need them.
        for builder, units in builders_for(run.units, run.build_context()):
            builder.download_tools(units)
        for unit in (unit for unit in run.units if unit.is_inspected):
            run.disassembler(unit)
