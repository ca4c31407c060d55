"""Each example, as a repository of its own."""

import shutil

import pytest

from harness.config.pins import ReleasePin
from harness.fetch.fetcher import Fetcher
from harness.platforms import TARGETS
from tests.support.examples import Cutlass, Example, patched

pytestmark = pytest.mark.upstream
needs_sm90 = pytest.mark.skipif(not TARGETS["sm90"].runs_here(), reason="needs an H100 or H200")

HOST_GEMM = "tools/util/include/cutlass/util/reference/host/gemm.h"
KERNEL = "include/cutlass/gemm/kernel/gemm.h"
TRITON_KERNEL = "norms/__init__.py"


def extension(tmp_path, monkeypatch, versions, host_only=False):
    cutlass = Cutlass(tmp_path / "cutlass", versions, host_only).stand_in(monkeypatch)
    example = Example(tmp_path / "example", "torch-extension")
    example.set_gitlink("third_party/cutlass", cutlass.commits[versions[0]])
    example.commit()
    return cutlass, example


def slow_down(cutlass):
    """Each block idles for 3% of the time that it took."""
    start, end = "    ThreadblockSwizzle threadblock_swizzle;\n", "    // Release the semaphore\n"
    idle = "for (auto t = clock64(), stop = t + (t - began) * 3 / 100; clock64() < stop;);"
    cutlass.write(patched(cutlass, KERNEL, start, f"{start}long long began = clock64();\n"))
    return cutlass.commit(patched(cutlass, KERNEL, end, f"{idle}\n{end}"))


@pytest.mark.shipped
def test_torch_extension_blocks_a_wrong_bump_on_the_cpu(tmp_path, monkeypatch):
    cutlass, example = extension(tmp_path, monkeypatch, ["4.2.0"], host_only=True)
    loop = "for (int k_block = 0; k_block < K; ++k_block) {"
    wrong = cutlass.commit(patched(cutlass, HOST_GEMM, loop, loop.replace("< K", "< K % 64")))
    example.set_gitlink("third_party/cutlass", wrong)

    ran = example.run("check", "--target=cpu", "--tier=smoke")

    assert (ran.code, ran.codes) == (1, {"wrong", "test-failed"})
    assert len(ran.json["tests"]["new"]) == 2  # The third has k below 64.


def test_triton_kernel_passes_in_the_interpreter(tmp_path):
    example = Example(tmp_path / "example", "triton-kernel")
    example.commit()

    ran = example.run("check", "--target=cpu", "--tier=smoke")

    assert ran.code == 0
    assert [result["code"] for result in ran.results("test")] == ["right"] * 16


@pytest.mark.skipif(not shutil.which("ctest"), reason="needs CMake")
def test_cmake_project_passes_a_real_bump_and_blocks_a_tried_wrong_one(tmp_path, monkeypatch):
    cutlass = Cutlass(tmp_path / "cutlass", ["3.8.0", "4.2.0"], host_only=True)
    cutlass.stand_in(monkeypatch)
    example = Example(tmp_path / "example", "cmake-project")
    example.commit()

    assert example.run("pins", "bump", "cutlass", "--to=v4.2.0").code == 0
    good = example.run("check")
    assert (good.code, good.notes.get("unproven-pin")) == (0, None)

    wrong = cutlass.commit(
        patched(cutlass, "include/cutlass/fast_math.h", "return (a + b - 1) / b;", "return a / b;")
    )
    bad = example.run("check", "--pin", f"cutlass={wrong}")
    assert (bad.code, sorted(bad.json["tests"]["new"])) == (
        1,
        ["counts::counts", "locates::locates"],
    )


def test_flash_attention_recipe_is_planned_on_the_real_tree(tmp_path, cache):
    pin = ReleasePin(name="it", origin="", project="flash-attn", version="2.8.3", sha256=None)
    example = Example(tmp_path / "example", "flash-attention")
    source = Fetcher(cache, offline=False).fetch(pin).tree
    for name in ("flash_attn", "tests"):
        shutil.copytree(source / name, example.root / name)
    files = {name: (source / name).read_bytes() for name in ("setup.py", "README.md")}
    names = "cutlass", "composable_kernel"
    sections = (
        f'[submodule "{n}"]\npath = csrc/{n}\nurl = https://example.org/{n}\n' for n in names
    )
    for name in names:
        example.set_gitlink(f"csrc/{name}", "1" * 40)
    example.commit(files | {".gitmodules": "".join(sections)})
    example.set_gitlink("csrc/cutlass", "2" * 40)

    jobs = example.run("plan").json

    assert [job["job"] for job in jobs["build"]["include"]] == ["verify", "build.project.sm90"]
    assert len(jobs["run"]["include"]) == 4


@pytest.mark.gpu
@needs_sm90
@pytest.mark.parametrize("change", ["good", "wrong", "slower"])
def test_torch_extension_on_the_gpu(tmp_path, monkeypatch, change):
    versions = ["3.8.0", "4.2.0"] if change == "good" else ["4.2.0"]
    cutlass, example = extension(tmp_path, monkeypatch, versions)
    if change == "wrong":
        old = "(problem_size_k - tb_offset_A.column() + Mma::Shape::kK - 1) / Mma::Shape::kK"
        cutlass.commit(patched(cutlass, KERNEL, old, old.replace(" + Mma::Shape::kK - 1", "")))
    if change == "slower":
        slow_down(cutlass)
    example.set_gitlink("third_party/cutlass", cutlass.git("rev-parse", "HEAD"))

    ran = example.run("check", "--target=sm90", "--force")

    report(ran)
    expected = {"good": set(), "wrong": {"wrong", "test-failed"}, "slower": {"slower"}}[change]
    assert (ran.code, ran.codes) == (int(change != "good"), expected)


@pytest.mark.gpu
@needs_sm90
def test_torch_extensions_slowdown_is_bisected_on_the_gpu(tmp_path, monkeypatch):
    cutlass, example = extension(tmp_path, monkeypatch, ["4.2.0"])
    for number in range(40):
        if number == 20:
            guilty = slow_down(cutlass)
        elif number % 5 == 0:
            cutlass.commit({KERNEL: f"{(cutlass.root / KERNEL).read_text()}// {number}\n"})
        else:
            cutlass.commit({"CHANGELOG.md": f"{number}\n"})
    example.set_gitlink("third_party/cutlass", cutlass.git("rev-parse", "HEAD"))

    ran = example.run("bisect", "--target=sm90")

    print(ran.err, ran.out)
    assert (ran.code, ran.json["fault"]["code"]) == (0, "slower")
    assert [step["revision"] for step in ran.json["suspects"]] == [guilty]


@pytest.mark.gpu
@needs_sm90
@pytest.mark.parametrize("change", ["none", "wrong", "slower"])
def test_triton_kernel_on_the_gpu(tmp_path, change):
    example = Example(tmp_path / "example", "triton-kernel")
    example.commit()
    if change == "wrong":
        example.write(patched(example, TRITON_KERNEL, "/ columns + eps", "/ block + eps"))
    if change == "slower":  # The first 3% of the rows are done again.
        grid = "[(rows + rows * 3 // 100,)](x, weight, y, rows, columns"
        example.write(patched(example, TRITON_KERNEL, "[(rows,)](x, weight, y, columns", grid))
        example.write(patched(example, TRITON_KERNEL, "y, columns, eps", "y, rows, columns, eps"))
        example.write(
            patched(example, TRITON_KERNEL, "(0).to(tl.int64)", "(0).to(tl.int64) % rows")
        )

    ran = example.run("check", "--target=sm90", "--force")

    report(ran)
    assert (ran.code, ran.codes) == ((0, set()) if change == "none" else (1, {change}))


def report(ran):
    """For `pytest -s`, and for a failure, since a GPU run is dear to repeat."""
    timings = [f"{result['check']['case']} {result['message']}" for result in ran.results("bench")]
    reasons = [f"{reason['code']}: {reason['message']}" for reason in ran.json["reasons"]]
    print(ran.err, *timings, *reasons, sep="\n")
