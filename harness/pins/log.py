"""Lists the upstream's commits, or a release's changed files, between two values of a pin."""

import filecmp
import functools
import time
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from harness.config.pins import CompilerPin, GitPin, Pin, ReleasePin
from harness.errors import InputError
from harness.pins.titles import title_of
from harness.pins.upstreams import Upstreams
from harness.pins.wrappers import UnpackedPackage, with_wrapped
from harness.results.upstream_log import ChangedFile, Log, LoggedCommit
from harness.system.files import files_under
from harness.system.urls import web_page
from harness.upstream.history import Commit, History

_web_page = functools.cache(web_page)


def log_between(
    base: Pin, head: Pin, compiled: Collection[str] | None, upstreams: Upstreams
) -> Log:
    """`compiled` has the upstream files that the build read, or is None before any build."""
    if isinstance(head, CompilerPin):
        raise InputError(f"{head.name} is a compiler, which has no log")
    built, read = compiled is not None, frozenset(compiled or ())
    if isinstance(base, ReleasePin) and isinstance(head, ReleasePin):
        before, after = with_wrapped(base, upstreams), with_wrapped(head, upstreams)
        in_base, in_head = (_installed(side.values(), head.subdir) for side in (before, after))
        files = _changed(in_base, in_head, read)
        return Log(
            name=head.name,
            base=base.version,
            head=head.version,
            built=built,
            files=sorted(files, key=lambda file: not file.compiled),
            wrapped=sorted((before.keys() | after.keys()) - {base.project, head.project}),
        )
    assert isinstance(base, GitPin)
    assert isinstance(head, GitPin)
    history = upstreams.history(head)
    old, new = upstreams.resolve(base).commit, upstreams.resolve(head).commit
    dropped, added = history.apart(old, new)
    return Log(
        name=head.name,
        base=base.revision,
        head=head.revision,
        built=built,
        commits=_listed(added, history, read),
        dropped=_listed(dropped, history, read),
    )


def logged(commit: Commit, history: History, compiled: tuple[str, ...] = ()) -> LoggedCommit:
    page, (title, source) = _web_page(history.url), title_of(commit.message)
    return LoggedCommit(
        commit=commit.hash,
        title=title,
        author=commit.author,
        date=_date(commit.time // 86_400),
        pull_request=str(source) if source else None,
        link=source.link(page) if source else page and f"{page}/commit/{commit.hash}",
        compiled=compiled,
    )


def _listed(commits: list[Commit], history: History, read: frozenset[str]) -> list[LoggedCommit]:
    changes = history.changes([commit.hash for commit in commits]) if read else {}
    found = []
    for commit in commits:
        compiled = tuple(filter(read.__contains__, changes.get(commit.hash, ())))
        found.append(logged(commit, history, compiled))
    return sorted(found, key=lambda commit: not commit.compiled)


@functools.cache
def _date(day: int) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(min(day * 86_400, 2**37)))


def _installed(packages: Iterable[UnpackedPackage], subdir: str) -> dict[Path, Path]:
    """Finds each file by its installed path, so a move to another package is no change."""
    return {path: tree / path for _, tree in packages for path in files_under(tree, [subdir])}


def _changed(
    before: dict[Path, Path], after: dict[Path, Path], read: frozenset[str]
) -> Iterator[ChangedFile]:
    for path in sorted(before | after):
        if path.parts[0].endswith((".dist-info", ".egg-info")):  # Differs in every release.
            continue
        if path not in after or path not in before:
            yield ChangedFile(str(path), "added" if path in after else "removed", str(path) in read)
        elif not filecmp.cmp(before[path], after[path], shallow=False):
            yield ChangedFile(str(path), "changed", str(path) in read)
