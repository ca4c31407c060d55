"""Whatever stops a run, the next one finds a cache that it can trust."""

import json
import os
import random
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.command import HARNESS, environment, finish, is_alive, start, wait_until
from tests.support.repositories import GEMM_H, GLUE, HEADER, gemm_then

# Runs the harness, and kills it just before its Nth change to the disk or start of a process.
KILLED_AT = """
import itertools, os, sys
from harness.cli.main import main
point, steps = int(sys.argv.pop(1)), itertools.count()
changes = {"os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.symlink", "subprocess.Popen"}
def watch(event, arguments):
    if event in changes or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        step = next(steps)
        os.write(2, b"step\\n")
        if step == point:
            os.kill(os.getpid(), 9)
sys.dont_write_bytecode = True
sys.addaudithook(watch)
main()
"""


@pytest.fixture
def bump(project, index):
    """From a git pin to a release, so that both kinds are fetched."""
    padding = {"padding": random.Random(0).randbytes(200_000)}
    project.pin_release("2.0", index.release("2.0", gemm_then("if (m < 0) abort();") | padding))
    return project


def libraries(ran):
    assert ran.code == 0, ran
    files = sorted(Path(ran.json["out"]).glob("libs/*/*.so"))
    assert len(files) == 2
    return [file.read_bytes() for file in files]


def test_kill_at_any_step(bump, cache):
    """KILL_POINTS=1000 tries every step, instead of a sample."""
    whole = bump.build(command=[sys.executable, "-c", KILLED_AT, "-1"])
    expected, steps = libraries(whole), whole.err.count("step\n")
    sample = min(steps, int(os.environ.get("KILL_POINTS", 12)))

    killed = 0
    for point in random.Random(0).sample(range(steps), sample):
        shutil.rmtree(cache.root)
        killed += bump.build(command=[sys.executable, "-c", KILLED_AT, str(point)]).code == -9
        assert libraries(bump.build()) == expected, point
    assert killed >= 0.9 * sample  # The count of steps varies a little with the threads' order.


def test_kill_in_the_middle_of_a_download(bump, index, cache):
    index.faults = ["stall"]
    process = start("-C", bump.root, "build")
    wait_until(lambda: index.downloads)
    process.kill()
    finish(process)
    assert list(cache.path("scratch").iterdir())

    libraries(bump.build())
    assert not list(cache.path("scratch").iterdir())


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_stopped_run_takes_its_compiler_along(project, tmp_path, number):
    compiler, pid_file = tmp_path / "cxx", tmp_path / "pid"
    stall = f'[ "$1" = -v ] || {{ sleep 600 & echo $! > {pid_file}; wait; }}'
    compiler.write_text(f'#!/bin/sh\n{stall}\nexec g++ "$@"\n')
    compiler.chmod(0o755)

    process = start("-C", project.root, "build", CXX=str(compiler))
    wait_until(lambda: pid_file.exists() and pid_file.read_text())
    process.send_signal(number)

    stopped = finish(process)
    assert stopped.code in (-number, 128 + number)
    assert ("Interrupted" in stopped.err) == (number == signal.SIGINT)
    wait_until(lambda: not is_alive(int(pid_file.read_text())))
    libraries(project.build())


@pytest.mark.torch
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_stopped_run_leaves_no_temporary_folder(project, tmp_path, number):
    (temporary := tmp_path / "temporary folder").mkdir()
    (users_file := temporary / "notes").touch()
    called = tmp_path / "called"
    project.bump(gemm_then(f'if (system("touch {called}; sleep 600")) abort();'))

    process = start("-C", project.root, "check", TMPDIR=str(temporary))
    wait_until(called.exists)
    assert len(list(temporary.iterdir())) > 1
    process.send_signal(number)

    finish(process)
    wait_until(lambda: list(temporary.iterdir()) == [users_file])


def test_stopped_run_takes_its_git_fetch_along(project, tmp_path):
    pid_file = tmp_path / "pid"
    hook = f"sleep 600 & echo $! > {pid_file}; wait; :"
    (tmp_path / "gitconfig").write_text(f'[uploadpack]\npackObjectsHook = "{hook}"\n')
    process = start("-C", project.root, "fetch", GIT_CONFIG_GLOBAL=str(tmp_path / "gitconfig"))
    wait_until(lambda: pid_file.exists() and pid_file.read_text())
    process.kill()
    finish(process)
    wait_until(lambda: not is_alive(int(pid_file.read_text())))


def test_compile_that_never_ends_is_incomplete(project, tmp_path):
    os.mkfifo(tmp_path / "never.h")
    project.write({"harness.yaml": "timeouts: {compile: 1}"})
    project.write({"kernels/mm/glue.cpp": f'#include "{tmp_path}/never.h"\n'})
    ran = project.build()
    assert (ran.code, ran.codes) == (3, {"timeout"})


def test_runs_at_once_share_the_work(bump, index):
    processes = [start("-C", bump.root, "build", "--json") for _ in range(4)]
    runs = [finish(process) for process in processes]
    assert all(libraries(ran) == libraries(runs[0]) for ran in runs)
    assert sum(ran.compiles for ran in runs) == 2
    assert len(index.downloads) == 1


def test_full_disk_is_incomplete_and_heals(bump, cache, tmp_path):
    cache.root.mkdir()
    in_namespace = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
    mount = f"mount -t tmpfs none {cache.root}"
    if (
        not shutil.which("unshare")
        or subprocess.run([*in_namespace, mount], check=False).returncode
    ):
        pytest.skip("needs to mount a tmpfs in a user namespace")
    # With this, the larger disks fill up in the assembler or the linker instead of the fetch.
    bump.write({"kernels/mm/glue.cpp": GLUE + "extern const char ballast[600000] = {1};\n"})
    build = shlex.join([*HARNESS, "-C", str(bump.root), "build", "--json", "--out"])
    healed = {}
    for kibibytes in (4, 64, 256, 384, 512, 768, 1200):
        script = f"""
            {mount} -o size={kibibytes}k
            {build} full > full.json || true
            mount -o remount,size=200m {cache.root}
            {build} healed > healed.json
        """
        (folder := tmp_path / f"{kibibytes}k").mkdir()

        subprocess.run([*in_namespace, script], cwd=folder, env=environment(), check=True)

        full = json.loads((folder / "full.json").read_text())
        codes = {reason["code"] for reason in full["reasons"]}
        assert (full["verdict"], codes) == ("incomplete", {"disk-full"}), kibibytes
        healed[kibibytes] = [
            path.read_bytes() for path in sorted(folder.glob("healed/libs/*/*.so"))
        ]

    expected = libraries(bump.build())
    assert [kibibytes for kibibytes, found in healed.items() if found != expected] == []


def test_damaged_entries_are_rebuilt(project, cache):
    expected = libraries(project.build())
    for name in ("library.so", "record.json"):
        [entry] = cache.entries("builds")
        (entry / name).write_bytes(b"")
        ran = project.build()
        assert (ran.compiles, libraries(ran)) == (1, expected)


def test_moved_cache_serves_a_moved_project_offline(bump, index, cache, tmp_path):
    expected = libraries(bump.build())
    moved = cache.root.rename(tmp_path / "moved cache")
    bump.root = bump.root.rename(tmp_path / "moved project")
    shutil.rmtree(bump.upstream.root)
    index.files.clear()

    ran = bump.build("--offline", KERNEL_HARNESS_CACHE=str(moved))

    assert (ran.compiles, libraries(ran)) == (0, expected)


@pytest.fixture
def release_bump(project, index):
    project.pin_release("1.0", index.release("1.0", {HEADER: GEMM_H}))
    project.commit()
    project.pin_release("2.0", index.release("2.0", gemm_then("if (m < 0) abort();")))
    return project


def test_offline_with_a_cold_cache_is_incomplete(release_bump, index):
    ran = release_bump.check("--offline")
    assert (ran.code, ran.codes, index.downloads) == (3, {"offline"}, [])
    assert "tiny 2.0 is not in the cache" in ran.not_checked


def test_unreachable_index_is_incomplete(release_bump, index):
    index.page_status = 503
    ran = release_bump.check()
    assert (ran.code, ran.json["verdict"], ran.codes) == (3, "incomplete", {"unreachable"})


def test_wrong_sha256_is_refused(release_bump, cache):
    release_bump.pin_release("2.0", "0" * 64)
    ran = release_bump.check()
    assert (ran.code, ran.json["error"]["code"]) == (2, "wrong-sha256")
    assert "pins/tiny.yaml:3" in ran.err
    assert not list(cache.path("sources").glob("tiny-2.0-*"))
