"""A forked worker must behave like an ordinary one."""

import contextlib
import json
import os
import signal
import sys

import pytest

from harness.platforms import showing_only
from harness.runtime.client import Worker, WorkerCommand
from harness.runtime.fork_server import FLAG
from harness.runtime.outcome import StoppedError
from harness.runtime.protocol import Load
from harness.system import process
from tests.support.command import finish, is_alive, start, wait_until
from tests.support.library import ENTRY_KERNEL
from tests.support.repositories import gemm_then

pytestmark = pytest.mark.torch

NOTE_YOURSELF = f"""\
import json, os, signal, subprocess, sys, time
def note(diary, **more):
    facts = dict(pid=os.getpid(), is_fork={FLAG!r} in sys.orig_argv, **more)
    with open(diary, "a") as file:
        print(json.dumps(facts), file=file)
"""
ENDINGS = {
    "os.abort()": ("crash", "Aborted"),
    "os._exit(7)": ("crash", "exit code 7"),
    "os.kill(os.getpid(), 9)": ("no-worker", "the worker was killed from outside"),
    "os.killpg(0, 9)": ("no-worker", "the worker was killed from outside"),
    "signal.signal(10, signal.SIG_IGN); os.killpg(0, 10); os.abort()": ("crash", "Aborted"),
    "os.kill(os.getppid(), 9); time.sleep(600)": ("no-worker", "the worker was killed from"),
    "time.sleep(600)": ("hang", "no answer in 2 s"),
}
CLIENT = """\
import sys
from pathlib import Path
from tests.runtime.test_fork_server import forking
with forking() as new_worker:
    new_worker().load(Path(sys.argv[1]), "note", 600)
"""


@contextlib.contextmanager
def forking(first_on_path=None):
    """Yields a function that makes a worker. All the workers have one server."""
    arguments, variables = process.python("harness.runtime.worker")
    if first_on_path:
        variables["PYTHONPATH"] = f"{first_on_path}{os.pathsep}{variables['PYTHONPATH']}"
    command = WorkerCommand([*arguments, "cpu"], variables | {"OMP_NUM_THREADS": "1"}, None, 0)
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(contextlib.closing(command.fork_server()))

        def new_worker():
            worker = Worker(command)
            worker.fork_server = server
            stack.callback(worker.stop)
            return worker

        yield new_worker


@pytest.fixture(scope="module")
def new_worker():
    with forking() as make:
        yield make


def entry(folder, then="", more=""):
    (file := folder / "entry.py").write_text(
        f"{NOTE_YOURSELF}note({str(folder / 'diary')!r}, {more})\n{then}\n"
    )
    return file


def notes(folder):
    return [json.loads(line) for line in (folder / "diary").read_text().splitlines()]


@pytest.mark.parametrize("ending", ENDINGS)
def test_end_of_a_fork_is_reported_once_with_its_output(new_worker, tmp_path, ending):
    with pytest.raises(StoppedError) as stopped:
        new_worker().load(entry(tmp_path, f"print('so long', flush=True); {ending}"), "note", 2)

    outcome, (code, message) = stopped.value.outcome, ENDINGS[ending]
    assert (outcome.code, outcome.message[: len(message)]) == (code, message)
    assert "so long" in outcome.output
    [note] = notes(tmp_path)
    assert note["is_fork"]
    wait_until(lambda: not is_alive(note["pid"]))


def test_stop_ends_one_fork_and_what_it_started(new_worker, tmp_path):
    file = entry(tmp_path, more="child=subprocess.Popen(['sleep', '600']).pid")
    for worker in (workers := [new_worker(), new_worker()]):
        worker.load(file, "note", 60)
    first, second = notes(tmp_path)

    workers[0].stop()

    assert not is_alive(first["pid"])  # At once, since the GPU's lock is released next.
    wait_until(lambda: not is_alive(first["child"]))
    assert (is_alive(second["pid"]), is_alive(second["child"])) == (True, True)


def test_fork_can_wait_for_its_own_children(new_worker, tmp_path):
    new_worker().load(entry(tmp_path, more="code=subprocess.call(['false'])"), "note", 60)
    assert notes(tmp_path)[0]["code"] == 1


def test_busy_fork_dies_with_its_client(tmp_path):
    client = start(entry(tmp_path, "while True: pass"), command=[sys.executable, "-c", CLIENT])
    wait_until(lambda: (tmp_path / "diary").exists() and notes(tmp_path))
    client.send_signal(signal.SIGKILL)
    finish(client)
    wait_until(lambda: not is_alive(notes(tmp_path)[0]["pid"]))


@pytest.mark.parametrize(
    "at_start",
    [
        "threading.Thread(target=time.sleep, args=[600], daemon=True).start()",
        "os.register_at_fork(after_in_child=os.abort)",
    ],
)
def test_python_that_cannot_be_forked_gets_ordinary_workers(tmp_path, at_start):
    (tmp_path / "sitecustomize.py").write_text(f"import os, threading, time\n{at_start}\n")
    with forking(first_on_path=tmp_path) as make:
        for _ in range(2):
            make().load(entry(tmp_path), "note", 60)
    assert [note["is_fork"] for note in notes(tmp_path)] == [False, False]


def test_worker_without_a_device_never_runs_the_users_code(tmp_path):
    arguments, variables = process.python("harness.runtime.worker")
    only_load = Load(str(entry(tmp_path)), "note")
    no_gpu = variables | showing_only([])
    worker = Worker(WorkerCommand([*arguments, "sm90"], no_gpu, None, 0, only_load=only_load))
    worker.start()
    with contextlib.closing(worker._running):
        assert worker._child.wait(60) == 0
    assert not (tmp_path / "diary").exists()


def test_only_workers_that_are_no_forks_can_fail_a_case(library, tmp_path):
    noting = entry(tmp_path, "from mylib import matmul").read_text()
    library.adopt(
        {"kernels/mm/kernel.yaml": ENTRY_KERNEL, "kernels/mm/entry.py": noting}, suite=None
    )
    library.bump(gemm_then("for (int i = 0; i < 5; ++i) multiply(m, n, k, a, b, d);"))

    assert library.check("--case", "*-m64-*").codes == {"slower"}

    tests, survey, confirmation = [False] * 2, [True] * 2, [False] * 2
    assert [note["is_fork"] for note in notes(tmp_path)] == tests + survey + confirmation
