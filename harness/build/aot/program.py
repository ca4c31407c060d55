"""Collects the traces and the device code, and writes the library's C++."""

import re
from collections.abc import Mapping
from pathlib import Path

from harness.build.aot.request import SOURCE, GlueError
from harness.build.aot.symbols import Trace, code_of, example_of
from harness.runtime.library import UNTRACED
from harness.system.files import hash_file

MAX_KERNELS = 64
MAX_PATHS = 1000

_TOO_MANY = (
    "the function needs more than the limit of {}. Is a size made a constant, by int() or as a "
    "constexpr? Round it first, as next_power_of_2 does"
)
_WHY_UNTRACED = (
    "no traced case took this path through the function. Run `check`, which traces the cases that "
    "it tests, or add the case to `cases`"
)
_LIBRARY = """\
{declarations}

namespace {{
struct Args {{ {members} }};
}}

extern "C" KH_EXPORT int launch(const Args *, kh_context *) asm("kh_{op}");
extern "C" KH_EXPORT size_t size_workspace(const Args *) asm("kh_{op}_workspace");

int launch(const Args *arguments, kh_context *context) {{
  const Args &args = *arguments;
  [[maybe_unused]] const int64_t workspace = int64_t(context->workspace);
{branches}
  kh_explain(context, KH_FAILED, "{why_untraced}");
  return {untraced};
}}

size_t size_workspace(const Args *arguments) {{
  [[maybe_unused]] const Args &args = *arguments;
  int64_t most = 0;
{sizes}
  return most;
}}
"""


class TracedProgram:
    def __init__(self, folder: Path, target: str) -> None:
        self.folder, self.target = folder, target
        self.trace = Trace(specialises=False)  # The current trace.
        self.compilers = dict[str, str]()  # Each one's name and version, by its package.
        self.linked = list[str]()
        self._declarations = {'#include "aot/launch.h"': None}
        self._paths = dict[tuple[str, ...], Trace]()  # By their guards.
        self._kernels = 0

    def next_kernel(self) -> str:
        """Returns an identifier for a kernel that is about to be compiled."""
        self._kernels += 1
        if self._kernels > MAX_KERNELS:
            raise GlueError(_TOO_MANY.format(f"{MAX_KERNELS} compiled kernels"))
        return f"kernel_{self._kernels}"

    def declare(self, text: str) -> None:
        self._declarations[text] = None

    def embed(self, name: str, section: str, content: bytes) -> None:
        """Puts the content in a section of the library, as the array `name`."""
        (file := self.folder / f"{name}.bin").write_bytes(content)
        self.declare(f"// {hash_file(file)}")  # The source must change whenever the content does.
        self.declare(f'KH_EMBED({name}, "{section}", "generated/{file.name}");')

    def require_room(self) -> None:
        launching = sum(trace.launches for trace in self._paths.values())
        if launching >= MAX_PATHS and tuple(self.trace.guards) not in self._paths:
            raise GlueError(_TOO_MANY.format(f"{MAX_PATHS:,} paths"))

    def finish_trace(self) -> None:
        self._paths.setdefault(tuple(self.trace.guards), self.trace)

    def write(self, op: str, members: Mapping[str, str]) -> None:
        """`members` has the C++ type of each of the op's arguments, in order."""
        # A case may pass the guards of several traces. The one that assumes the most is fastest.
        traces = sorted(self._paths.values(), key=lambda trace: -len(trace.guards))
        sizes = dict.fromkeys(_size(trace) for trace in traces if example_of(trace.workspace_bytes))
        text = _LIBRARY.format(
            declarations="\n".join(self._declarations),
            members=" ".join(f"{kind} {name};" for name, kind in members.items()),
            op=op,
            why_untraced=_WHY_UNTRACED,
            untraced=UNTRACED,
            branches="\n".join(map(_branch, traces)),
            sizes="\n".join(sizes),
        )
        (self.folder / SOURCE).write_text(text)


def _branch(trace: Trace) -> str:
    steps = "".join(f"    if (kh_status status = {step}) return status;\n" for step in trace.steps)
    return f"  if ({_all_of(list(trace.guards))}) {{\n{steps}    return KH_OK;\n  }}"


def _size(trace: Trace) -> str:
    """Addresses are not known yet, so the workspace must suit any trace that they could choose."""
    known = [guard for guard in trace.guards if not re.search(r"_\.data\)|\bworkspace\b", guard)]
    return f"  if ({_all_of(known)})\n    most = std::max(most, {code_of(trace.workspace_bytes)});"


def _all_of(guards: list[str]) -> str:
    return " &&\n      ".join(guards) or "true"
