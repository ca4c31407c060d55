"""The test stage as a whole: lanes, shards, giving up, and what may never pass."""

import json
import shlex

import pytest

from harness.change.project_units import units_of
from harness.config.project import read_project
from harness.config.settings import Settings
from harness.pipeline.lanes import choose_lanes, lanes_per_gpu
from harness.pipeline.selection import Scope
from harness.pipeline.steps.test import still_worth_running
from harness.platforms.base import Gpu
from harness.policy.in_force import hold_units
from harness.results.checks import Check, Result
from harness.results.manifest import Limits
from harness.results.units import Selection, Work
from harness.runtime.crash_budget import CrashBudget
from tests.support.command import call, environment, is_alive, wait_until
from tests.support.repositories import GLUE, KERNEL_YAML, gemm_then, write
from tests.support.scenarios import Kernel, change_kernels, outcome_of, results_of

LOOSE = Kernel("", "if (k == 65) d[0] += 1e-4f;", head_keys="tolerance: {d: 100}\ntier: nightly")


def statuses(results):
    return {result["check"]["case"]: result["status"] for result in results}


def test_shards_divide_all_cases_but_the_first_and_share_a_folder(project, tmp_path):
    project.commit({"kernels/mm/kernel.yaml": KERNEL_YAML + "instances: {a: {}, b: {tier: pr}}"})
    unit, _ = units_of(read_project(project.root))
    cases = [case.id for case in unit.cases("pr")]
    scopes = (Scope(selection=Selection("pr", 0, (which, 3))) for which in (1, 2, 3))
    shards = [[case.id for case in scope.cases_of(unit)] for scope in scopes]
    assert len(cases) > 150
    assert sorted(shards[0] + shards[1] + shards[2]) == sorted(cases + 2 * cases[:1])
    project.run("build", "--tier=smoke", "--out", out := tmp_path / "out")

    parts = [call("test", out, "--json", f"--shard={which}/3") for which in (2, 3)]

    assert [part.json["passed"] for part in parts] == [len(shard) for shard in shards[1:]]
    reported = sorted(r["check"]["case"] for r in parts[-1].results("test"))
    assert reported == sorted(shards[1] + shards[2])
    assert "the cases outside shard 3/3" in parts[-1].not_checked
    report = json.loads((out / "results/test.mm.cpu.shard2of3.json").read_text())
    assert report["selection"] == {"tier": "pr", "seed": 0, "shard": [2, 3]}
    # The build left this instance to a deeper tier.
    assert "mm cpu b: the folder was built without `--tier pr`" in parts[-1].not_checked


def test_with_several_lanes_a_crash_costs_one_case_and_no_process_is_left(project, tmp_path):
    note = f'static FILE *f = fopen("{tmp_path}/pids", "a");'
    note += 'fprintf(f, "%d %d\\n", getpid(), getppid()); fflush(f);'
    project.bump(gemm_then(note + "if (m == 33 && n == 17 && k == 65) abort();"))
    (temporary := tmp_path / "temporary").mkdir()

    ran = project.check("--tier=pr", "--workers=2", TMPDIR=str(temporary))

    assert list(temporary.iterdir()) == []  # pytest would rotate the user's own pytest-of-USER.
    assert (ran.codes, ran.json["failed"], ran.json["incomplete"]) == ({"crash"}, 1, 0)
    pairs = {tuple(line.split()) for line in (tmp_path / "pids").read_text().splitlines()}
    assert len({lane for _, lane in pairs}) == 2
    wait_until(lambda: not any(is_alive(pid) for pair in pairs for pid in pair))


@pytest.mark.parametrize(
    ("gpus", "cases", "cores", "lanes"),
    [
        ([], 10, 8, [None]),
        ([], 5000, 2, [None, None]),
        (["0", "1"], 1200, 16, ["0", "1", "0"]),
        (["3"], 5000, 16, ["3"] * 4),
        (["0", "1", "2"], 5000, 2, ["0", "1", "2"]),
    ],
)
def test_lanes_go_round_the_gpus(gpus, cases, cores, lanes):
    assert choose_lanes(gpus, cases, cores, None) == lanes


@pytest.mark.parametrize(
    ("gib", "cases", "cores", "lanes"),
    [
        ([80], 12_000, 16, 8),
        ([80], 2000, 16, 4),
        ([80], 12_000, 12, 6),
        ([24], 12_000, 16, 4),
        ([80, 40], 30_000, 64, 5),
    ],
)
def test_further_lanes_need_cases_cores_and_memory(gib, cases, cores, lanes):
    gpus = [Gpu("0", "GPU", "", (), memory_bytes=each << 30) for each in gib]
    assert lanes_per_gpu(gpus, cases, cores) == lanes


@pytest.mark.parametrize(("fail_fast", "kept"), [(True, ["b"]), (False, ["a", "b"])])
def test_fail_fast_also_spares_the_cases_that_need_the_gpu_alone(project, fail_fast, kept):
    project.write({"kernels/mm/kernel.yaml": KERNEL_YAML + "instances: {a: {}, b: {}}"})
    units = units_of(read_project(project.root))
    failed = Result(units[0].check("test", "first"), "failed", "wrong")
    work = [Work(unit, ["second", "third"]) for unit in units]

    left, not_run = still_worth_running(work, [failed], Limits.of(Settings()), fail_fast)

    assert [item.unit.instance for item in left] == kept
    assert [result.code for result in not_run] == ["not-run"] * (4 - 2 * len(kept))


def test_kernel_that_hangs_on_both_sides_is_given_up_and_is_no_pass(project):
    project.bump(gemm_then("for (;;) pause();"))
    project.commit({"harness.yaml": "timeouts: {case: 1}"})
    ran = project.check("--tier=pr")
    assert (ran.code, ran.json["known"]) == (3, 3)
    assert "nothing but crash or hang" in ran.json["reasons"][0]["message"]


def test_kernel_is_given_up_only_while_it_has_done_nothing_but_hang():
    def of(instance, case="c"):
        return Check("test", "k", "cpu", instance, case)

    def hang(instance, *cases, seconds):
        losses.note(Result(of(instance, c), "known", "hang", seconds=seconds) for c in cases)
        return [bool(losses.result_without_run(of(name))) for name in "abc"]

    losses = CrashBudget(timeout=10, fail_fast=False)
    assert hang("a", "1", seconds=35) == [False, False, False]
    assert hang("a", "2", "3", seconds=10) == [True, False, False]
    assert hang("b", "1", seconds=10) == [True, True, True]
    losses.note([Result(of("b"), "passed", "right")])
    assert hang("b", "2", "3", seconds=20) == [True, False, False]
    assert hang("b", "4", seconds=300) == [True, True, False]


def test_broken_reference_is_never_a_pass(project, tmp_path):
    breakage = """\
from harness.ops import Gemm
sound = Gemm.reference
def spoil(d, case):
    return {1: d + 1, 2: d + (case.k > 8), 3: d / (case.k != 65)}[case.m[0]]
Gemm.reference = lambda case, *more: {n: spoil(d, case) for n, d in sound(case, *more).items()}
"""
    write(tmp_path, {"broken/sitecustomize.py": breakage})
    codes = {1: "nothing-passed", 2: "mostly-known", 3: "bad-reference"}
    instances = {f"m{m}": {"cases": [f"m{m}-n77-k{k}" for k in (8, 64, 65)]} for m in codes}
    project.commit({"kernels/mm/kernel.yaml": f"{KERNEL_YAML}instances: {json.dumps(instances)}"})

    path = f"{tmp_path}/broken:{environment()['PYTHONPATH']}"
    ran = project.check("--case=*-n77-*", PYTHONPATH=path)

    assert ran.code == 3
    assert {m: outcome_of(ran, f"m{m}")[1] for m in codes} == {m: {c} for m, c in codes.items()}


def test_what_cannot_be_allocated_is_skipped_unless_the_kernel_asked_for_it(project):
    huge = "fp32-m2000000-n2000000-k7"
    greedy = {"kernel.yaml": f"{KERNEL_YAML}cases: [m1-n1-k7]", "glue.cpp": GLUE}
    write(project.root / "kernels/greedy", greedy)
    change_kernels(
        project,
        partly=Kernel(keys=f"cases: [{huge}, m1-n1-k7]"),
        wholly=Kernel(keys=f"cases: [{huge}]"),
    )
    workspace = "size_t kh_gemm_workspace(const kh_gemm_args *) { return -4; }"
    project.write({"kernels/greedy/glue.cpp": GLUE + workspace})

    ran = project.check("--case=*-k7")

    assert outcome_of(ran, "partly") == (0, set())
    assert statuses(results_of(ran, "test", "partly"))[huge] == "skipped"
    [omission] = [found for found in ran.json["not_checked"] if found["code"] == "too-large"]
    assert "partly cpu default, wholly cpu default" in omission["message"]
    assert "too large for the free memory of this machine" in omission["message"]
    assert outcome_of(ran, "wholly")[0] == 3
    assert outcome_of(ran, "greedy") == (1, {"refused"})


def test_fault_that_needs_an_earlier_call_is_reproduced_by_its_whole_instance(project):
    project.bump(gemm_then("static int first = k; if (first == 64 && k == 56) d[0] += 1;"))

    [reason] = project.check().json["reasons"]

    assert reason["smallest"] is None
    again = call(*shlex.split(reason["reproduce"])[1:])
    assert again.code == 1
    assert "did not show again in a fresh process" in again.out


def test_change_cannot_excuse_its_own_fault(project):
    fault, known = "if (n == 17) d[0] += 1e-3f;", "known: [{case: fp32-m33-n17-k65, reason: r, %s}]"
    change_kernels(
        project,
        loose=LOOSE,
        as_crash=Kernel("", fault, head_keys=known % "code: crash"),
        covered=Kernel("", fault, head_keys=known % "code: wrong, covers: n17"),
        renames=Kernel("", fault, head_keys="instances: {renamed: {tolerance: {d: 1000}}}"),
    )

    ran = project.check("--case=*-k65")

    assert ran.codes == {"wrong", "policy-loosened"}
    keys = {"loose": "tolerance", "as_crash": "known", "covered": "known", "renames": "tolerance"}
    for name, key in keys.items():
        assert outcome_of(ran, name) == (1, {"wrong"})
        notes = (note["message"] for note in ran.json["notes"] if note["code"] == "policy-changed")
        assert any(f"{name} cpu" in note and f"`{key}`" in note for note in notes)
    [blocking] = (r["message"] for r in ran.json["reasons"] if r["code"] == "policy-loosened")
    assert [name for name in keys if f"{name} cpu" in blocking] == ["renames"]


def test_accepted_tolerance_applies_and_a_declared_bug_is_known_without_a_base(project):
    bug = "known: [{case: fp32-m1-n17-k1, covers: n17, code: crash, reason: upstream knows}]"
    change_kernels(project, loose=LOOSE, new=Kernel(None, "if (n == 17) abort();", bug))
    cases = "--case=*-k65", "--case=fp32-m2-n17-k2", "--case=*-n17-k1", "--case=fp32-m1-n1-k1"

    usual = project.check("--kernel=new", "--accept-policy")
    nightly = project.run("check", "--tier=nightly", "--accept-policy", *cases)

    assert (usual.code, nightly.code) == (0, 0)
    assert "fp32-m1-n17-k1: a known bug: upstream" in usual.not_checked
    known = "fp32-m1-n17-k1: head crashes (Aborted): upstream knows (3 cases in all)\n"
    assert known in nightly.out


def test_change_is_still_given_the_cases_that_base_had(project):
    before = KERNEL_YAML.replace("fp32", "fp32, features: strides") + "cases: [m5-n5-k5]"
    project.commit({"kernels/mm/kernel.yaml": before})
    project.write({"kernels/mm/kernel.yaml": KERNEL_YAML + "tile: {k: 64}\nmultiple: {k: 64}"})
    [head] = units_of(read_project(project.root))
    project.git("restore", ".")
    [base] = units_of(read_project(project.root))

    [held], notes = hold_units([base], [head], Limits.of(Settings()), accept=False)

    assert set(base.cases("pr")) < set(held.cases("pr"))
    assert [key for _, key in notes] == ["features", "cases", "multiple"]
    assert hold_units([base], [head], Limits.of(Settings()), accept=True)[0] == [head]


def test_race_that_both_sides_have_is_known_and_a_shared_fault_hides_no_wrong_values(project):
    race = "if (char coin; n == 17 && !getentropy(&coin, 1) && coin % 2) d[0] += 1;"
    racing = ", ".join(f"fp32-m{m}-n17-k1-repeat40" for m in range(1, 9))
    change_kernels(
        project,
        races=Kernel(race, race, f"cases: [{racing}]"),
        overruns=Kernel("if (n == 17) d[m * n] = 0;", "if (n == 17) d[m * n] = 0, d[0] += 1;"),
    )

    ran = project.check()

    known = [r["message"] for r in results_of(ran, "test", "races") if r["status"] == "known"]
    assert outcome_of(ran, "races") == (0, set())
    assert len(known) >= 8
    assert all("is right on some launches" in message for message in known)
    assert ran.code == 1
    assert "writes past the end of d (first at offset 561), and is wrong in 1 of" in ran.message
