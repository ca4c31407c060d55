"""On the same inputs, today's code writes every key and code that the releases wrote.

Each test has several steps, since later ones use what earlier ones built.
"""

import json

import pytest

from tests.golden import scenario
from tests.golden.releases import (
    LATEST,
    RELEASES,
    compare_file,
    compare_folder,
    files_of,
    identity,
    lost_values,
    recorded,
    repeat,
    run,
    upgraded,
    without_added_cases,
)
from tests.golden.storage import ROOT_PLACEHOLDER


@pytest.fixture
def root(tmp_path):
    scenario.set_up(tmp_path)
    return tmp_path


def read(root, name):
    text = (root / name).read_text().replace(str(root), ROOT_PLACEHOLDER)
    return without_added_cases(json.loads(text))


def jobs_of(plan):
    return {
        job["name"]: job | {"checks": sorted(map(identity, job["checks"]))}
        for job in plan["jobs"]
        if job["kind"] != "side"  # A script may skip these.
    }


def without_wording(plan):
    grants = [{key: each[key] for key in each if key != "subject"} for each in plan["grants"]]
    kept = "format", "sides", "flags", "selection", "changed", "deleted", "advisory"
    return {"jobs": jobs_of(plan), "grants": grants, **{key: plan[key] for key in kept}}


@pytest.mark.parametrize("step", ["plan", "plan-newer-keys"])
def test_old_config_gives_the_same_plan(root, step):
    ran = repeat(step, root)

    compare_file(name := f"{step}.json", root / name)
    old, new = recorded(LATEST, name), read(root, name)
    old_answer = recorded(LATEST, "outputs.json")[step]["json"]
    old, old_answer = upgraded([old, old_answer])
    assert set(jobs_of(new)) == set(jobs_of(old))
    assert lost_values(without_wording(old), without_wording(new)) == []
    assert lost_values(old_answer, ran.json) == []


def test_every_old_key_gives_the_same_plan_but_a_fork_waits_for_the_projects_own_builder(root):
    ran = run(step := "plan-every-key", root)

    assert (ran.code, ran.json["has_build"], ran.json["has_run"]) == (0, False, False)
    compare_file(name := f"{step}.json", root / name)
    old, new = upgraded(recorded(LATEST, name), builder="ubuntu-latest"), read(root, name)
    old["jobs"] = [job | {"withheld": True} for job in old["jobs"]]
    assert set(jobs_of(new)) == set(jobs_of(old))
    assert lost_values(without_wording(old), without_wording(new)) == []


@pytest.mark.parametrize(
    "steps",
    [
        ["init", "pins-discover"],
        ["pins-list", "pins-verify", "pins-status", "pins-bump", "pins-notice", "error"],
        ["doctor", "cache"],
    ],
    ids=lambda steps: steps[0],
)
def test_commands_print_the_old_keys(root, steps):
    for step in steps:
        repeat(step, root)


def test_gate_judges_other_tools_junit_with_an_old_waiver_file(root):
    repeat("gate-junit", root)
    compare_folder("gate-junit/", root / "gate-junit")


def test_builds_write_the_old_keys(root):
    repeat("build", root)

    compare_folder("built/", root / "built")
    assert (root / "built/results/build.scale.cpu.broken.head.log").exists()
    old, new = recorded(LATEST, "built/manifest.json"), read(root, "built/manifest.json")
    for unit in old["units"]:  # These have the compiler's hashes, and messages.
        del unit["libraries"], unit["missing"]
    for key in ("sides", "limits", "units", "deeper"):
        assert lost_values(old[key], new[key], key) == []

    for step in ("check", "bisect", "fetch", "pins-log"):
        repeat(step, root)

    for release, job in zip(RELEASES, ("build.scale.cpu", "verify"), strict=False):
        plan = files_of(release)["plan.json"].decode()
        (root / "plan.json").write_text(plan.replace(ROOT_PLACEHOLDER, str(root)))
        repeat(f"job-{job}", root)
        compare_folder(f"jobs/{job}/", root / "jobs" / job)
    repeat("cut-short", root)


@pytest.mark.upstream  # For the CUDA toolchain.
def test_inspection_writes_the_old_keys(root):
    repeat("build-gpu", root)
    compare_folder("built-gpu/", root / "built-gpu")

    repeat("inspect", root)

    for job in ("build.copy.sm80", "build.project.sm80"):
        compare_folder(f"jobs/{job}/results/inspect.", root / "built-gpu/results")
