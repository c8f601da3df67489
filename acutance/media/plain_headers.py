"""The size of an ordinary PNG or JPEG from its first bytes, in a fraction of the time that Pillow takes to open it."""

import struct
import zlib

HEADER_BYTES = 4096
_PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_FRAMES, _SCAN = (0xC0, 0xC1, 0xC2), 0xDA
# JFIF, a colour profile, Adobe's, a comment, two kinds of table, and the restart interval.
_HARMLESS = (0xE0, 0xE2, 0xEE, 0xFE, 0xDB, 0xC4, 0xDD)


def plain_size(start: bytes) -> tuple[int, int] | None:
    """(height, width), or None for whatever is unusual, damaged, longer than `start`, or may be turned by a tag."""
    try:
        return _png(start) if start.startswith(_PNG) else _jpeg(start) if start.startswith(b"\xff\xd8") else None
    except struct.error:
        return None


def _png(start: bytes) -> tuple[int, int] | None:
    place = 8
    while True:
        length, kind = struct.unpack_from(">I4s", start, place)
        if kind == b"IDAT":
            break
        end = place + 8 + length
        if struct.unpack_from(">I", start, end) != (zlib.crc32(start[place + 4 : end]),):
            return None
        place = end + 4
    # Both name a chunk or a text's key, and those are never compressed.
    if b"exif" in (chunks := start[:place].lower()) or b"xmp" in chunks:
        return None
    width, height = struct.unpack_from(">II", start, len(_PNG))
    return height, width


def _jpeg(start: bytes) -> tuple[int, int] | None:
    place, size = 2, None
    while True:
        mark, kind, length = struct.unpack_from(">BBH", start, place)
        if mark != 0xFF or kind not in (*_FRAMES, _SCAN, *_HARMLESS):
            return None
        if kind == _SCAN:
            return size
        if kind in _FRAMES:
            bits, height, width, channels = struct.unpack_from(">BHHB", start, place + 4)
            size = (height, width) if bits == 8 and channels in (1, 3) else None
        place += 2 + length
