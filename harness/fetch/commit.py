"""Fetches one commit of a git repository, without its history."""

from pathlib import Path

import git

from harness.config.pins import GitPin
from harness.errors import InputError, UnavailableError
from harness.system import capacity, progress
from harness.system.text import one_line, without_credentials
from harness.upstream.remote import NoSuchObjectError, Remote

# The tree must be the same on every machine, whatever the user's git is set to do.
_SETTINGS = ["core.autocrlf=false", "core.symlinks=true", "core.hooksPath=/dev/null"]


def download_commit(pin: GitPin, destination: Path) -> None:
    """Checks out into `destination`, and keeps git's own files beside it."""
    store = destination.with_name("git")
    label = f"fetch {pin.name} {pin.revision[:12]}"
    try:
        with git.Repo.init(store, bare=True, expand_vars=False) as repository, progress.task(label):
            Remote(pin.url, store).fetch([pin.revision], "--depth=1")
            if repository.git.cat_file("-t", pin.revision) != "commit":
                raise InputError(f"{pin.origin}: {pin.revision} is not a commit", "bad-pin")
            checkout = repository.git(c=_SETTINGS, work_tree=str(destination))
            checkout.read_tree("--reset", "-u", pin.revision, env={"GIT_LFS_SKIP_SMUDGE": "1"})
    except NoSuchObjectError:
        message = f"{pin.origin}: {without_credentials(pin.url)} has no commit {pin.revision}"
        raise InputError(message, "bad-pin") from None
    except git.GitCommandError as error:
        capacity.require_disk_space(destination)
        cause = error.stderr.strip().removeprefix("stderr: '").removesuffix("'")
        raise UnavailableError("git-error", f"git: {one_line(cause)}") from None
