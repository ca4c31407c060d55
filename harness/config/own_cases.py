"""The `cases` of a kernel.yaml: each an id, or the fields of a shape, or a file of saved inputs."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from yaml.nodes import MappingNode, Node

from harness.config.document import Document, Keys, Verbatim
from harness.config.values import Name
from harness.errors import suggest
from harness.ops.case import Case
from harness.ops.dtypes import FORMATS
from harness.ops.ids import fields_of
from harness.ops.takes import Takes, complete, named
from harness.system.safetensors import Stored, read_index


class OwnCase(NamedTuple):
    keys: Keys
    text: str  # An id, or else
    fields: dict[str, Any]
    saved: str | None = None  # Relative to the project.
    held: Mapping[str, Stored] = {}

    def cases(self, op: type[Case], takes: Takes) -> list[Case]:
        """Those that an instance takes. Raises ValueError."""
        found = named(op, takes, self.text) if self.text else complete(op, takes, self.fields)
        return [case for case in found if self._fits_file(case)]

    def _fits_file(self, case: Case) -> bool:
        both = ((operand, self.held.get(name)) for name, operand in case.operands.items())
        return all(
            (FORMATS[operand.dtype].torch_name, operand.shape) == stored[:2]
            for operand, stored in both
            if stored and not operand.output
        )


def read_own_case(
    document: Document,
    node: Node,
    keys: Keys,
    op: type[Case],
    root: Path | None,
    locate: Callable[[str], str],
) -> OwnCase | None:
    """`locate` turns the path of a saved file into one from the project's folder.

    With no `root`, this is an earlier state, whose saved files are never run and may be gone.
    """
    if not isinstance(node, MappingNode):
        text = document.convert(node, Verbatim, keys).strip().lower()
        if not text or "-saved_" in text:
            raise document.error("write a case's id, its sizes, or `saved: FILE`", *keys)
        return OwnCase(keys, text, {})

    fields, known = {}, fields_of(op)
    for name, value in document.convert(node, dict[Name, Node], keys).items():
        if name not in known:
            raise document.error(f"unknown key '{name}'. {suggest(name, op.spelling)}", *keys, name)
        kind = Verbatim if name == "saved" else known[name].type
        fields[name] = document.convert(value, kind, (*keys, name))
    if "saved" not in fields:
        return OwnCase(keys, "", fields)
    if not root:
        return None
    try:
        path = locate(fields["saved"])
        index = read_index(root / path)
        sizes = op.sizes_of({name: stored.shape for name, stored in index.items()})
    except ValueError as error:
        raise document.error(f"{fields['saved']}: {error}", *keys, "saved") from None
    name = re.sub("[^a-z0-9]+", "_", PurePosixPath(path).stem.lower())[:64]
    return OwnCase(keys, "", sizes | fields | {"saved": name}, path, index)
