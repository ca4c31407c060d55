"""Tells a build that is broken from one that had an accident."""

from collections.abc import Callable
from typing import TypeVar

from harness.build.diagnostics import Broken
from harness.errors import UnavailableError
from harness.system import progress
from harness.system.cache import Cache

T = TypeVar("T")


def until_certain(
    build: Callable[[], T | Broken], cache: Cache, is_certain: Callable[[Broken], bool]
) -> T | Broken:
    """A break counts once its sources are shown to be sound, and it is certain or has repeated.

    A broken base turns the comparison off, and a broken head is blamed on the change.
    """
    try:
        first = build()
    except UnavailableError as error:
        if error.code != "unreachable":
            raise
        progress.say(f"{error.message}. Trying once more.")
        first = build()
    if not isinstance(first, Broken):
        return first
    cache.require_sound()
    if is_certain(first):
        return first
    progress.say("the build failed. Repeating it, to rule out an accident.")
    return build()
