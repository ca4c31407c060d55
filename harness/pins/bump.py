"""Moves a pin, in whichever file holds it."""

import difflib
import re
from collections.abc import Iterator

from msgspec import Struct

from harness.config.held_pins import read_text
from harness.config.pin_file import PinFile
from harness.config.pins import GitPin, Pin, ProjectFiles, ReleasePin
from harness.errors import InputError
from harness.forms.textfile import TextFile
from harness.pins.download import download
from harness.pins.rewrite import Companions, rewrite_held, rewrite_own
from harness.pins.targets import target_of
from harness.pins.upstreams import Upstreams
from harness.system.files import write_atomically
from harness.system.git import GITLINK, Git
from harness.system.snapshot import WorkingTree
from harness.system.text import printable, without_credentials
from harness.upstream.refs import TAGS

_NEARBY = 3  # Lines.
_SUBPROJECT = b"Subproject commit %b\n"  # As git shows a submodule in a diff.


class Bump(Struct, frozen=True, kw_only=True):
    name: str
    file: str
    base: str
    head: str
    changed: bool = False  # Or would have, in a dry run.
    diff: str = ""
    warnings: list[str] = []


def bump(
    pin_file: PinFile, files: ProjectFiles, wanted: str | None, upstreams: Upstreams, dry_run: bool
) -> Bump:
    pin = pin_file.pin(files)
    target = target_of(pin, wanted, upstreams)
    file = pin.holder.file if pin.holder else pin_file.document.label
    objection = target.objection()
    warnings = [f"{objection}, so `pins verify` may block it"] if objection else []
    unchanged = Bump(
        name=pin.name, file=file, base=pin.revision, head=pin.revision, warnings=warnings
    )
    if target.is_current and not (wanted and pin.checksum):  # Asked for by name, it is renewed.
        return unchanged

    tree, path = WorkingTree(files.snapshot.top), files.from_top(file)
    try:
        owner, inner = tree.owner_of(path)
        if owner != tree.top:
            raise ValueError(f"it belongs to the submodule {owner.relative_to(tree.top)}")
        if pin.submodule:
            old, new = _SUBPROJECT % pin.revision.encode(), _SUBPROJECT % target.revision.encode()
        else:
            old = tree.read(path) or b""
            new = rewritten(old, pin, pin_file, files, target.revision, upstreams)
    except ValueError as error:
        message = f"{pin.origin}: {pin.name} was not moved to {target.revision}: {error}"
        raise InputError(message, "cannot-bump") from None

    if old == new:
        return unchanged
    warnings += _left_behind(pin, file, old, new, upstreams)
    if pin.submodule and not dry_run:
        Git(owner).must("update-index", "--cacheinfo", f"{GITLINK},{target.revision},{inner}")
        if (tree.top / path / ".git").exists():
            warnings.append(f"run `git submodule update {file}`, or `git add` will undo this bump")
    elif not dry_run:
        write_atomically(tree.top / path, new)
    return Bump(
        name=pin.name,
        file=file,
        base=pin.revision,
        head=target.revision,
        changed=True,
        diff=_diff(file, old, new),
        warnings=warnings,
    )


def rewritten(
    old: bytes, pin: Pin, pin_file: PinFile, files: ProjectFiles, ref: str, upstreams: Upstreams
) -> bytes:
    with upstreams.cache.scratch() as scratch:

        def hashes(most: int | None = None) -> list[str]:
            assert isinstance(pin, ReleasePin)
            return upstreams.releases(pin).hashes(ref, pin.sha256, most, scratch / "file")

        if pin.holder:
            companions = Companions(lambda url: download(url, scratch / "archive"), hashes)
            return rewrite_held(old, ref, lambda text: read_text(pin_file, files, text), companions)
        if isinstance(pin, ReleasePin):
            return rewrite_own(old, {"version": ref, "sha256": hashes(1)[0]})
        return rewrite_own(old, {"commit": ref})


def _left_behind(
    pin: Pin, file: str, old: bytes, new: bytes, upstreams: Upstreams
) -> Iterator[str]:
    """Comments and keys that repeat the old value. They are not the pin's bytes, so they stay."""
    names = [pin.revision]
    if isinstance(pin, GitPin) and (found := upstreams.history(pin).resolve(pin.revision)):
        tags = upstreams.history(pin).names(TAGS)
        names = [
            found.commit[:7],
            *(tag.removeprefix("v") for tag in tags if tags[tag] == found.commit),
        ]
    repeats = re.compile("|".join(rf"(?<![\d.]){re.escape(name)}(?!\.\d)" for name in names))
    before, after = (TextFile(content).text.split("\n") for content in (old, new))
    edited = [n for n, (was, now) in enumerate(zip(before, after, strict=False)) if was != now]
    for number in sorted({n + step for n in edited for step in range(-_NEARBY, _NEARBY + 1)}):
        if 0 <= number < len(after) and (match := repeats.search(after[number])):
            yield f"{file}:{number + 1} still says {printable(match[0])}"


def _diff(file: str, old: bytes, new: bytes) -> str:
    before, after = (
        TextFile(content).text.removesuffix("\n").split("\n") for content in (old, new)
    )
    lines = difflib.unified_diff(before, after, f"a/{file}", f"b/{file}", lineterm="")
    return printable(without_credentials("\n".join(lines)))
