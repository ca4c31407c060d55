"""`pins verify` and `pins log` on a long upstream, against the bare git commands that they need.

The upstream is a local repository, so no network hides the harness's own cost. It has 50,000
commits over 1,000 files, with 100 tags and 200 branches. The bump takes its last 200 commits, one
of which changes the licence.
"""

import argparse
import json
import os
import random
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from measure import HARNESS, commit_all, compile_bytecode, medians, report, run

BUMP = 200
HEADER = "include/part0/file0.h"
KERNEL = "op: gemm\ntargets: cpu\ntakes: {dtype: fp32}\nsources: glue.cpp\ninclude: lib:include\n"
GLUE = """#include <kernel_harness.h>
#include <part0/file0.h>
kh_status kh_gemm(const kh_gemm_args *, kh_context *) { return KH_REFUSED; }
"""


def history(commits: int) -> Iterator[str]:
    """For `git fast-import`."""
    draw = random.Random(0)
    for n in range(1, commits + 1):
        message = f"Change number {n} (#{n})\n\n{draw.randbytes(150).hex(' ', 3)}\n"
        yield f"commit refs/heads/main\nmark :{n}\n"
        yield f"committer A <a@example.invalid> {1_600_000_000 + n * 3600} +0000\n"
        yield f"data {len(message)}\n{message}"
        paths = [f"include/part{draw.randrange(40)}/file{draw.randrange(25)}.h" for _ in range(2)]
        paths += [HEADER] * (n % 20 == 1) + ["LICENSE"] * (n in (1, commits - BUMP // 2))
        for path in paths:
            content = f"// Edition {n}x of {path}\n"
            yield f"M 100644 inline {path}\ndata {len(content)}\n{content}"
        if n % (commits // 100) == 0:
            yield f"reset refs/tags/v1.{n}\nfrom :{n}\n"
        if n % (commits // 200) == 1:
            yield f"reset refs/heads/topic{n}\nfrom :{n}\n"


class Bench:
    def __init__(self, scratch: Path, commits: int) -> None:
        self.upstream, self.project = scratch / "upstream", scratch / "project"
        self.store, self.histories = scratch / "bare", scratch / "cache/v1/histories"
        run("git", "init", "--bare", "--initial-branch=main", self.upstream)
        run("git", "config", "uploadpack.allowFilter", "true", cwd=self.upstream)
        run("git", "fast-import", cwd=self.upstream, feed="".join(history(commits)))
        run("git", "gc", cwd=self.upstream)
        ends = f"main~{commits - 1}", f"main~{BUMP + 1}", "main~1"
        self.first, self.old, self.new = run("git", "rev-parse", *ends, cwd=self.upstream).split()

        files = {"harness.yaml": "", "kernels/k/kernel.yaml": KERNEL, "kernels/k/glue.cpp": GLUE}
        for name, text in {**files, "pins/lib.yaml": self._pin(self.old)}.items():
            (self.project / name).parent.mkdir(parents=True, exist_ok=True)
            (self.project / name).write_text(text)
        commit_all(self.project)
        (self.project / "pins/lib.yaml").write_text(self._pin(self.new))

    def _pin(self, commit: str) -> str:
        return f'git: {self.upstream.as_uri()}\ntrack: main\ncommit: "{commit}"\n'

    def harness(self, *arguments: str) -> dict:
        return json.loads(run(HARNESS, "-C", self.project, *arguments, "--json"))

    def git(self, *arguments: str, feed: str | None = None) -> str:
        return run("git", *arguments, cwd=self.store, feed=feed)

    def fetch_commits(self) -> None:
        if not self.store.exists():
            run("git", "init", "--bare", "--template=", "--initial-branch=none", self.store)
            self.git("config", "remote.origin.url", self.upstream.as_uri())
        refs = "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"
        self.git("fetch", "--quiet", "--prune", "--filter=tree:0", "origin", *refs)

    def fetch_objects(self, names: str) -> None:
        options = "--quiet", "--no-tags", "--filter=blob:none", "--stdin"
        self.git("-c", "fetch.negotiationAlgorithm=noop", "fetch", *options, "origin", feed=names)

    def bare_verify(self) -> None:
        run("git", "show", "HEAD:pins/lib.yaml", cwd=self.project)
        self.fetch_commits()
        self.git("tag", "--points-at", self.new)
        self.git("merge-base", "--is-ancestor", self.new, "main")
        self.git("rev-list", "--count", "--left-right", f"{self.old}...{self.new}")
        self.fetch_objects(self.git("log", "--no-walk", "--format=%T", self.old, self.new))
        blobs = self.git("rev-parse", f"{self.old}:LICENSE", f"{self.new}:LICENSE")
        self.fetch_objects(blobs)
        self.git("diff", *blobs.split())

    def bare_log(self, old: str, with_files: bool) -> None:
        self.fetch_commits()
        if with_files:
            self.fetch_objects(self.git("log", "--format=%T", "--boundary", f"{old}..{self.new}"))
        files = ["--name-only", "--no-renames"] * with_files
        self.git("log", "--format=%H %cs %an %B", *files, f"{old}..{self.new}")

    def blobs(self) -> int:
        [store] = filter(Path.is_dir, self.histories.iterdir())
        listing = run("git", "cat-file", "--batch-all-objects", "--batch-check", cwd=store)
        return listing.count(" blob ")

    def compare(self, name: str, rounds: int, command: str, bare: Callable[[], None]) -> None:
        def ours() -> None:
            self.harness("pins", *command.split())

        def cold(action: Callable[[], None], folder: Path) -> Callable[[], None]:
            return lambda: (shutil.rmtree(folder, ignore_errors=True), action())[1]

        for state, actions in (
            ("cold", (cold(ours, self.histories), cold(bare, self.store))),
            ("warm", (ours, bare)),
        ):
            seconds, baseline = medians(rounds, *actions)
            report(f"{name}, {state}", seconds, "bare git", baseline)
        print(f"{name}: {self.blobs()} files downloaded")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commits", type=int, default=50_000)
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()

    compile_bytecode()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["KERNEL_HARNESS_CACHE"] = f"{scratch}/cache"
        bench, rounds = Bench(Path(scratch), arguments.commits), arguments.rounds
        [note] = bench.harness("pins", "verify")["notes"]
        assert note["code"] == "licence-changed"
        bench.compare("verify", rounds, "verify --base HEAD", bench.bare_verify)
        bench.compare("log", rounds, "log lib", lambda: bench.bare_log(bench.old, False))
        whole = f"log lib --from {bench.first}"
        bench.compare("whole log", rounds, whole, lambda: bench.bare_log(bench.first, False))

        bench.harness("build")
        commits = bench.harness("pins", "log", "lib")["commits"]
        assert (len(commits), commits[0]["compiled"]) == (BUMP, [HEADER])
        bench.compare("built log", rounds, "log lib", lambda: bench.bare_log(bench.old, True))


if __name__ == "__main__":
    main()
