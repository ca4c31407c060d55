"""The limits on memory, code and compile time, and their waivers."""

import datetime

import pytest

from harness.codes import Code
from harness.config.costs import CostLimits
from harness.config.waivers import Waiver
from harness.gate.waivers import audit_waivers, planned_waivers
from harness.results.checks import Result
from harness.results.costs import cost_findings, is_worth_a_note
from harness.results.figures import Cost
from harness.results.units import Unit
from tests.support.repositories import GLUE, HEADER, KERNEL_YAML, gemm_then

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
KERNEL = "kernels/mm/kernel.yaml"


@pytest.mark.parametrize(
    ("kind", "base", "note", "most", "code"),
    [
        ("memory", 0, 2 * MIB, 8 * MIB, "more-memory"),
        ("memory", GIB, GIB * 9 // 8, GIB * 3 // 2, "more-memory"),
        ("device code size", KIB, 65 * KIB, 257 * KIB, "more-code"),
        ("device code size", MIB, MIB * 5 // 4, 2 * MIB, "more-code"),
        ("compile time", 2, 4.5, 12, "slow-compile"),
        ("compile time", 60, 90, 180, "slow-compile"),
        ("JIT compile time", 2, 4.5, 12, "slow-compile"),
        ("compiler memory", GIB // 2, GIB, GIB * 5 // 2, "slow-compile"),
        ("leaked memory", 100, 800, 800, "leak"),
    ],
)
def test_default_limits(kind, base, note, most, code):
    def codes(head):
        costs = [Cost(kind, base, head)]
        return [each.code for each in cost_findings(costs, CostLimits(), "", datetime.date.min)]

    assert (codes(most), codes(most + 1)) == ([], [code])
    assert [is_worth_a_note(Cost(kind, base, head)) for head in (note, note + 1)] == [False, True]


def test_workspace_blocks_until_a_maintainer_accepts_its_waiver(project):
    sizer = "size_t kh_gemm_workspace(const kh_gemm_args *x) { return x->a.size[0] == 33 ? %s; }"
    project.commit({"kernels/mm/glue.cpp": GLUE + sizer % "1 << 20 : 0"})
    waiver = "costs: {waivers: {code: more-memory, case: m33, expires: 2999-01-01, reason: why}}"
    project.write({"kernels/mm/glue.cpp": GLUE + sizer % "32 << 20 : 0"})
    project.write({KERNEL: KERNEL_YAML + waiver})
    case = "--case=m33-n17-k65", "--case=m1-n64-k8"

    refused, accepted = project.check(*case), project.check(*case, "--accept-policy")

    assert (refused.code, refused.codes) == (1, {"more-memory"})
    assert "memory grew, 1.0 MiB -> 32.0 MiB" in refused.message
    assert accepted.code == 0
    assert accepted.notes["cost-grew"]["message"].endswith("MiB. Waived until 2999-01-01: why")


def test_shrinking_a_known_failure_does_not_use_up_the_search_for_a_leak(project):
    known = "if (k > 40) d[0] += 1;"
    project.bump(gemm_then(known))
    project.commit()
    project.bump(gemm_then(f"{known} void *volatile lost = malloc(4096); (void)lost;"))

    ran = project.check("--case=m33-n17-k65", "--case=m2-n2-k2")

    assert [result["status"] for result in ran.results("test")] == ["known", "failed"]
    assert (ran.code, ran.codes) == (1, {"leak"})


def test_cache_with_a_bound_is_no_leak(project):
    history = "static std::deque<int *> kept; if (kept.size() < 500) kept.push_back(new int[64]);"
    glue = "#include <deque>\n" + GLUE.replace("return done", f"{history} return done")
    project.write({"kernels/mm/glue.cpp": glue})
    assert "kept" in glue
    assert project.check("--case=m33-n17-k65").code == 0


@pytest.mark.shipped
def test_slow_compile_is_confirmed_and_blocks(project):
    tree = """
    template <int L, unsigned P> struct T {
      enum { v = T<L - 1, 2 * P>::v | T<L - 1, 2 * P + 1>::v };
    };
    template <unsigned P> struct T<0, P> { enum { v = 1 }; };
    static_assert(T<18, 1>::v == 1);
    """
    project.bump({HEADER: (project.upstream.root / HEADER).read_text() + tree})

    ran = project.build()

    assert (ran.code, ran.codes) == (1, {"slow-compile"})
    assert sum("again, to confirm" in line for line in ran.began("compile")) == 2


@pytest.mark.parametrize(("role", "notes"), [("compiled", ["waiver-unused"]), ("entry", [])])
def test_clean_build_does_not_show_that_a_jit_needs_no_waiver(role, notes):
    waiver = Waiver(code=Code.SLOW_COMPILE, subject="*", expires=datetime.date.max, reason="why")
    unit = Unit("mm", "cpu", "default", "gemm", {}, role=role, costs=CostLimits(waivers=(waiver,)))
    built = Result.of(unit.build_check("head"), Code.COMPILED)

    found = audit_waivers(planned_waivers([], [unit]), [built], datetime.date.min)

    assert [note.code for note in found] == notes
