"""Seeds faults in the pinned CUTLASS and flash-attention, which are downloaded at run time."""

import shutil
from concurrent.futures import ThreadPoolExecutor

from harness.config.project import read_project
from harness.fetch.fetcher import Fetcher
from harness.system.cache import Cache
from harness.system.capacity import cores
from tests.faults.fault import read_faults
from tests.support.command import ROOT, harness
from tests.support.repositories import GitFolder, write

_FOLDERS = {
    "cutlass": "include",
    "flash-attention": "csrc/flash_attn/src",
    "flash-attention-4": "flash_attn",
}
FAULTS = read_faults("in_upstreams.yaml")


def build_all(scratch, folder):
    """Builds each fault's one instance, with and without it, into a folder of the fault's name."""
    faults = [fault for fault in FAULTS if not (folder / fault.name / "manifest.json").exists()]
    if not faults:
        return
    project = scratch / "project"
    upstreams = _copy_project(project, scratch)
    commands = []
    for fault in faults:
        pin, path = fault.file.split(":")
        upstream = upstreams[pin]
        upstream.git("switch", "--create", fault.name, "main")
        commit = upstream.commit({path: fault.edit((upstream.root / path).read_text())})
        kernel, instance = fault.subject.split()
        scope = "--kernel", kernel, "--instance", instance, "--target", "sm90"
        commands.append(["--pin", f"{pin}={commit}", *scope, "--out", folder / fault.name])

    def build(flags):
        ran = harness("-C", project, "build", "--jobs=1", *flags)
        assert ran.code == 0, ran.out + ran.err

    with ThreadPoolExecutor(cores()) as pool:
        list(pool.map(build, commands))


def _copy_project(project, scratch):
    """This repository's, with each pin turned into a git repository that can be committed to."""
    shutil.copytree(ROOT / "kernels", project / "kernels")
    (project / "harness.yaml").touch()
    fetcher, upstreams = Fetcher(Cache.from_environment(), offline=False), {}
    for name, pin in read_project(ROOT).pins.items():
        if name not in _FOLDERS:  # No fault lies in it, but other kernels name it.
            write(project, {f"pins/{name}.yaml": (ROOT / f"pins/{name}.yaml").read_text()})
            continue
        upstream = upstreams[name] = GitFolder(scratch / name)
        source, copy = (root / _FOLDERS[name] for root in (fetcher.fetch(pin).tree, upstream.root))
        shutil.copytree(source, copy, copy_function=shutil.copyfile)
        write(
            project, {f"pins/{name}.yaml": f'git: {upstream.root}\ncommit: "{upstream.commit()}"'}
        )
    return upstreams
