"""Replays docs/tutorial.md in one real shell, and compares what it prints with the page.

The page is read like this:

- Each `sh` block is run, in order.
- A `text` block right after it is its output: stderr, then stdout. With none, it prints nothing.
- A `...` line in the output stands for any number of lines.
- A line "Exit code: N." right after those is its exit code. With none, every command exits 0.

When the program's messages change, rewrite the page's output blocks from a real run:

    UPDATE_TUTORIAL=1 pytest tests/test_tutorial.py

That rewrites only the blocks that no longer match, and writes `...` for stderr, which holds the
progress lines. It never changes an exit code. Read the diff, and see that the prose still fits.
"""

import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support.command import ROOT, Ran

PAGE = ROOT / "docs/tutorial.md"
HOME_ON_PAGE = "/home/you"
LINES = r"(?:(?!```).*\n)*"
STEP = re.compile(
    rf"^```sh\n(?P<commands>{LINES})```\n"
    rf"(?:\n```text\n(?P<output>{LINES})```\n)?"
    r"(?P<ending>\nExit code: (?P<code>\d+)\.\n)?",
    re.MULTILINE,
)
COMMIT = re.compile(r"\b[0-9a-f]{12}\b")
CASE = re.compile(r"\bfp32-[\w-]+")
VARYING = {
    "run folder": r"\b\d{8}-\d{6}-[0-9a-f]+\b",
    "duration": r"\b\d+(\.\d+)? (s|ms|us)\b",
    "compiler version": r"(?<=g\+\+ )\d+(\.\d+)*",
    # The limit comes from torch's own rounding error, which depends on the processor.
    "share of the limit": r"\b\d+(\.\d+)?%",
    "multiple of the limit": r"\b\d{1,3}(,\d{3})*(?= x the limit)",
}


class Replay(NamedTuple):
    steps: list[Ran]
    upstream_commits: set[str]

    def masked(self, text):
        for name, pattern in VARYING.items():
            text = re.sub(pattern, f"<{name}>", text)
        # The reader's own commit has today's date, so only the upstream's hashes are fixed.
        for commit in set(COMMIT.findall(text)) - self.upstream_commits:
            text = text.replace(commit, "<commit>")
        return tidy(text)

    def shows(self, step, ran):
        pattern = "".join(
            r"(?:.*\n)*" if line == "..." else re.escape(f"{line}\n")
            for line in self.masked(step["output"] or "").splitlines()
        )
        return re.fullmatch(pattern, self.masked(tidy(ran.err) + tidy(ran.out))) is not None


def tidy(text):
    """Without the outer blank lines and trailing spaces that an editor would remove."""
    return "".join(f"{line.rstrip()}\n" for line in text.strip("\n").splitlines())


def as_shown(ran):
    return ("...\n" if ran.err else "") + tidy(ran.out)


def run_steps(page, folder):
    """As a new user would: in a clone, with an empty home and no settings."""
    home, clone = folder / "home", folder / "clone"
    home.mkdir()
    clone.mkdir()
    (clone / "examples").symlink_to(ROOT / "examples")
    blocks = [step["commands"] for step in STEP.finditer(page)]
    script = "trap 'step_code=$?' ERR\n" + "".join(
        f'step_code=0\n{{\n{commands}}} > "$1/{number}.out" 2> "$1/{number}.err"\n'
        f'echo $step_code > "$1/{number}.code"\n'
        for number, commands in enumerate(blocks)
    )
    kept = {name: os.environ[name] for name in ("LD_LIBRARY_PATH", "TMPDIR") if name in os.environ}
    variables = kept | {
        "HOME": str(home),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(ROOT),
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_CEILING_DIRECTORIES": str(folder),
    }
    command = ["bash", "-c", script, "bash", folder]
    subprocess.run(
        command, cwd=clone, env=variables, stdin=subprocess.DEVNULL, check=True, timeout=1200
    )

    def read(number, kind):
        return (folder / f"{number}.{kind}").read_text().replace(str(home), HOME_ON_PAGE)

    steps = [Ran(int(read(n, "code")), read(n, "out"), read(n, "err")) for n in range(len(blocks))]
    log = ["git", "-C", home / "kernel-tutorial/tinygemm", "rev-list", "--all"]
    return Replay(steps, {line[:12] for line in subprocess.check_output(log, text=True).split()})


def mistakes(page, replay):
    found = []
    for step, ran in zip(STEP.finditer(page), replay.steps, strict=True):
        if ran.code != int(step["code"] or 0):
            found.append(f"{step['commands']}exited {ran.code}:\n{ran.err}{ran.out}")
        elif not replay.shows(step, ran):
            shown = step["output"] or "nothing\n"
            found.append(f"{step['commands']}printed:\n{ran.err}{ran.out}The page has:\n{shown}")
    prose, printed = STEP.sub("", page), "".join(ran.out for ran in replay.steps)
    if "```" in prose:
        found.append("The page has a block that is neither a command nor a command's output.")
    for name in COMMIT.findall(prose) + CASE.findall(prose):
        if not re.search(rf"\b{name}\b", printed):
            found.append(f"The prose names {name}, which no command printed.")
    return found


def updated(page, replay):
    steps = iter(replay.steps)

    def rewrite(step):
        ran = next(steps)
        if ran.code != int(step["code"] or 0) or replay.shows(step, ran):
            return step[0]
        output = f"\n```text\n{as_shown(ran)}```\n" if as_shown(ran) else ""
        return f"```sh\n{step['commands']}```\n{output}{step['ending'] or ''}"

    return STEP.sub(rewrite, page)


def assert_notices(page, replay, right, wrong):
    spoilt = re.sub(right, wrong, page, count=1)
    assert spoilt != page, f"The page has no {right}"
    assert mistakes(spoilt, replay), f"{wrong} in place of {right} went unnoticed"
    return spoilt


def test_page_shows_what_its_commands_do(tmp_path):
    """One test, so that the commands run once however the tests are spread over workers."""
    page = PAGE.read_text()

    replay = run_steps(page, tmp_path)

    if os.environ.get("UPDATE_TUTORIAL") == "1":
        PAGE.write_text(page := updated(page, replay))
    if found := mistakes(page, replay):
        hint = "If the new output is right, run: UPDATE_TUTORIAL=1 pytest tests/test_tutorial.py"
        pytest.fail("\n".join([*found, hint]), pytrace=False)
    assert str(tmp_path) not in page
    assert str(ROOT) + os.sep not in page

    # An update must not be able to change the story: bisect names the commit that is then shown.
    commands = [step["commands"] for step in STEP.finditer(page)]
    [bisect] = [n for n, block in enumerate(commands) if "kernel-harness bisect" in block]
    [guilty] = COMMIT.findall(commands[bisect + 1])
    assert guilty in replay.steps[bisect].out.splitlines()[-1]

    # The comparison is strict enough to fail on a wrong page, and an update repairs the output.
    assert_notices(page, replay, "Exit code: 1", "Exit code: 0")
    assert_notices(page, replay, "`fp32-m1-n1-k1`", "`fp32-m1-n1-k2`")
    for right, wrong in [(guilty, "0123456789ab"), ("k65", "k64"), ("\nop: gemm.*", "")]:
        spoilt = assert_notices(page, replay, right, wrong)
        assert not mistakes(updated(spoilt, replay), replay)


def test_readme_quotes_the_pages_output():
    quoted = (ROOT / "README.md").read_text().split("```text\n")[1].partition("```")[0]
    assert "FAIL: " in quoted
    assert set(quoted.splitlines()) <= set(PAGE.read_text().splitlines())
