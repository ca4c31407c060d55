"""A cache for one test, that downloads and compiles nothing which the user's already holds."""

import contextlib
import tempfile
from pathlib import Path

from harness.system.cache import Cache

# These are named by their content. The rest is memory: a stand-in's tags, once noted under the
# real upstream's URL, would make the next run's tags and the real ones look moved.
SHARED = "sources", "toolchains", "builds", "locks"


@contextlib.contextmanager
def borrowing_from(users):
    users.root.mkdir(parents=True, exist_ok=True)
    # Entries are renamed into place, so both have to be on one file system.
    with tempfile.TemporaryDirectory(prefix="test-", dir=users.root) as root:
        own = Cache(Path(root))
        for section in SHARED:
            users.path(section).mkdir(parents=True, exist_ok=True)
            own.path(section).parent.mkdir(exist_ok=True)
            own.path(section).symlink_to(users.path(section))
        yield own
