"""The pure parts: names, matching, what blocks, and what timing overrules."""

import pytest
from msgspec.structs import replace

from harness.config.inspection import Inspection
from harness.gate.conclude import override_inspection
from harness.inspect import rules
from harness.inspect.matching import Match, match
from harness.inspect.reader import Unresolved
from harness.platforms.code import DeviceKernel, Resources
from harness.platforms.cuda import PLATFORM as CUDA
from harness.platforms.names import short_names
from harness.results.checks import Check, Result, with_findings
from harness.results.figures import Figures, Finding

RESOURCES = Resources(registers=64, spill_bytes=8, stack_bytes=8, shared_bytes=0, occupancy=32)
PLAIN = DeviceKernel("k", RESOURCES, 100, "", {}, {}, {}, {})


def found(base, head, **limits):
    findings = rules.compare(base, head, "k", Inspection(**limits), CUDA.resource_words)
    return {finding.code: finding.blocks for finding in findings}


@pytest.mark.parametrize(
    ("name", "short"),
    [
        ("plain(float*, int)", "plain"),
        ("unmangled", "unmangled"),
        ("void a::(anonymous namespace)::f<a::T<1, b::U<2> >, true, 3ul>(a::P<int>)", "f<T,1,3>"),
        ("void f<(ns::Mode)2, (bool)1, -4, 256u>(void (*)(int))", "f<2,1,-4,256>"),
        ("void run<a::Outer<int>::Inner>(a::Outer<int>::Inner::Params)", "run<Inner>"),
        ("std::enable_if<true, void>::type g<float>(float)", "g<float>"),
        (f"void f<{', '.join(['LongArgument'] * 40)}>()", f"f<{'LongArgument,' * 5}...>"),
    ],
)
def test_short_names(name, short):
    assert short_names([name]) == [short]


def test_names_that_would_read_alike_are_numbered():
    assert short_names(["f<T<1> >()", "g()", "f<T<2> >()"]) == ["f<T> #1", "g", "f<T> #2"]


def kernel(name, code, **opcodes):
    return replace(PLAIN, name=f"void {name}()", sha256=code, opcodes=opcodes or {"MOV": 9})


@pytest.mark.parametrize(
    ("base", "head", "pairs"),
    [
        pytest.param(
            [kernel("f<true, false>", "a"), kernel("f<false, true>", "b")],
            [kernel("f<true, false>", "b"), kernel("f<false, true>", "a")],
            ["bb", "aa"],
            id="swapped flags",
        ),
        pytest.param(
            [kernel("f<64, Old<half> >", "a"), kernel("f<128, Old<half> >", "b")],
            [kernel("f<New<half>, 128, 0>", "B"), kernel("f<New<half>, 64, 0>", "A")],
            ["bB", "aA"],
            id="renamed, reordered and changed",
        ),
        pytest.param(
            [kernel("f<1>", "a"), kernel("f<2>", "b")],
            [kernel("f<1>", "b"), kernel("f<2>", "b")],
            ["ab", "bb"],
            id="one became like the other",
        ),
        pytest.param(
            [kernel("copy", "a"), kernel("fallback", "b")],
            [kernel("copy", "b")],
            ["ab", "b-"],
            id="became like its fallback, which went",
        ),
        pytest.param(
            [kernel("f", "a", HMMA=9), kernel("g", "b", LDG=9)],
            [kernel("x", "c", STS=9), kernel("y", "A", HMMA=9, MOV=1)],
            ["-c", "aA", "b-"],
            id="new, renamed and lost",
        ),
    ],
)
def test_matching(base, head, pairs):
    assert [
        "".join(k.sha256 if k else "-" for k in each[:2]) for each in match(base, head)
    ] == pairs


@pytest.mark.parametrize(
    ("base", "head", "blocks"),
    [
        ({128: 16, 32: 4}, {8: 256, 32: 4}, True),
        ({128: 16}, {32: 1}, False),  # In a loop, or of a smaller type.
        ({128: 3}, {128: 2, 32: 4}, False),
        ({256: 1, 128: 16}, {256: 1, 16: 128}, True),
        ({128: 16}, {64: 32}, False),
        ({128: 16}, {128: 15, 32: 4}, None),
        ({128: 16, 32: 4}, {128: 4, 32: 5}, None),  # Unrolled less.
        ({128: 1, 32: 40}, {32: 44}, None),
        ({128: 16}, {128: 16, 8: 300}, None),
        ({32: 64}, {128: 16}, None),
        ({128: 16}, {}, None),
    ],
)
def test_narrowing(base, head, blocks):
    old, new = (replace(PLAIN, accesses={"stores": widths}) for widths in (base, head))
    assert found(old, new).get("lost-vectorisation") == blocks


def moving(name, bits, **more):
    widths = {bits: 1}
    return replace(
        kernel(name, f"{name}{bits}"), accesses={"loads": widths, "stores": widths}, **more
    )


def blocked(base, head):
    matches = match(base, head)
    named = dict(zip(short_names((m.head or m.base).name for m in matches), matches, strict=True))
    return [
        each.message
        for each in rules.examine(named, Inspection(), CUDA.resource_words)
        if each.blocks
    ]


def test_vectors_that_go_both_ways_block_and_name_the_kernel_as_it_was():
    assert blocked([moving("f<4>", 128)], [moving("f<1>", 32)]) == [
        f"128-bit {kind} became 32-bit {kind} in f<1> (formerly f<4>) (wide 1 -> 0, narrow 0 -> 1)"
        for kind in ("stores", "loads")
    ]
    assert not blocked([moving("f<double>", 64)], [moving("f<char>", 8)])


def test_what_only_moved_to_another_kernel_does_not_block():
    base = [moving("f<1, 0>", 128), moving("f<0, 1>", 32)]
    assert not blocked(base, [moving("f<1, 0>", 32), moving("f<0, 1>", 128)])
    assert blocked(base, [moving("f<1, 0>", 32), moving("f<0, 1>", 32)])

    tensor = {"tensor_instructions": {"HMMA": 8}}
    base, plain = [moving("f", 32, **tensor)], replace(moving("f", 32), sha256="plain")
    assert not blocked(base, [plain, moving("f_fast", 32, **tensor)])
    assert blocked(base, [plain, moving("other", 32)])


def test_narrow_shared_memory_warns_and_the_copy_engine_is_no_loss():
    old, new = (replace(PLAIN, accesses={"shared loads": w}) for w in ({128: 8}, {8: 128}))
    assert found(old, new) == {"lost-vectorisation": False}
    old, new = (replace(PLAIN, accesses={"loads": w}) for w in ({128: 8}, {32: 2}))
    assert found(old, replace(new, bulk_copies={"loads": 2})) == {}


def test_other_tensor_instructions_warn_and_fewer_do_not():
    old = replace(PLAIN, tensor_instructions={"HGMMA": 8})
    assert found(old, replace(old, tensor_instructions={"HMMA": 8})) == {"lost-tensor-cores": False}
    assert found(old, replace(old, tensor_instructions={"HGMMA": 4})) == {}


@pytest.mark.parametrize(("kept", "blocks"), [({}, True), ({"HMMA": 1}, None)])
def test_lost_kernel_warns_and_blocks_if_it_was_the_last_on_the_tensor_cores(kept, blocks):
    gone, other = (replace(PLAIN, tensor_instructions=each) for each in ({"HMMA": 8}, kept))
    named = {"gone": Match(gone, None), "other": Match(other, other, True)}
    findings = {
        finding.code: finding.blocks
        for finding in rules.examine(named, Inspection(), CUDA.resource_words)
    }
    assert (findings["lost-kernel"], findings.get("lost-tensor-cores")) == (False, blocks)


@pytest.mark.parametrize(("bits", "blocks"), [(8, True), (128, False)])
def test_lost_bulk_stores(bits, blocks):
    old = replace(PLAIN, bulk_copies={"loads": 2, "stores": 1})
    new = replace(PLAIN, bulk_copies={"loads": 3}, accesses={"stores": {bits: 16}})
    assert found(old, new) == {"lost-vectorisation": blocks}


@pytest.mark.parametrize(
    ("old", "new", "is_sure"),
    [
        ("copy<float4>", "copy<char>", True),
        ("entry<Gemm>", "entry<Fill>", False),
        ("f", "g", False),
    ],
)
def test_unlike_code_is_one_kernel_only_if_its_name_says_so(old, new, is_sure):
    kept = kernel("kept", "k")
    matches = match([kernel(old, "a", HMMA=9), kept], [kernel(new, "b", STG=9), kept])
    assert matches[0].is_sure == is_sure


@pytest.mark.parametrize(
    ("change", "limits", "expected"),
    [
        ({"spill_bytes": 12}, {}, {"more-spills": False}),
        ({"spill_bytes": 12}, {"spill_growth": 4}, {"more-spills": False}),
        ({"stack_bytes": 12}, {"spill_growth": 0}, {"more-spills": True}),
        ({"occupancy": 24}, {"occupancy_loss": 0.25}, {"lower-occupancy": False}),
        ({"occupancy": 16}, {"occupancy_loss": 0.25}, {"lower-occupancy": True}),
        ({"registers": 60, "spill_bytes": 0}, {"spill_growth": 0}, {}),
    ],
)
def test_resources(change, limits, expected):
    head = replace(PLAIN, resources=replace(RESOURCES, **change))
    assert found(PLAIN, head, **limits) == expected


def test_symbol_blocks_only_if_it_is_new_and_every_library_is_here():
    missing = Unresolved(frozenset("s"), ())
    assert rules.new_unresolved(None, missing, {})[0].blocks
    assert not rules.new_unresolved(missing, missing, {})
    assert not rules.new_unresolved(None, missing._replace(absent_libraries=("x",)), {})[0].blocks


def inspected(*symbols):
    findings = [Finding("lost-vectorisation", f"bytes in {s}", True, s, s) for s in symbols]
    check = Check("inspect", "mm", "sm90", "default")
    return with_findings(Result(check, "passed", "", figures=Figures(compiler="nvcc")), findings)


def timed(status, code, *launched, side=None, instance="default"):
    check = Check("bench", "mm", "sm90", instance, "case", side)
    return Result(check, status, code, figures=Figures(launched=list(launched), finding=code))


@pytest.mark.parametrize(
    ("timing", "status"),
    [
        (timed("passed", "same", "a", "b"), "passed"),
        (timed("passed", "same", "a"), "failed"),
        (timed("passed", "inconclusive", "a", "b"), "failed"),
        (timed("passed", "identical"), "failed"),
        (timed("incomplete", "inconclusive", "a", "b"), "failed"),
        (timed("passed", "same", "a", "b", side="anchor"), "failed"),
        (timed("passed", "same", "a", "b", instance="other"), "failed"),
    ],
)
def test_timing_decides_only_for_the_kernels_that_it_launched(timing, status):
    once = override_inspection([inspected("a", "b"), timing])
    assert once[0].status == status
    assert override_inspection(once) == once


def test_slowdown_fails_once_and_is_explained():
    inspection, timing = override_inspection([inspected("a"), timed("failed", "slower", "a")])
    assert (inspection.status, inspection.code) == ("passed", "code-warning")
    assert (timing.status, timing.detail) == ("failed", "bytes in a")


def test_kernels_that_share_their_name_and_file_are_paired_by_their_code():
    side = [replace(PLAIN, file=file, sha256=code) for file, code in ("ax", "ay", "bz")]
    assert all(each.base == each.head for each in match(side, side))


def test_kernels_of_one_name_in_several_files_are_paired_by_their_file():
    first, second = replace(PLAIN, file="a.cubin"), replace(PLAIN, file="b.cubin", sha256="other")
    swapped = [replace(second, file="a.cubin"), replace(first, file="b.cubin")]
    pairs = match([first, second], swapped)
    assert [(each.base.file, each.head.file) for each in pairs] == [
        ("a.cubin",) * 2,
        ("b.cubin",) * 2,
    ]
