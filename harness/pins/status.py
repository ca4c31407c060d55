"""What `pins list` and `pins status` report about each pin."""

from msgspec import Struct

from harness.config.pin_file import PinFile
from harness.config.pins import GitPin, Pin, ReleasePin, is_listed
from harness.errors import HarnessError
from harness.pins.bounds import bump_targets
from harness.pins.following import Following
from harness.pins.upstreams import Upstreams
from harness.system.secrets import without_credentials
from harness.upstream.refs import Sightings
from harness.upstream.releases import version_of

_DAY = 86_400


class ListedPin(Struct, frozen=True, kw_only=True):
    name: str
    url: str | None
    package: str | None
    ref: str
    file: str
    form: str  # "pin", if the value is in pins/NAME.yaml.
    track: str | None


def listed(pin: Pin, pin_file: PinFile) -> ListedPin:
    return ListedPin(
        name=pin.name,
        url=without_credentials(pin.url) if isinstance(pin, GitPin) else None,
        package=None if isinstance(pin, GitPin) else pin.project,
        ref=pin.revision,
        file=pin.holder.file if pin.holder else pin_file.document.label,
        form=pin.holder.form if pin.holder else "pin",
        track=pin.policy.track,
    )


class PinStatus(Struct, frozen=True, kw_only=True):
    name: str
    revision: str
    follows: str | None = None  # "releases", a branch's name, or "nothing".
    stands: str | None = None  # "release TAG", "on BRANCH", "not on BRANCH", "yanked" and so on.
    newest: str | None = None  # Where `pins bump` would go.
    commits_behind: int | None = None
    releases_behind: int | None = None
    days_behind: int | None = None
    newest_release: str | None = None
    problem: str | None = None  # The error that left the other fields unknown.


def status_of(pin: Pin, upstreams: Upstreams) -> PinStatus:
    if not is_listed(pin):
        return PinStatus(name=pin.name, revision=pin.revision, follows="nothing")
    try:
        if isinstance(pin, GitPin):
            return _of_commit(pin, upstreams)
        return _of_release(pin, upstreams)
    except HarnessError as error:
        return PinStatus(name=pin.name, revision=pin.revision, problem=error.message)


def _of_commit(pin: GitPin, upstreams: Upstreams) -> PinStatus:
    history, current = upstreams.history(pin), upstreams.resolve(pin)
    following = Following(history, pin.policy, pin.name)
    newest, release = following.newest(current), following.newest_release(current)
    if current.kind == "branch":
        stands = "floating"
    elif current.kind == "tag" and Sightings(upstreams.cache, pin.url).moved_from(current):
        stands = "a moved tag"
    elif at := following.release_at(current.commit):
        stands = f"release {at.tag}"
    elif following.is_published(current.commit):
        stands = f"on {following.branch.ref}"
    else:
        stands = f"not on {following.branch.ref}"
    seconds = history.commit(newest.commit).time - history.commit(current.commit).time
    return PinStatus(
        name=pin.name,
        revision=pin.revision,
        follows="releases" if following.follows_releases(current) else following.branch.ref,
        stands=stands,
        newest=newest.ref if newest.kind == "tag" else newest.commit,
        commits_behind=history.count(newest.commit, current.commit),
        days_behind=max(seconds, 0) // _DAY,
        newest_release=release.ref if release else None,
    )


def _of_release(pin: ReleasePin, upstreams: Upstreams) -> PinStatus:
    releases, current = upstreams.releases(pin), version_of(pin)
    allowed, newer = releases.allowed(), bump_targets(pin, releases)
    newest = max([current, *newer])
    then, now = releases.published(current), releases.published(newest)
    is_yanked = releases.why_yanked(current, pin.sha256) is not None
    return PinStatus(
        name=pin.name,
        revision=pin.version,
        follows="releases",
        stands="yanked" if is_yanked else "released" if current in releases.files else "not listed",
        newest=str(newest),
        releases_behind=len(newer),
        days_behind=max((now - then).days, 0) if then and now else None,
        newest_release=str(allowed[-1]) if allowed else None,
    )
