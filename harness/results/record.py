"""record.json: a verdict with all that it was drawn from. Every report is made from one."""

from msgspec import Struct

from harness.results.checks import Result, Side
from harness.results.manifest import Library, SideRecord
from harness.results.upstream_log import Excerpt
from harness.results.verdict import Verdict


class Record(Struct, frozen=True, kw_only=True):
    format: int = 1
    verdict: Verdict
    results: list[Result] = []
    sides: dict[Side, SideRecord] = {}
    libraries: dict[str, dict[Side, Library]] = {}  # By "KERNEL TARGET INSTANCE".
    machines: list[dict[str, str]] = []  # That ran kernels.
    upstream: list[Excerpt] = []
