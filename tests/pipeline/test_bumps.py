"""A git pin is bumped, and the whole flow gives its verdict."""

import json
import shlex
from pathlib import Path
from xml.etree import ElementTree

from tests.support.command import call
from tests.support.repositories import GEMM_H, GLUE, HEADER, KERNEL_YAML, gemm_then

RENAMED = {HEADER: GEMM_H.replace("bool gemm(", "bool matmul(")}
ODD_SHAPE = "fp32-m33-n17-k65"
PRODUCT = "multiply(m, n, k, a, b, d);"


def failed_cases(ran):
    return [reason["check"]["case"] for reason in ran.json["reasons"] if reason["blames_change"]]


def split_into(project, *names):
    """Replaces `mm` with kernels that each define their name, so that one run tries them all."""
    description = KERNEL_YAML.replace("glue.cpp", "../mm/glue.cpp")
    for name in names:
        project.write({f"kernels/{name}/kernel.yaml": f"{description}defines: {{IS_{name}: 1}}\n"})
    project.commit({"kernels/mm/kernel.yaml": None})


def by_kernel(**statements):
    """The upstream's files, with a statement for each kernel that runs after the product."""
    blocks = (f"\n#ifdef IS_{name}\n{text}\n#endif\n" for name, text in statements.items())
    return {HEADER: "#include <signal.h>\n" + gemm_then("".join(blocks))[HEADER]}


def reasons_of(ran, kernel):
    return [reason for reason in ran.json["reasons"] if reason["check"]["kernel"] == kernel]


def results_of(ran, kernel):
    return [result for result in ran.results("test") if result["check"]["kernel"] == kernel]


def test_harmless_bump_passes_with_junit_and_json_from_every_stage(project):
    project.bump(gemm_then("if (m < 0) abort();"))
    status = project.git("status", "--porcelain", "--ignored")

    ran = project.check()

    assert (ran.code, ran.json["verdict"], ran.json["reasons"]) == (0, "pass", [])
    assert (ran.json["cases"], ran.json["passed"]) == (25, 25)
    assert project.git("status", "--porcelain", "--ignored") == status
    results = Path(ran.json["out"], "results")
    stages = {"verify": 5, "fetch": 2, "build.mm.cpu": 2, "test.mm.cpu": 12, "bench.mm.cpu": 4}
    for name, cases in stages.items():
        assert len(ElementTree.parse(results / f"{name}.xml").findall(".//testcase")) == cases
        assert len(json.loads((results / f"{name}.json").read_text())["results"]) == cases
    assert "12 passed" in (results / "test.cpu.log").read_text()

    properties = ElementTree.parse(results / "bench.mm.cpu.xml").findall(".//property")
    provenance = {found.get("name"): found.get("value") for found in properties}
    assert provenance["base.pin.tiny"] == project.upstream.first
    assert provenance["head.pin.tiny"] == project.upstream.git("rev-parse", "HEAD")
    assert provenance["base.default.glue_sha256"] == provenance["head.default.glue_sha256"]
    assert "-Ipins/tiny/include" in provenance["head.default.flags"]


def test_wrong_kernel_fails_and_its_command_reproduces_it(project):
    project.bump(gemm_then("if (n == 17 && m > 2) d[2 * n + 5] += 0.01f;"))

    ran = project.check()

    assert (ran.code, ran.codes, failed_cases(ran)) == (1, {"wrong"}, [ODD_SHAPE])
    assert (ran.json["verdict"], ran.json["failed"], ran.notes) == ("fail", 1, {})
    [reason] = ran.json["reasons"]
    assert reason["message"].startswith(f"mm cpu default {ODD_SHAPE}: head is wrong in 1 of 561")
    assert reason["message"].endswith("first at [2, 5]); base is right")
    assert {result["status"] for result in ran.results("bench")} == {"skipped"}

    assert reason["smallest"] == "fp32-m3-n17-k1"
    again = call(*shlex.split(reason["reproduce"])[1:])
    assert again.code == 1
    assert again.out.endswith("FAIL: 1 case wrong\n")


FAULTS = {
    "segv": (
        "*(volatile int *)0 = 0;",
        "crash",
        "head crashes (Segmentation fault); base is right",
    ),
    "exits": ("_exit(0);", "crash", "head crashes (exit code 0)"),
    # No smaller case hangs, or each step of the shrinking would be a wait.
    "hangs": ("while (m == 33 && k == 65) pause();", "hang", "head hangs (no answer in 3 s)"),
    "refuses": (
        "return false;",
        "refused",
        "head refuses the case (unsupported shape); base is right",
    ),
}


def test_a_fault_costs_one_case_and_a_kernel_that_always_crashes_is_given_up(project):
    split_into(project, "always", *FAULTS)
    project.write({"harness.yaml": "timeouts: {case: 3}"})
    faults = {name: f"if (n == 17) {{ {statement} }}" for name, (statement, *_) in FAULTS.items()}
    project.bump(by_kernel(always="abort();", **faults))

    ran = project.check()

    assert (ran.code, ran.json["failed"]) == (1, len(FAULTS) + 3)
    assert all(reason["blames_change"] for reason in ran.json["reasons"])
    for kernel, (_, code, words) in FAULTS.items():
        [reason] = reasons_of(ran, kernel)
        assert (reason["code"], reason["check"]["case"]) == (code, ODD_SHAPE)
        assert words in reason["message"]
        assert sum(result["status"] == "passed" for result in results_of(ran, kernel)) == 11
    assert [reason["code"] for reason in reasons_of(ran, "always")] == ["crash"] * 3
    assert sum(result["code"] == "not-run" for result in results_of(ran, "always")) == 9


def test_neither_a_killed_worker_nor_a_kernel_that_skips_its_work_gives_a_timing(project):
    """`once` is right only the first time. The others lose a worker while they are timed."""
    split_into(project, "once", "on_base", "on_head")
    killed = "static int calls; if (++calls == 4) kill(getpid(), SIGKILL);"
    once = "\n#ifdef IS_once\nstatic int last; if (last == m) return true; last = m;\n#endif\n"
    base = project.upstream.commit(by_kernel(on_base=killed))
    header = by_kernel(on_head=killed)[HEADER].replace(PRODUCT, once + PRODUCT)
    head = project.upstream.commit({HEADER: header})

    ran = project.check(f"--base-pin=tiny={base}", f"--pin=tiny={head}", "--case", "*-m64-*")

    timings = {r["check"]["kernel"]: (r["status"], r["code"]) for r in ran.results("bench")}
    assert timings["on_base"] == timings["on_head"] == ("incomplete", "no-worker")
    assert timings["once"] == ("skipped", "not-correct")
    blames = {(reason["code"], reason["blames_change"]) for reason in ran.json["reasons"]}
    assert (ran.code, blames) == (1, {("wrong", True), ("no-worker", False)})


def test_api_change_passes_with_new_glue_and_a_repair_says_what_was_not_compared(project):
    project.bump(RENAMED)
    stale = project.check()
    assert (stale.code, stale.codes) == (1, {"build-error"})
    assert "base builds, head does not: kernels/mm/glue.cpp:5" in stale.message

    # On base, the glue of `early` is ahead of the pin, and so the bump repairs its build.
    updated = GLUE.replace("tiny::gemm", "tiny::matmul")
    project.write({"kernels/early/kernel.yaml": KERNEL_YAML, "kernels/early/glue.cpp": updated})
    project.git("add", "kernels")
    project.git("commit", "--message=Add a kernel")
    project.write({"kernels/mm/glue.cpp": updated})

    ran = project.check()

    assert (ran.code, ran.json["known"]) == (0, 1)
    timings = [r["status"] for r in ran.results("bench") if r["check"]["kernel"] == "mm"]
    assert timings == ["passed"] * 4
    assert "early cpu default (4 cases): base does not build" in ran.not_checked


def test_build_break_on_both_sides_blames_nobody(project):
    project.bump(RENAMED)
    project.commit()
    ran = project.check()
    assert (ran.code, ran.codes) == (3, {"never-built"})


def test_failure_on_both_sides_is_known_and_what_a_kernel_prints_does_no_harm(project):
    split_into(project, "wrong", "prints")
    wrong = "if (n == 17) d[0] += 1;"
    project.bump(by_kernel(wrong=wrong))
    project.commit()
    project.bump(
        by_kernel(wrong=wrong, prints='if (n == 17) (void)!write(1, "\\0\\0\\0\\4junk", 8);')
    )

    ran = project.run("check", "--tier=smoke", "--case", ODD_SHAPE, "--case", "*-m1-*")

    assert ran.code == 0
    assert "Known, and not blocking\n  wrong cpu default fp32-m1-n17-k1: head is wrong" in ran.out


def test_base_is_no_excuse_for_a_case_that_it_never_took_nor_for_refusing_everything(project):
    """Neither side writes any output, but only head's `widened` claims to take fp16."""
    split_into(project, "widened", "refuses")
    project.bump({HEADER: by_kernel(refuses="return false;")[HEADER].replace(PRODUCT, "")})
    project.commit()
    description = project.root / "kernels/widened/kernel.yaml"
    description.write_text(description.read_text().replace("fp32", "[fp32, fp16]"))

    ran = project.check("--case", "*-m1-*")

    assert (ran.code, failed_cases(ran), ran.json["known"]) == (1, ["fp16-m1-n64-k8"], 1)
    [reason] = reasons_of(ran, "refuses")
    assert (reason["code"], reason["blames_change"]) == ("nothing-passed", False)
