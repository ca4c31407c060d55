"""Annotations for the methods that stand in for a GPU runtime's calls. Each carries its C type."""

import ctypes
from typing import Annotated


class CDim3(ctypes.Structure):
    _fields_ = (("x", ctypes.c_uint32), ("y", ctypes.c_uint32), ("z", ctypes.c_uint32))

    @property
    def triple(self) -> tuple[int, int, int]:
        return self.x, self.y, self.z


Address = Annotated[int, ctypes.c_uint64]
ByteCount = Annotated[int, ctypes.c_size_t]
Int = Annotated[int, ctypes.c_int]
CString = Annotated[bytes, ctypes.c_char_p]
Dim3 = Annotated[CDim3, CDim3]
