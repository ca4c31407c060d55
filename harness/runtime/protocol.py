"""What a referee and a worker say to each other."""

from typing import Literal

from msgspec import Struct

from harness.ops.dtypes import Storage


class Buffer(Struct, frozen=True, tag=True):
    """Where a tensor lies in the arena."""

    dtype: Storage
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    start: int  # In bytes.
    end: int


Argument = Buffer | int | float | None


class Shared(Struct, frozen=True):
    """Lets another process map the arena."""

    handle: bytes
    size: int


class Call(Struct, frozen=True):
    arguments: list[Argument]
    workspace: tuple[int, int]  # Its start and its end.
    arena: Shared


class Greet(Struct, tag=True):
    """Start the device. No kernel is loaded yet, so a failure is the machine's."""


class Load(Struct, tag=True):
    library: str
    op: str


class SizeWorkspace(Struct, tag=True):
    arguments: list[Argument]


class Launch(Struct, tag=True):
    """`fenced` works on copies, each in an allocation of its own whose end is watched."""

    call: Call
    how: Literal["plain", "fenced", "capture", "replay"] = "plain"


class Detach(Struct, tag=True):
    """Let go of the arena, which is about to be freed."""


class Resettle(Struct, tag=True):
    """Copy the operands to new addresses, and warm up."""

    call: Call
    seed: int


class Time(Struct, tag=True):
    """Time one launch on the copies."""


class CopyBack(Struct, tag=True):
    """Put in the arena what the timed launches left."""


Request = Greet | Load | SizeWorkspace | Launch | Detach | Resettle | Time | CopyBack


class Reply(Struct, frozen=True):
    code: Literal["ok", "refused", "error", "load-error", "unavailable"] = "ok"
    message: str = ""
    value: float = 0.0  # Bytes or seconds.


class KernelError(Exception):
    def __init__(self, reply: Reply) -> None:
        super().__init__(reply.message)
        self.reply = reply
