"""A trace is made again after any change to what it has used."""

import json
import subprocess
import sys

import pytest

from harness.build.aot import reads
from harness.build.compiled.recipe import lay_out
from tests.support.command import environment
from tests.support.repositories import write

WATCHED = """\
import json, os, pathlib
from harness.build.aot import reads
used = reads.watch()
{}
print(json.dumps(list(used)))
"""


def retarget(top):
    (top / "proj/current").unlink()
    (top / "proj/current").symlink_to("b")


@pytest.mark.parametrize(
    ("use", "change"),
    [
        ("os.path.exists('project/a/sm90.json')", {"proj/a/sm90.json": "{}"}),
        ("pathlib.Path('project/a').resolve().joinpath('x/y').is_file()", {"proj/a/x/y": ""}),
        ("list(pathlib.Path('project/a').glob('*.json'))", {"proj/a/new.json": ""}),
        ("open('project/outside/lib.py')", {"src/lib.py": "2"}),
        ("pathlib.Path('project/outside/lib.py').resolve().open()", {"src/lib.py": "2"}),
        ("open('project/current/lib.py')", retarget),
        ("pathlib.Path('project/current/lib.py').resolve().open()", retarget),
    ],
)
def test_change_to_what_was_used_shows_and_no_other_does(tmp_path, cache, use, change):
    top, sandbox = tmp_path / "repository", tmp_path / "sandbox"
    write(top, {"proj/a/lib.py": "a", "proj/b/lib.py": "b", "src/lib.py": "1"})
    (top / "proj/current").symlink_to("a")
    (top / "proj/outside").symlink_to("../src")
    sandbox.mkdir()
    lay_out({"project": top / "proj"}, sandbox)
    roots = {"project": top / "proj", "project/..": top}
    command = [sys.executable, "-c", WATCHED.format(use)]
    used = json.loads(subprocess.check_output(command, cwd=sandbox, env=environment()))
    paths = reads.in_sandbox_terms(used, sandbox, roots, cache)
    before = reads.states(paths, roots)

    write(top, {"proj/b/other.py": "", "src/other.py": ""})
    assert reads.states(paths, roots) == before

    change(top) if callable(change) else write(top, change)
    assert reads.states(paths, roots) != before
