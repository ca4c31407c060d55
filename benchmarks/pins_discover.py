"""`pins discover` on a large repository, against `git grep` reading the same files once.

With no folder given, it makes one of 20,000 files in about a machine-learning library's mix, whose
Python is the standard library's own.
"""

import argparse
import itertools
import json
import sysconfig
import tempfile
from pathlib import Path

from measure import HARNESS, commit_all, compile_bytecode, medians, report, run

HASH = "0123456789abcdef" * 2 + "01234567"
URL = "https://example.org/org/lib.git"
# How many files of each name, and the lines that fill them.
FILLER = {
    "file{}.h": (
        12_900,
        "template <int N> struct Tile { static const int size = N; };\n" * 150,
    ),
    "notes{}.md": (1000, "Some words about the code, with a link to https://example.org.\n" * 60),
    "case{}.json": (300, json.dumps([{"m": 128, "dtype": "bf16", "tag": "small"}] * 100)),
    "job{}.yaml": (300, "- name: step\n  with: {ref: main, depth: 1}\n" * 60),
    "{}/CMakeLists.txt": (200, "add_library(part STATIC a.cpp)\nset(FLAGS -O2 ${FLAGS})\n" * 40),
    "run{}.sh": (200, 'git submodule update --init "$HERE"\nexport JOBS="${JOBS:-4}"\n' * 30),
}
PINNED = {
    "{}/deps.cmake": f"FetchContent_Declare(lib GIT_REPOSITORY {URL} GIT_TAG {HASH})\n",
    "{}/requirements.txt": f"lib @ git+{URL}@{HASH}\n",
    "{}/Dockerfile": f"ARG LIB_REPO={URL}\nARG LIB_BRANCH={HASH}\n",
    "{}/workspace.bzl": f'git_repository(name = "lib", remote = "{URL}", commit = "{HASH}")\n',
}
EACH, PYTHON_FILES = 25, 5000


def make(root: Path) -> None:
    modules = itertools.cycle(sorted(Path(sysconfig.get_path("stdlib")).glob("[a-r]*/*.py")))
    files = {f"module{n}.py": next(modules).read_bytes() for n in range(PYTHON_FILES)}
    for name, (copies, text) in (FILLER | {n: (EACH, t) for n, t in PINNED.items()}).items():
        files |= {name.format(n): text.encode() for n in range(copies)}
    for number, (name, content) in enumerate(files.items()):
        path = root / f"part{number % 30}/inner{number % 41}" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    commit_all(root)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="a git repository to use instead")
    folder = parser.parse_args().folder

    compile_bytecode()
    with tempfile.TemporaryDirectory() as scratch:
        if not folder:
            make(Path(scratch))
        root = folder or Path(scratch)
        command = HARNESS, "pins", "discover", root, "--offline", "--json"
        pins = json.loads(run(*command))["pins"]
        assert folder or len(pins) == EACH * len(PINNED)
        paths = [root / name for name in run("git", "ls-files", "-z", cwd=root).split("\0")[:-1]]
        python = sum(path.lstat().st_size for path in paths if path.suffix == ".py")
        print(f"{len(paths):,} files, {python / 1e6:.0f} MB of them Python, {len(pins)} pins")
        grep = "git", "grep", "-I", "-l", "-i", "-e", "git_tag", "-e", "commit"
        seconds, baseline = medians(7, lambda: run(*command), lambda: run(*grep, cwd=root))
        report("discover", seconds, "git grep", baseline)


if __name__ == "__main__":
    main()
