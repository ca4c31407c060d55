"""Reads a command's output, which may be far too long to keep whole."""

import os
import re
from typing import IO

_KEPT_AT_EACH_END = 8 << 20
_KEPT_OF_THE_MIDDLE = 1 << 20
_LONGEST_LINE = 1 << 16
_LINES_AFTER_AN_ERROR = 11
_ERROR = re.compile(rb"rror(?: *:| #| at )|ERROR|fatal *:|ndefined (?:reference|symbol)|FAILED")


def read_log(file: IO[bytes]) -> bytes:
    """All of a short log. Of a long one: its start, its end, and the errors between the two."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    if size <= 2 * _KEPT_AT_EACH_END:
        return file.read()
    start = file.read(_KEPT_AT_EACH_END) + file.readline(_LONGEST_LINE)
    errors, lines_to_keep = bytearray(), 0
    while file.tell() < size - _KEPT_AT_EACH_END and (line := file.readline(_LONGEST_LINE)):
        if _ERROR.search(line):
            lines_to_keep = 1 + _LINES_AFTER_AN_ERROR
        if lines_to_keep and len(errors) < _KEPT_OF_THE_MIDDLE:
            errors += line
            lines_to_keep -= 1
    middle = file.tell() - len(start)
    notice = f"\n[kernel-harness: of the next {middle:,} bytes, only the errors were kept]\n"
    ending = b"\n[kernel-harness: the log is whole again from here]\n"
    return start + notice.encode() + errors + ending + file.read(size - file.tell())
