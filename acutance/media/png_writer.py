"""Writing PNG files of any depth, quickly.

Pillow writes no 16-bit colour, and tries several filters on each row, which takes three times as long for no smaller a
photograph. OpenCV writes neither grey with alpha nor tags.
"""

import struct
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL.PngImagePlugin import putchunk

from acutance.media.decoded_image import DecodedImage

_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}
_ROWS_A_CHUNK = 64
_MARK = b"Software\0acutance"


def is_our_png(path: Path) -> bool:
    """Whether `write_png` wrote it, so that it is a result and not an original."""
    with suppress(OSError), path.open("rb") as file:
        return _MARK in file.read(64)
    return False


def write_png(image: DecodedImage, path: Path) -> None:
    channels, chunks = image.channels(), {b"tEXt": _MARK, **image.png_chunks}
    height, width, count = channels.shape
    if image.profile:
        chunks[b"iCCP"] = b"ICC profile\0\0" + zlib.compress(image.profile)
    if image.exif:
        chunks[b"eXIf"] = image.exif.removeprefix(b"Exif\0\0")
    if image.dpi:
        chunks[b"pHYs"] = struct.pack(">IIB", *(round(dots / 0.0254) for dots in image.dpi), 1)
    with path.open("wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n")
        putchunk(file, b"IHDR", struct.pack(">IIBBxxx", width, height, 8 * channels.itemsize, _COLOUR_TYPES[count]))
        for name, content in chunks.items():
            putchunk(file, name, content)
        packer = zlib.compressobj(1, strategy=zlib.Z_RLE)
        for top in range(0, height, _ROWS_A_CHUNK):
            rows = channels[top : top + _ROWS_A_CHUNK].astype(channels.dtype.newbyteorder(">"), order="C")
            # Filter 1: each byte less that of the pixel to its left.
            changes = np.diff(rows.view(np.uint8), axis=1, prepend=np.uint8(0)).reshape(len(rows), -1)
            if packed := packer.compress(np.insert(changes, 0, 1, axis=1).tobytes()):
                putchunk(file, b"IDAT", packed)
        putchunk(file, b"IDAT", packer.flush())
        putchunk(file, b"IEND")
