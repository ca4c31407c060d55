"""`build --out DIR` on one machine, `test DIR` and `bench DIR` on another."""

import json
import os
import shutil
import subprocess

import pytest

from tests.support.command import call, harness
from tests.support.repositories import KERNEL_YAML, gemm_then, write


@pytest.fixture
def built(project, tmp_path):
    project.bump(gemm_then("if (n == 17) d[0] += 1;"))
    assert project.build("--out", tmp_path / "built").code == 0
    return tmp_path / "built"


def test_folder_runs_with_no_compiler_sources_or_cache(built, project, cache, tmp_path):
    moved = built.rename(tmp_path / "another place")
    for gone in (project.root, project.upstream.root, cache.root):
        shutil.rmtree(gone)
    bare = {"PATH": str(tmp_path / "empty")}

    tested = harness("test", moved, "--tier=smoke", "--json", **bare)
    timed = harness("bench", moved, "--json", **bare)

    assert (tested.code, tested.codes, tested.json["passed"]) == (1, {"wrong"}, 11)
    assert (tested.json["verdict"], tested.json["failed"], tested.notes) == ("fail", 1, {})
    assert (timed.code, timed.json["passed"]) == (0, 4)
    assert not cache.root.exists()


def test_narrowed_run_keeps_other_results_and_a_second_build_clears_stale_ones(project, tmp_path):
    shutil.copytree(project.root / "kernels/mm", project.root / "kernels/mm2")
    project.build("--out", out := tmp_path / "out")
    write(out, {"results/test.mm2.cpu.xml": "another shard's"})
    assert call("test", out, "--kernel", "mm", "--tier=smoke").code == 0
    assert (out / "results/test.mm2.cpu.xml").read_text() == "another shard's"
    assert (out / "results/test.mm.cpu.xml").exists()

    write(out, {"results/mine.xml": "", "notes": ""})
    assert project.build("--out", out).code == 0
    assert not (out / "results/test.mm.cpu.xml").exists()
    assert (out / "results/mine.xml").exists()
    assert (out / "notes").exists()


def test_library_that_does_not_load_here_is_named(project, tmp_path):
    subprocess.run(["g++", "-shared", "-xc++", os.devnull, "-o", tmp_path / "libx.so"], check=True)
    flags = f"link_flags: ['-Wl,--no-as-needed', -L{tmp_path}, -lx]"
    project.write({"kernels/mm/kernel.yaml": KERNEL_YAML + flags})
    [reason] = project.check("--case", "*-m1-*").json["reasons"]
    assert reason["code"] == "load-error"
    assert "libx.so: cannot open" in reason["message"]


def test_swapped_library_is_not_run(built):
    shutil.copytree(built / "libs/base", built / "libs/head", dirs_exist_ok=True)
    ran = call("test", built, "--json")
    assert (ran.code, ran.codes) == (3, {"damaged-library"})


def test_folder_of_a_failed_build_is_no_pass(project, tmp_path):
    project.bump(gemm_then("syntax error"))
    assert project.build("--out", tmp_path / "out").code == 1
    for stage in ("test", "bench"):
        ran = call(stage, tmp_path / "out", "--json")
        assert (ran.code, ran.codes) == (3, {"not-built"})


BAD_MANIFESTS = [
    (lambda text: text[: len(text) // 2], "truncated"),
    (lambda text: text.replace('"format": 1', '"format": 2'), "Upgrade kernel-harness"),
    (lambda text: text.replace('"kernel": "mm"', '"kernel": "../mm"'), "$.units[0].kernel"),
    (lambda text: text.replace('"gemm"', '"conv"'), "cannot run op 'conv'"),
    (lambda text: text.replace('"fp32"', '"fp7"'), "fp7"),
    (lambda text: json.dumps(json.loads(text) | {"sides": {}}), "head"),
    (lambda _: '{"x":' + "[" * 100_000, "manifest.json"),
]


def test_bad_manifest_is_refused(built):
    manifest = built / "manifest.json"
    sound = manifest.read_text()
    for edit, message in BAD_MANIFESTS:
        manifest.write_text(edit(sound))
        ran = call("test", built)
        assert ran.code == 2, message
        assert message in ran.err


def test_someone_elses_manifest_is_not_overwritten(project, tmp_path):
    write(tmp_path / "site", {"manifest.json": '{"name": "mine"}'})
    assert project.build("--out", tmp_path / "site").code == 2
    assert json.loads((tmp_path / "site/manifest.json").read_text()) == {"name": "mine"}
