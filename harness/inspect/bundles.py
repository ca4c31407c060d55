"""Reads clang's offload bundles. A library has one for each source file, plain or compressed."""

import re
import struct
import zlib
from collections.abc import Iterator

import zstandard

from harness.inspect.code import UnreadableError

MAX_BYTES = 4 << 30  # Of one bundle, once it is decompressed.
_PLAIN, _COMPRESSED = b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB"
_NOT_PADDING = re.compile(rb"[^\0]")
# After the magic, the version and the method: (from version 2 on) the size with this header, the
# size once decompressed, and a hash.
_HEADERS = {1: struct.Struct("<8xI8x"), 2: struct.Struct("<12xI8x"), 3: struct.Struct("<16xQ8x")}
_ZLIB, _ZSTD = 0, 1


def bundled_objects(section: bytes) -> Iterator[tuple[str, bytes]]:
    """Each code object, with the name of its target. Nothing but padding is passed over."""
    position = 0
    while found := _NOT_PADDING.search(section, position):
        start = found.start()
        if section.startswith(_COMPRESSED, start):
            bundle, position = _decompress(section, start)
            objects, _ = _read_plain(bundle, 0)
        else:
            objects, position = _read_plain(section, start)
        yield from objects


def _read_plain(data: bytes, start: int) -> tuple[list[tuple[str, bytes]], int]:
    """Its objects, and where it ends."""
    if not data.startswith(_PLAIN, start):
        raise UnreadableError(f"its device code has something at byte {start:,} that is no bundle")
    (entries,) = struct.unpack_from("<Q", data, start + len(_PLAIN))
    objects, position, end = [], start + len(_PLAIN) + 8, start
    for _ in range(entries):
        offset, size, length = struct.unpack_from("<3Q", data, position)
        position += 24 + length
        name = data[position - length : position].decode()
        objects.append((name, data[start + offset : start + offset + size]))
        end = max(end, start + offset + size)
    return objects, max(position, end)


def _decompress(data: bytes, start: int) -> tuple[bytes, int]:
    """The plain bundle, and where the compressed one ends."""
    version, method = struct.unpack_from("<2H", data, start + len(_COMPRESSED))
    if version not in _HEADERS or method not in (_ZLIB, _ZSTD):
        form = f"version {version}, method {method}"
        raise UnreadableError(f"it is compressed in an unknown way ({form})")
    (size,) = _HEADERS[version].unpack_from(data, start)
    if size > MAX_BYTES:
        raise UnreadableError(f"a bundle is over the limit of {MAX_BYTES >> 30} GiB")
    stream = (
        zlib.decompressobj() if method == _ZLIB else zstandard.ZstdDecompressor().decompressobj()
    )
    bundle, position = bytearray(), start + _HEADERS[version].size
    try:
        while not stream.eof and position < len(data) and len(bundle) <= size:
            chunk = data[position : position + 4096]  # Small, so that the size is a real bound.
            bundle += stream.decompress(chunk)
            position += len(chunk)
    except (zlib.error, zstandard.ZstdError) as error:
        raise UnreadableError(f"a compressed bundle is damaged ({error})") from None
    if not stream.eof or len(bundle) != size:
        raise UnreadableError("a compressed bundle does not have the size that it states")
    return bytes(bundle), position - len(stream.unused_data)
