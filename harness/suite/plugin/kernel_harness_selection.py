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
    selection = Path(os.environ["KERNEL_HARNESS_SELECTION"])
    which, shards, only, aliases = json.loads(selection.read_bytes())

    def on_any_side(text: str) -> str:
        for path, alias in aliases.items():
            text = text.replace(path, alias)
        return text

    def names_of(item: pytest.Item) -> set[str]:
        name = on_any_side(item.name)
        return {name, re.sub(r"@[^\]@]*$", "", name)}

    def is_kept(item: pytest.Item) -> bool:
        if wanted:  # By its name alone: one test too many does no harm.
            return bool(names_of(item) & wanted)
        # By its id, so that a test is in the same shard on both sides.
        number = zlib.crc32(on_any_side(item.nodeid).encode(errors="replace"))
        return bool(number % shards == which - 1)

    wanted = {test.partition("::")[2] for test in only}
    if not wanted <= {name for item in items for name in names_of(item)}:
        wanted = set()  # One is no test here, but such as a module that does not import.
    config.hook.pytest_deselected(items=[item for item in items if not is_kept(item)])
    items[:] = filter(is_kept, items)
