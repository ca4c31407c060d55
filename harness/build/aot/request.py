"""What the builder asks of the tracing process, and its answer."""

from msgspec import Struct

from harness.ops.takes import Takes
from harness.results.units import Unit

SOURCE = "launch.cpp"
ANSWER = "answer.json"


class TraceRequest(Struct, frozen=True):
    """Paths are those of the sandbox, so that the request does not depend on the side."""

    unit: Unit  # Head's, which has the cases.
    takes: Takes  # The side's own.
    place: str  # A module's name, or a .py file.
    function: str
    defines: dict[str, str]
    import_path: tuple[str, ...]
    op_file: str | None


class TraceAnswer(Struct):
    compilers: list[str]  # Each with its version.
    linked: list[str]  # The object files and archives among the files that were written.
    opened: list[str]  # The real path of each file that was opened, and of each listed folder.


class GlueError(Exception):
    """The function does something that cannot be compiled ahead of time."""
