"""Asks each upstream once, however many pins and rules need the answer."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from harness.codes import Code
from harness.config.pins import GitPin, ReleasePin, is_listed, ranges_of
from harness.errors import InputError, UnavailableError, ask_once
from harness.fetch.fetcher import Fetcher
from harness.system.cache import Cache
from harness.upstream.history import History, no_such_revision
from harness.upstream.refs import Resolved
from harness.upstream.releases import Releases

T = TypeVar("T")


class Upstreams:
    def __init__(self, cache: Cache, offline: bool = False) -> None:
        self.cache, self._offline = cache, offline
        self._answers = dict[object, object]()

    def unpack(self, pin: ReleasePin) -> Path:
        """Returns the release's whole tree, whatever the pin's `subdir`."""
        return Fetcher(self.cache, self._offline).fetch(replace(pin, subdir=".", patches=())).tree

    def history(self, pin: GitPin) -> History:
        return self._once((History, pin.upstream), lambda: History(pin.url, self.cache))

    def resolve(self, pin: GitPin) -> Resolved:
        if not (found := self.history(pin).resolve(pin.revision)):
            raise no_such_revision(pin)
        return found

    def releases(self, pin: ReleasePin, needs_all: bool = False) -> Releases:
        from harness.upstream.index import list_releases  # Its HTTP client is slow to import.

        if not is_listed(pin):
            problem = f"{pin.name}: the harness has no list of the releases of {pin.project}"
            raise InputError(f"{problem}. Try a release with `check --pin {pin.name}=VERSION`")
        key = Releases, pin.project, needs_all
        found = self._once(key, lambda: list_releases(pin.project, needs_all))
        return found.without_excluded(ranges_of(pin))

    def _once(self, key: object, ask: Callable[[], T]) -> T:
        if self._offline:
            raise UnavailableError(Code.OFFLINE, "not verified upstream, since --offline was given")
        return ask_once(self._answers, key, ask)
