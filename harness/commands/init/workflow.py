"""The workflow of the required check: for the user's repository, or as a reusable workflow."""

import importlib.metadata
import json
import os
import re
from pathlib import Path
from typing import NamedTuple

from yaml.nodes import Node

from harness.commands.init.render import render
from harness.config.annotations import Verbatim
from harness.config.document import Document
from harness.config.settings import HOSTED_RUNNER
from harness.system.repository import Repository

WORKFLOW = ".github/workflows/kernels.yml"
UNKNOWN_SOURCE = "OWNER/kernel-harness", "COMMIT"


class Input(NamedTuple):
    name: str
    default: str
    description: str

    @property
    def variable(self) -> str:
        return f"KERNELS_{self.name.upper().replace('-', '_')}"


_INPUTS = [
    Input("directory", ".", "The folder that holds harness.yaml."),
    Input("submodules", "false", "`true` or `recursive`, if a build reads one that is not a pin."),
    Input("tier", "pr", "How much is tested."),
    Input("anchor", "", "An older commit or tag to time against as well."),
    Input("anchor-pin", "", "Or an older value of a pin, as NAME=REV."),
    Input(
        "newest", "", "`true` tries the newest release that each lower bound allows. For nightly."
    ),
    Input("python", "python3", "A Python of 3.11 or newer, which every runner has."),
]


class Workflow(NamedTuple):
    """What differs between the workflows of two repositories."""

    source: tuple[str, str]  # The GitHub repository and the commit of kernel-harness.
    branches: tuple[str, ...]  # A push to one of these fills the cache.
    env: dict[str, str]

    def text(self) -> str:
        return _render(is_reusable=False, **self._asdict())


def reusable_workflow() -> str:
    return _render(is_reusable=True)


def new_workflow(folder: Path, repository: Repository, submodules: bool = False) -> Workflow:
    env = {"KERNELS_DIRECTORY": os.path.relpath(folder, repository.top)}
    if submodules:
        env["KERNELS_SUBMODULES"] = "recursive"
    return Workflow(installed_from(), (repository.default_branch(),), env)


def read_workflow(repository: Repository) -> Workflow:
    """Returns the settings of the repository's workflow, which may call the reusable one."""
    document = Document(repository.top / WORKFLOW, WORKFLOW)
    jobs = document.pick(dict[Verbatim, Node], "jobs") or {}
    env = document.pick(dict[Verbatim, Verbatim], "env") or {}
    source = None
    if set(jobs) == {"kernels"}:
        given = document.pick(dict[Verbatim, Verbatim], "jobs", "kernels", "with") or {}
        env |= {each.variable: given[each.name] for each in _INPUTS if each.name in given}
        uses = document.pick(Verbatim, "jobs", "kernels", "uses") or ""
        source = re.fullmatch(r"(.+)/\.github/workflows/gate\.yml@(.+)", uses)
    elif set(jobs) == {"plan", "sides", "build", "run", "gate"}:
        source = re.fullmatch(r"(.+)@(.+)", _our_action(document))
    if not source:
        problem = "it is not a workflow that `init` wrote, or it has jobs of your own"
        raise document.error(f"{problem}. Move it away, run `init`, and copy your edits over.")
    branches = document.pick(tuple[Verbatim, ...], "on", "push", "branches")
    return Workflow((source[1], source[2]), branches or (repository.default_branch(),), env)


def _our_action(document: Document) -> str:
    """Returns what the gate job installs. The user may have added steps with other actions."""
    for step in document.pick(tuple[dict[Verbatim, Node], ...], "jobs", "gate", "steps") or ():
        if {"uses", "with"} <= step.keys():
            given = document.convert(step["with"], dict[Verbatim, Verbatim], ("with",))
            if "KERNELS_PYTHON" in given.get("python", ""):
                return str(document.convert(step["uses"], Verbatim, ("uses",)))
    return ""


def _render(**values: object) -> str:
    return render("workflow.yml", inputs=_INPUTS, hosted_runner=HOSTED_RUNNER, **values)


def installed_from() -> tuple[str, str]:
    """Returns the GitHub repository and commit that pip installed the harness from, if known."""
    try:
        record = importlib.metadata.distribution("kernel-harness").read_text("direct_url.json")
    except importlib.metadata.PackageNotFoundError:
        return UNKNOWN_SOURCE
    source = json.loads(record or "{}")
    name = re.search(r"github\.com[/:]([\w.-]+/[\w.-]+?)(\.git)?/?$", source.get("url", ""))
    commit = source.get("vcs_info", {}).get("commit_id")
    return (name[1], commit) if name and commit else UNKNOWN_SOURCE
