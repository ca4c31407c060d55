"""Calls a shared library through the C interface in kernel_harness.h."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import torch

from harness.runtime.protocol import Code

_MAX_RANK = 6
_DTYPE_CODES = {torch.float32: 0, torch.float16: 1, torch.bfloat16: 2}
_REFUSED = 1


class KernelError(Exception):
    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code: Code = code
        self.message = message


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("dtype", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("size", ctypes.c_int64 * _MAX_RANK),
        ("stride", ctypes.c_int64 * _MAX_RANK),
    )


class _Context(ctypes.Structure):
    _fields_ = (("stream", ctypes.c_void_p), ("message", ctypes.c_char * 512))


class Library:
    def __init__(self, path: str, op: str) -> None:
        try:
            self._function = getattr(ctypes.CDLL(path), f"kh_{op}")
        except (OSError, AttributeError) as error:
            raise KernelError("load-error", str(error).replace(f"{path}: ", "")) from None

    def bind(self, values: Sequence[object], stream: int | None) -> Callable[[], None]:
        """A launch with its arguments packed beforehand. The caller keeps the tensors alive."""
        members = [_to_c(value) for value in values]
        fields = [(f"_{number}", type(member)) for number, member in enumerate(members)]
        arguments = type("Arguments", (ctypes.Structure,), {"_fields_": fields})(*members)
        context = _Context(stream)
        function, pointers = self._function, (ctypes.byref(arguments), ctypes.byref(context))

        def launch() -> None:
            if status := function(*pointers):
                message = context.message.decode(errors="replace") or f"status {status}"
                raise KernelError("refused" if status == _REFUSED else "error", message)

        return launch


def _to_c(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        dtype = _DTYPE_CODES[value.dtype]
        return _Tensor(value.data_ptr(), dtype, value.dim(), tuple(value.shape), value.stride())
    return ctypes.c_double(value) if isinstance(value, float) else ctypes.c_int64(value)
