"""Moves a pin by editing whichever file holds its value."""

import difflib
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace
from packaging.version import Version

from harness.codes import Code
from harness.config.held_pins import read_text
from harness.config.pin_file import PinFile
from harness.config.pin_reading import read_pin
from harness.config.pins import (
    CompilerPin,
    GitPin,
    Pin,
    ProjectFiles,
    ReleasePin,
    check_version,
    is_listed,
    short,
)
from harness.config.project import Project
from harness.config.values import check_ref, is_commit, today
from harness.errors import InputError
from harness.pin_formats.textfile import TextFile
from harness.pins.bounds import bump_targets, out_of_reach
from harness.pins.copies import Copy, find_copies, is_in_step
from harness.pins.following import Following
from harness.pins.rewrite import (
    Companions,
    download,
    rewrite_for_trial,
    rewrite_held,
    rewrite_pin_file,
)
from harness.pins.upstreams import Upstreams
from harness.system.files import write_atomically
from harness.system.git import GITLINK, Git
from harness.system.repository import Repository
from harness.system.secrets import without_credentials
from harness.system.snapshot import WorkingTree
from harness.system.text import printable
from harness.upstream.refs import TAGS, Resolved
from harness.upstream.releases import version_of

_NEARBY_LINES = 3
_SUBPROJECT = b"Subproject commit %b\n"  # As git shows a submodule in a diff.


class BumpTarget(NamedTuple):
    revision: str  # As it would be written: a version, a tag or a full hash.
    is_current: bool
    objection: Callable[[], str | None]  # Why `pins verify` may block the value. Can be slow.
    remark: str | None = None  # Why a newer release was not chosen.


def target_of(pin: Pin, wanted: str | None, upstreams: Upstreams) -> BumpTarget:
    try:
        if isinstance(pin, GitPin):
            is_number = wanted is None or re.fullmatch(r"#\d{1,9}", wanted)
            return _commit(pin, wanted if is_number else check_ref(str(wanted)), upstreams)
        return _release(pin, wanted if wanted is None else check_version(wanted), upstreams)
    except ValueError as error:
        raise InputError(f"{pin.name}: {error}") from None


def _commit(pin: GitPin, wanted: str | None, upstreams: Upstreams) -> BumpTarget:
    history = upstreams.history(pin)
    following = Following(history, pin.policy, pin.name)
    # The upstream may have lost the current commit or tag. A bump must still work, to fix that.
    lost = Resolved("", "commit" if is_commit(pin.revision) else "tag", pin.revision)
    current = history.resolve(pin.revision) or lost
    if not (found := following.resolve(wanted) if wanted else following.newest(current)):
        raise InputError(f"{history.url} has no commit, tag or branch {wanted}", Code.BAD_PIN)

    # A hash is safer than a tag, so write a tag only if the file has a tag or branch now.
    takes_names = pin.holder and current.kind != "commit"
    revision = check_ref(found.ref) if found.kind == "tag" and takes_names else found.commit

    def objection() -> str | None:
        if not following.is_published(found.commit):
            return f"{short(found.commit)} is not on {following.branch.ref}, and is not a release"
        if following.goes_back(current.commit, found.commit):
            return f"{short(revision)} is older than {short(pin.revision)}"
        return None

    is_same_commit = (current.kind, current.commit) == ("commit", found.commit)
    return BumpTarget(revision, is_same_commit or revision == pin.revision, objection)


def _release(pin: ReleasePin, wanted: str | None, upstreams: Upstreams) -> BumpTarget:
    if not is_listed(pin):
        if not wanted:
            raise ValueError(f"the harness has no list of the releases of {pin.project}. Give --to")
        old, new = version_of(pin), Version(wanted)
        return BumpTarget(
            wanted, new == old, lambda: f"{new} is older than {old}" if new < old else None
        )
    releases, current = upstreams.releases(pin), version_of(pin)
    if not releases.files:
        raise InputError(f"the package index has no {pin.project}", Code.BAD_PIN)
    asked = Version(wanted) if wanted else max([current, *bump_targets(pin, releases)])
    # Use the index's spelling of the version: 2.0.0 for 2.
    if not (version := next((listed for listed in releases.files if listed == asked), None)):
        newest = ", ".join(map(str, list(releases.files)[-5:]))
        message = f"the package index has no {pin.project} {asked}. The newest are {newest}."
        raise InputError(message, Code.BAD_PIN)

    def objection() -> str | None:
        if releases.why_yanked(version) is not None:
            return f"{version} was yanked"
        return f"{version} is older than {current}" if version < current else None

    remark = None if wanted else out_of_reach(pin, version, releases)
    return BumpTarget(pin.spelling(str(version)), version == current, objection, remark)


class Bump(Struct, frozen=True, kw_only=True):
    name: str
    file: str
    base: str
    head: str
    changed: bool = False  # In a dry run: whether the pin would change.
    diff: str = ""
    warnings: list[str] = []


class _FileEdit(NamedTuple):
    file: str  # From the project's folder.
    old: bytes
    new: bytes
    gitlink: str | None = None  # A submodule's new commit. `old` and `new` are then only for show.


def bump(
    project: Project,
    name: str,
    files: ProjectFiles,
    wanted: str | None,
    upstreams: Upstreams,
    dry_run: bool,
) -> Bump:
    """Moves the pin to `wanted`, or to the newest allowed value. Its in-step copies move too."""
    pin_file, pin = project.pin_files[name], project.pins[name]
    target = target_of(pin, wanted, upstreams)
    file = pin.holder.file if pin.holder else pin_file.document.label
    objection = target.objection()
    warnings = [f"{objection}, so `pins verify` may block it"] if objection else []
    warnings += [target.remark] if target.remark else []
    unchanged = Bump(
        name=pin.name, file=file, base=pin.revision, head=pin.revision, warnings=warnings
    )
    if target.is_current and not (wanted and pin.checksum):  # --to renews a stale checksum.
        return unchanged

    mover = _Mover(files, target.revision, upstreams)
    try:
        edit = mover.move(pin, pin_file)
    except ValueError as error:
        message = f"{pin.origin}: {pin.name} was not moved to {target.revision}: {error}"
        raise InputError(message, Code.CANNOT_BUMP) from None
    if edit.old == edit.new:
        return unchanged
    for copy in _copies_in_step(pin, project, files, upstreams):
        try:
            copy_file = copy.as_pin_file(pin, files)
            mover.move(read_pin(copy_file, files), copy_file)
        except (ValueError, InputError) as error:
            warnings.append(f"{copy.place} pins {name} too, and was not moved: {error}")

    for edit in mover.edits.values():
        warnings += _stale_mentions(pin, edit, upstreams)
    if not dry_run:
        warnings += mover.write()
    diff = "\n".join(map(_diff, mover.edits.values()))
    return replace(unchanged, head=target.revision, changed=True, diff=diff, warnings=warnings)


class _Mover:
    """Collects all edits first, so that a refused bump writes no file."""

    def __init__(self, files: ProjectFiles, revision: str, upstreams: Upstreams) -> None:
        self._files, self._revision, self._upstreams = files, revision, upstreams
        self._tree = WorkingTree(files.snapshot.top)
        self.edits: dict[str, _FileEdit] = {}  # By the path from the top of the repository.

    def move(self, pin: Pin, pin_file: PinFile) -> _FileEdit:
        """Records the edit that moves one pin. Raises ValueError if there is no safe edit."""
        file = pin.holder.file if pin.holder else pin_file.document.label
        path = self._files.from_top(file)
        owner, _ = self._tree.owner_of(path)
        if owner != self._tree.top:
            raise ValueError(f"{file} is inside the submodule {owner.relative_to(self._tree.top)}")
        if pin.submodule and isinstance(pin, GitPin):
            commit = self._upstreams.resolve(pin.moved_to(self._revision, pin.origin)).commit
            old, new = _SUBPROJECT % pin.revision.encode(), _SUBPROJECT % commit.encode()
            self.edits[path] = _FileEdit(file, old, new, gitlink=commit)
        else:
            if (on_disk := self._tree.read(path)) is None:
                raise ValueError(f"{file} is not checked out")
            so_far = self.edits[path].new if path in self.edits else on_disk
            new = rewritten(so_far, pin, pin_file, self._files, self._revision, self._upstreams)
            self.edits[path] = _FileEdit(file, on_disk, new)
        return self.edits[path]

    def write(self) -> list[str]:
        """Applies the edits. Returns the steps that are left for the user."""
        top, steps = self._tree.top, []
        for path, (file, _, new, gitlink) in self.edits.items():
            if not gitlink:
                write_atomically(top / path, new)
                continue
            Git(top).must("update-index", "--cacheinfo", f"{GITLINK},{gitlink},{path}")
            if (top / path / ".git").exists():
                steps.append(f"run `git submodule update {file}`, or `git add` will undo this bump")
        return steps


def _copies_in_step(
    pin: Pin, project: Project, files: ProjectFiles, upstreams: Upstreams
) -> list[Copy]:
    """Returns the copies that have the pin's value, or none if a waiver lets them differ."""
    waivers = (waiver for waiver in pin.policy.waivers if waiver.expires >= today())
    top = files.snapshot.top
    if any(waiver.code == Code.OUT_OF_STEP for waiver in waivers) or not (top / ".git").exists():
        return []
    copies = find_copies(pin, project, files, set(Repository(top).files()))
    return [copy for copy in copies if is_in_step(pin, copy.ref, upstreams)]


def rewritten(
    old: bytes,
    pin: Pin,
    pin_file: PinFile,
    files: ProjectFiles,
    ref: str,
    upstreams: Upstreams,
    is_trial: bool = False,
) -> bytes:
    """Returns the content of the file that holds the pin, with the pin moved to `ref`.

    The content for a trial is only built, so it may leave the range that a requirement has.
    """
    with upstreams.cache.scratch() as scratch:

        def hashes(most: int | None = None) -> list[str]:
            from harness.upstream.index import sha256_of_each  # Its HTTP client is slow to import.

            assert isinstance(pin, ReleasePin)
            links = upstreams.releases(pin).best_first(Version(ref), pin.sha256)
            return sha256_of_each(links[:most], scratch / "file")

        if pin.holder:
            companions = Companions(lambda url: download(url, scratch / "archive"), hashes)
            rewrite = rewrite_for_trial if is_trial else rewrite_held
            return rewrite(old, ref, lambda text: read_text(pin_file, files, text), companions)
        if isinstance(pin, CompilerPin):
            return rewrite_pin_file(old, {"version": ref})
        if isinstance(pin, ReleasePin):
            return rewrite_pin_file(old, {"version": ref, "sha256": hashes(1)[0]})
        return rewrite_pin_file(old, {"commit": ref})


def _stale_mentions(pin: Pin, edit: _FileEdit, upstreams: Upstreams) -> Iterator[str]:
    """Warns of comments and keys near the edit that repeat the old value. Bumps leave them."""
    names = [pin.revision]
    if isinstance(pin, GitPin) and (found := upstreams.history(pin).resolve(pin.revision)):
        tags = upstreams.history(pin).names(TAGS)
        names = [found.commit[:7]]
        names += (tag.removeprefix("v") for tag in tags if tags[tag] == found.commit)
    repeats = re.compile("|".join(rf"(?<![\d.]){re.escape(name)}(?!\.\d)" for name in names))
    before, after = TextFile(edit.old).text.split("\n"), TextFile(edit.new).text.split("\n")
    edited = [n for n, (was, now) in enumerate(zip(before, after, strict=False)) if was != now]
    nearby = {n + step for n in edited for step in range(-_NEARBY_LINES, _NEARBY_LINES + 1)}
    for number, line in enumerate(after):
        if number in nearby and (match := repeats.search(line)):
            yield f"{edit.file}:{number + 1} still says {printable(match[0])}"


def _diff(edit: _FileEdit) -> str:
    before = TextFile(edit.old).text.removesuffix("\n").split("\n")
    after = TextFile(edit.new).text.removesuffix("\n").split("\n")
    lines = difflib.unified_diff(before, after, f"a/{edit.file}", f"b/{edit.file}", lineterm="")
    return printable(without_credentials("\n".join(lines)))
