"""Fetches one commit of a git repository, without its history."""

import os
import re
from pathlib import Path

import git

from harness.config.pins import GIT_PROTOCOLS, GitPin, is_commit
from harness.errors import InputError, UnavailableError
from harness.fetch.retry import TransientError, with_retries
from harness.system import capacity, process, progress
from harness.system.text import without_credentials

_RETRIES = 2
_TIMEOUT = 1800
_ENVIRONMENT = {"GIT_ALLOW_PROTOCOL": ":".join(GIT_PROTOCOLS), "GIT_TERMINAL_PROMPT": "0"}
_OPTIONS = [
    "protocol.version=2",  # Version 0 serves only the tips of branches.
    "http.lowSpeedLimit=1000",
    "http.lowSpeedTime=60",
    "gc.auto=0",
    "maintenance.auto=false",
    # The tree must be the same on every machine, whatever the user's git is set to do.
    "core.autocrlf=false",
    "core.symlinks=true",
    f"core.hooksPath={os.devnull}",
]
_NO_SUCH_COMMIT = re.compile(r"not our ref|couldn't find remote ref|unadvertised object")


def resolve_ref(pin: GitPin) -> str:
    """The commit that a tag, a branch or a full ref names now."""
    ref = pin.revision
    names = [f"refs/tags/{ref}^{{}}", f"refs/tags/{ref}", f"refs/heads/{ref}", f"{ref}^{{}}", ref]
    listing = _remote(git.Git(), pin, "ls-remote", "--", pin.url, *names)
    commits = {name: commit for commit, name in map(str.split, listing.splitlines())}
    for name in names:
        if is_commit(commits.get(name, "")):
            return commits[name]
    raise InputError(
        f"{pin.origin}: {without_credentials(pin.url)} has no branch or tag '{ref}'. "
        "A commit needs all 40 digits.",
        "bad-pin",
    )


def download_commit(pin: GitPin, destination: Path) -> None:
    """Checks out into `destination`, and keeps git's own files beside it."""
    store = destination.with_name("git")
    label = f"fetch {pin.name} {pin.revision[:12]}"
    try:
        with git.Repo.init(store, bare=True, expand_vars=False) as repository, progress.task(label):
            _remote(
                repository.git, pin, "fetch", "--depth=1", "--no-tags", "--", pin.url, pin.revision
            )
            if repository.git.cat_file("-t", pin.revision) != "commit":
                raise InputError(f"{pin.origin}: {pin.revision} is not a commit", "bad-pin")
            checkout = repository.git(c=_OPTIONS, work_tree=str(destination))
            checkout.read_tree("--reset", "-u", pin.revision, env={"GIT_LFS_SKIP_SMUDGE": "1"})
    except git.GitCommandError as error:
        capacity.require_disk_space(destination)
        raise UnavailableError("git-error", f"git: {_cause(error)}") from None


def _remote(runner: git.Git, pin: GitPin, *arguments: str) -> str:
    url = without_credentials(pin.url)
    options = [word for option in _OPTIONS for word in ("-c", option)]

    def attempt() -> str:
        try:
            with process.lifeline(["git", *options, *arguments]) as (command, stdin):
                return str(
                    runner.execute(
                        command,
                        istream=stdin,
                        start_new_session=True,
                        env=_ENVIRONMENT,
                        kill_after_timeout=_TIMEOUT,
                    )
                )
        except git.GitCommandError as error:
            if _NO_SUCH_COMMIT.search(error.stderr):
                message = f"{pin.origin}: {url} has no commit {pin.revision}"
                raise InputError(message, "bad-pin") from None
            if "No space left" in error.stderr:
                raise UnavailableError("disk-full", "git: No space left on device") from None
            raise TransientError(_cause(error)) from None

    return with_retries(attempt, _RETRIES, f"reach {url}")


def _cause(error: git.GitCommandError) -> str:
    stderr = error.stderr.strip().removeprefix("stderr: '").removesuffix("'")
    return without_credentials(stderr.partition("\n")[0].removeprefix("fatal: "))
