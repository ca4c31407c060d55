"""The user's Python code may crash, leave a lock or seed `random`. No verdict may suffer."""

from harness.results.workspace import Workspace
from tests.support.repositories import gemm_then

KERNEL = "op: double.py\nentry: entry.py:double\ntargets: [cpu]\n"
OP = """\
import os, random, time, torch

CASES = [{"dtype": "fp32", "n": [7, 8]}]
TIMED = []

def inputs(n, dtype):
    %s
    return {"x": torch.randn(n, dtype=dtype)}

def reference(x):
    return 2 * x
"""
DOUBLE = "def double(x):\n    return x + x\n"
# So that the worker has died before the first case needs it.
AWAIT_CRASH = "while not os.path.exists({marker!r}): time.sleep(0.1)\n    time.sleep(0.5)"
CRASH_ONCE = """\
import os
if not os.path.exists({marker!r}):
    open({marker!r}, "w").close()
    os.abort()
"""
# As torch.utils.cpp_extension.load does.
WITH_BATON = """\
import os
from torch.utils.file_baton import FileBaton

os.makedirs(folder := os.environ["TORCH_EXTENSIONS_DIR"] + "/double", exist_ok=True)
baton = FileBaton(folder + "/lock")
assert baton.try_acquire()  # torch would wait here for ever.
baton.release()
"""


def kernel(entry, before_inputs="pass"):
    return {
        "kernels/k/kernel.yaml": KERNEL,
        "kernels/k/double.py": OP % before_inputs,
        "kernels/k/entry.py": entry,
    }


def test_crash_in_an_import_counts_even_if_the_next_import_works(library, tmp_path):
    marker = str(tmp_path / "marker")
    library.adopt(kernel(DOUBLE, AWAIT_CRASH.format(marker=marker)), suite=None)
    library.write({"kernels/k/entry.py": CRASH_ONCE.format(marker=marker) + DOUBLE})
    assert library.check("--case=fp32-n7").codes == {"crash"}


def test_lock_that_a_killed_import_left_is_removed(library, cache):
    library.adopt(kernel(WITH_BATON + DOUBLE), suite=None)
    library.bump(gemm_then("(void)0;"))
    assert library.check("--case=fp32-n7").code == 0
    folders = list(cache.path("workspaces").glob("*/jit/*/torch_extensions_dir/double"))
    assert len(folders) == 2
    for folder in folders:
        (folder / "lock").touch()

    [result] = library.check("--case=fp32-n8").results("test")

    assert (result["code"], bool(result["figures"]["base"])) == ("right", True)


def test_lock_stays_while_another_job_uses_the_workspace(tmp_path):
    workspace = Workspace(root=str(tmp_path / "workspace"), folder="", target="cpu")
    (folder := workspace.jit_folder("own") / "torch_extensions_dir/double").mkdir(parents=True)
    (folder / "lock").touch()
    with workspace.lock(alone=False):
        workspace.remove_stale_jit_locks()
    assert (folder / "lock").exists()


def test_op_that_seeds_random_does_not_change_a_diagnosis(library):
    entry = "import os\ndef double(x):\n    return os.abort() if len(x) == 8 else x + x\n"
    library.adopt(kernel(entry, "random.seed(0)"), suite=None)
    library.bump(gemm_then("(void)0;"))
    results = library.check("--case=fp32-n7", "--case=fp32-n8").results("test")
    found = [(result["status"], result["code"]) for result in results]
    assert found == [("passed", "right"), ("known", "crash")]
