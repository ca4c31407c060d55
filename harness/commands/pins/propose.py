"""`pins propose`: keeps one pull request open for each pin that is behind its upstream."""

import base64
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from harness.change.location import RepositoryLocation, chosen_pins
from harness.commands.pins.tables import NO_PINS
from harness.config.pins import CompilerPin, is_listed, short
from harness.config.project import read_project
from harness.errors import HarnessError, InputError
from harness.github.client import GitHub
from harness.pins.bump import bump
from harness.pins.log import log_between
from harness.pins.upstreams import Upstreams
from harness.report.console import print_answer
from harness.report.markdown import proposal
from harness.results.upstream_log import Excerpt
from harness.results.verdict import EXIT_CODES
from harness.system.cache import Cache
from harness.system.git import Git
from harness.system.text import table
from harness.upstream.remote import split_credentials

_AUTHOR = "kernel-harness", "kernel-harness@users.noreply.invalid"

ProposalState = Literal[
    "current", "opened", "updated", "waiting", "declined", "taken-over", "failed"
]


class Proposal(Struct, frozen=True):
    name: str
    state: ProposalState
    message: str
    url: str | None = None


def run_propose(folder: Path, names: Sequence[str], as_json: bool) -> int:
    location = RepositoryLocation.of(folder)
    project, github = location.read_project(kernels=False), GitHub()
    upstreams = Upstreams(Cache.from_environment())
    made = [_try_to_propose(location, n, github, upstreams) for n in chosen_pins(project, names)]
    rows = [(each.name, each.state, each.message, each.url or "") for each in made]
    print_answer({"pins": made}, table(rows) or [NO_PINS], as_json)
    return EXIT_CODES["incomplete" if any(each.state == "failed" for each in made) else "pass"]


def _try_to_propose(
    location: RepositoryLocation, name: str, github: GitHub, upstreams: Upstreams
) -> Proposal:
    """Proposes a bump for the branch that is checked out. The edit is made in a temporary clone."""
    repository = location.repository
    into = repository and repository.current_branch()
    if not repository or not into:
        raise InputError("check out the branch that the pull requests should merge into")
    try:
        with upstreams.cache.scratch() as scratch:
            clone = _Clone(repository.top, repository.remote_url(), scratch / "clone", github.token)
            folder = clone.git.folder / location.folder.relative_to(repository.top.resolve())
            return _propose(folder, name, into, clone, github, upstreams)
    except HarnessError as error:  # An error for one pin must not stop the other pins.
        return Proposal(name, "failed", error.message)


def _propose(
    folder: Path, name: str, into: str, clone: "_Clone", github: GitHub, upstreams: Upstreams
) -> Proposal:
    location = RepositoryLocation.of(folder)
    before = read_project(folder, location.now(), kernels=False)
    if name not in before.pins:
        raise InputError(f"the pin {name} is not committed. Commit its file in pins/")
    if not is_listed(before.pins[name]):
        problem = "the harness has no list of this compiler's releases"
        return Proposal(name, "current", f"{problem}. Run `pins bump {name} --to VERSION`")
    if not (moved := bump(before, name, location.now(), None, upstreams, False)).changed:
        return Proposal(name, "current", f"{short(moved.base)} is the newest allowed")
    after = read_project(folder, location.now(), kernels=False)

    branch = f"kernel-harness/{into}/{name}"
    title = f"Bump {moved.name} from {short(moved.base)} to {short(moved.head)}"
    pulls, tip = github.pulls_from(branch), clone.fetch(branch)
    waiting = next((pull for pull in pulls if pull.state == "open"), None)
    if not waiting and (closed := next((pull for pull in pulls if pull.title == title), None)):
        return Proposal(name, "declined", f"'{title}' was closed", closed.html_url)
    is_from_closed_pull = not waiting and any(pull.head.sha == tip for pull in pulls)
    if tip and not is_from_closed_pull and not clone.is_by_harness(tip):
        # Most bumps need a change to the glue, and somebody has started on that change.
        message = f"{branch} has commits by others, and is left alone"
        return Proposal(name, "taken-over", message, waiting.html_url if waiting else None)

    old, new = before.pins[name], after.pins[name]
    has_log = not isinstance(new, CompilerPin)
    log = Excerpt.of(log_between(old, new, None, upstreams)) if has_log else None
    # A push costs a run on every GPU, so the same bump is not pushed twice.
    if is_pushed := not (tip and waiting and clone.has_same_bump(tip, title)):
        clone.push(title, branch, tip)
    pull, is_new = github.put_pull(branch, into, title, proposal(log, moved.warnings))
    state: ProposalState = "opened" if is_new else "updated" if is_pushed else "waiting"
    return Proposal(name, state, title, pull.html_url)


class _Clone:
    def __init__(self, source: Path, origin: str, folder: Path, token: str) -> None:
        Git(source).must("clone", "--shared", "--", ".", str(folder))
        server = (os.environ.get("GITHUB_SERVER_URL") or "https://github.com").rstrip("/")
        secret = base64.b64encode(f"x-access-token:{token}".encode()).decode()
        number = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
        env = {  # In a command line, any process could read the token.
            "GIT_CONFIG_COUNT": str(number + 1),
            f"GIT_CONFIG_KEY_{number}": f"http.{server}/.extraheader",
            f"GIT_CONFIG_VALUE_{number}": f"Authorization: Basic {secret}",
        }
        for role in ("AUTHOR", "COMMITTER"):
            env[f"GIT_{role}_NAME"], env[f"GIT_{role}_EMAIL"] = _AUTHOR
        origin, credentials = split_credentials(origin)
        self.git = Git(folder, ["commit.gpgSign=false"], env | credentials)
        self.git.must("remote", "set-url", "--", "origin", origin)

    def fetch(self, branch: str) -> str:
        """Returns the branch's last commit, or "" if origin has no such branch."""
        ref = f"refs/heads/{branch}"
        if tip := self.git.must("ls-remote", "origin", ref).stdout.partition("\t")[0]:
            self.git.must("fetch", "--no-tags", "--no-recurse-submodules", "origin", ref)
        return tip

    def is_by_harness(self, tip: str) -> bool:
        """False once somebody amends or adds to the branch, since that changes the committer."""
        return self._log(tip, "%ae %ce") == f"{_AUTHOR[1]} {_AUTHOR[1]}"

    def has_same_bump(self, tip: str, title: str) -> bool:
        """Whether `tip` is this bump, and the files that it edits have not changed since."""
        edited = self.git.must("diff", "--name-only", "-z", "HEAD").stdout.split("\0")[:-1]
        differs = self.git.run("diff", "--quiet", f"{tip}^", "HEAD", "--", *edited).returncode
        return self._log(tip, "%s") == title and not differs

    def push(self, title: str, branch: str, tip: str) -> None:
        self.git.must("commit", "--all", "--no-verify", f"--message={title}")
        ref = f"refs/heads/{branch}"
        self.git.must("push", f"--force-with-lease={ref}:{tip}", "origin", f"HEAD:{ref}")

    def _log(self, commit: str, fields: str) -> str:
        return self.git.must("log", "-1", f"--format={fields}", commit).stdout.strip()
