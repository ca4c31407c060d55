"""A pytest plugin that keeps one shard of a project's own tests, or those that a file names.

It runs in the project's pytest, and so imports nothing of ours.
"""

import json
import os
import re
import zlib
from pathlib import Path

import pytest


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    which, shards, only = json.loads(Path(os.environ["KERNEL_HARNESS_SELECTION"]).read_bytes())
    names = {test.partition("::")[2] for test in only or ()}

    def is_kept(item: pytest.Item) -> bool:
        if only:  # By its name alone: one test too many does no harm.
            return bool({item.name, re.sub(r"@[^\]@]*$", "", item.name)} & names)
        # By its id, so that a test is in the same shard on both sides.
        return bool(zlib.crc32(item.nodeid.encode(errors="replace")) % shards == which - 1)

    config.hook.pytest_deselected(items=[item for item in items if not is_kept(item)])
    items[:] = filter(is_kept, items)
