"""A cache for one test, that downloads and compiles nothing which the user's already holds."""

import contextlib

from harness.system.cache import Cache

# These are named by their content. The rest is memory: a stand-in's tags, once noted under the
# real upstream's URL, would make the next run's tags and the real ones look moved.
SHARED = "sources", "toolchains", "builds", "locks"


@contextlib.contextmanager
def borrowing_from(users):
    # Entries are renamed into place, so both are on one file system. And scratch is swept.
    with users.scratch() as root:
        own = Cache(root)
        for section in SHARED:
            users.path(section).mkdir(parents=True, exist_ok=True)
            own.path(section).parent.mkdir(exist_ok=True)
            own.path(section).symlink_to(users.path(section))
        yield own
