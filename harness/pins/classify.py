"""Asks upstreams whether names are tags or branches, for as long as a user will wait."""

import time
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from harness.errors import UnavailableError
from harness.system.urls import check_url
from harness.upstream.refs import look_up
from harness.upstream.remote import Remote

SECONDS = 5


def kinds_of(names: Iterable[tuple[str, str]]) -> dict[tuple[str, str], str | None]:
    """For each (URL, ref) that was answered: "tag", "branch", or None if it is neither."""
    by_url = defaultdict(list)
    for url, ref in names:
        by_url[url].append(ref)
    deadline = time.monotonic() + SECONDS

    def ask(url: str) -> dict[tuple[str, str], str | None]:
        try:
            left = max(deadline - time.monotonic(), 0.001)
            refs = Remote(check_url(url)).names(left)
        except (ValueError, UnavailableError):
            return {}
        found = {ref: look_up(ref, refs) for ref in by_url[url]}
        return {(url, ref): each.kind if each else None for ref, each in found.items()}

    with ThreadPoolExecutor(16) as pool:
        return {name: kind for kinds in pool.map(ask, by_url) for name, kind in kinds.items()}
