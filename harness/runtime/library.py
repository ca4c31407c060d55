"""Calls a shared library through the C interface in kernel_harness.h."""

import ctypes
import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

from harness.codes import Code
from harness.ops.dtypes import FORMATS
from harness.platforms.base import KernelError
from harness.runtime.protocol import Argument, Buffer

_MAX_RANK = 6
UNTRACED = 0x7ACE0001  # A status that only the C++ of a traced function returns.
_CODES = {1: Code.REFUSED, UNTRACED: Code.UNTRACED}
_MISSING_VERSION = re.compile(r"([^/\s]+): version `(\S+)' not found")  # As glibc's loader says it.

Locate = Callable[[int], int]  # Turns an offset in the arena into an address.


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("dtype", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("size", ctypes.c_int64 * _MAX_RANK),
        ("stride", ctypes.c_int64 * _MAX_RANK),
    )


class _Context(ctypes.Structure):
    _fields_ = (
        ("stream", ctypes.c_void_p),
        ("message", ctypes.c_char * 512),
        ("workspace", ctypes.c_void_p),
        ("workspace_bytes", ctypes.c_size_t),
    )


class SharedLibrary:
    def __init__(self, path: str, op: str) -> None:
        try:
            library = ctypes.CDLL(path)
            self._function = getattr(library, f"kh_{op}")
        except (OSError, AttributeError) as error:
            cause = str(error).replace(f"{path}: ", "")
            raise too_old_to_load(cause) or KernelError(Code.LOAD_ERROR, cause) from None
        self._sizer = getattr(library, f"kh_{op}_workspace", None)
        if self._sizer:
            self._sizer.restype = ctypes.c_size_t

    def workspace_bytes(self, arguments: Sequence[Argument]) -> int:
        return self._sizer(ctypes.byref(_pack(arguments, lambda _: 0))) if self._sizer else 0

    def bind(
        self, arguments: Sequence[Argument], workspace: tuple[int, int], locate: Locate, stream: int
    ) -> Callable[[], None]:
        """Returns a function that launches the kernel. Packing is done now, so it is not timed."""
        start, end = workspace
        context = _Context(stream, b"", locate(start), end - start)
        function = self._function
        pointers = ctypes.byref(_pack(arguments, locate)), ctypes.byref(context)

        def launch() -> None:
            if status := function(*pointers):
                message = context.message.decode(errors="replace") or f"status {status}"
                raise KernelError(_CODES.get(status, Code.ERROR), message)

        return launch


def too_old_to_load(loader_error: str) -> KernelError | None:
    """Returns an error that blames nobody, if the loader missed a symbol version."""
    if not (missing := _MISSING_VERSION.search(loader_error)):
        return None
    return KernelError(
        Code.NO_WORKER,
        f"the library needs {missing[2]}, which this machine's {missing[1]} lacks, because the "
        "library was built on a newer system. Build on a system as old as this one (in CI, set "
        "`build_on`), or upgrade this machine",
    )


def _pack(arguments: Sequence[Argument], locate: Locate) -> ctypes.Structure:
    members = [_to_c(argument, locate) for argument in arguments]
    return _struct(*map(type, members))(*members)


@functools.cache
def _struct(*members: Any) -> type[ctypes.Structure]:
    fields = [(f"_{number}", member) for number, member in enumerate(members)]
    return type("Arguments", (ctypes.Structure,), {"_fields_": fields})


def _to_c(argument: Argument, locate: Locate) -> Any:
    match argument:
        case Buffer(dtype, shape, strides, start):
            return _Tensor(locate(start), FORMATS[dtype].code, len(shape), shape, strides)
        case float():
            return ctypes.c_double(argument)
        case int():
            return ctypes.c_int64(argument)
        case str():
            return ctypes.c_char_p(argument.encode())
    return _Tensor()
