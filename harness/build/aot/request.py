"""What the builder asks of the tracing process, and its answer."""

from msgspec import Struct

from harness.ops.takes import Takes
from harness.results.units import Unit

SOURCE = "launch.cpp"
ANSWER = "answer.json"
USED_PATHS = "used.json"


class TraceRequest(Struct, frozen=True):
    """Paths are those of the sandbox, so that the request does not depend on the side."""

    unit: Unit  # Head's, which has the cases.
    takes: Takes  # The side's own.
    place: str  # A module's name, or a .py file.
    function: str
    defines: dict[str, str]
    import_path: tuple[str, ...]
    op_file: str | None
    more_cases: tuple[str, ...]  # The run's cases that the `pr` tier lacks.
    pinned: tuple[str, ...]  # The packages that are pins.


class CaseFailure(Struct, frozen=True):
    case: str
    line: str
    traceback: str


class TraceAnswer(Struct, frozen=True):
    compilers: list[str]  # Each with its version.
    linked: list[str]  # The object files and archives among the files that were written.
    imported: list[str]  # Those of the pinned packages that had a part in the library.
    failures: list[CaseFailure]  # The library fails these cases too.
    is_complete: bool  # False if there were too many failures to go on.


class GlueError(Exception):
    """The function does something that cannot be compiled ahead of time."""
