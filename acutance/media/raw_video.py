"""Files that hold nothing but uncompressed YUV."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from acutance.errors import UserError
from acutance.media.colour import Colour

RAW_SUFFIXES = (".yuv",)


def count_raw(path: Path, size: tuple[int, int], pixel_format: str) -> int:
    """The number of frames, from the file's length."""
    (height, width), frame_bytes, length = size, _frame_bytes(size, pixel_format), path.stat().st_size
    if not length:
        raise UserError(f"{path} is empty. Copy it again.")
    if length % frame_bytes:
        raise UserError(
            f"{path} has {length:,} bytes, which is no whole number of {width}x{height} {pixel_format} frames of "
            f"{frame_bytes:,} bytes. State the right --size and --pix-fmt, or copy it again if it is cut short."
        )
    return length // frame_bytes


def read_raw(path: Path, size: tuple[int, int], pixel_format: str, start: int = 0) -> Iterator[av.VideoFrame]:
    options = {
        "video_size": f"{size[1]}x{size[0]}",
        "pixel_format": pixel_format,
        "skip_initial_bytes": str(start * _frame_bytes(size, pixel_format)),
    }
    with av.open(str(path.absolute()), format="rawvideo", options=options) as container:
        yield from container.decode(video=0)


def _frame_bytes(size: tuple[int, int], pixel_format: str) -> int:
    components = av.VideoFormat(pixel_format, size[1], size[0]).components
    return sum(part.width * part.height * -(-part.bits // 8) for part in components)


def raw_bytes(frame: av.VideoFrame) -> bytes:
    """The planes of an 8-bit frame, without the padding of their rows."""
    return b"".join(
        np.frombuffer(bytes(plane), np.uint8).reshape(plane.height, plane.line_size)[:, : plane.width].tobytes()
        for plane in frame.planes
    )


def y4m_header(size: tuple[int, int], rate: Fraction, colour: Colour, aspect: Fraction) -> bytes:
    """For frames of `to_yuv`. The format has no place for a matrix."""
    return (
        f"YUV4MPEG2 W{size[1]} H{size[0]} F{rate.numerator}:{rate.denominator} Ip "
        f"A{aspect.numerator}:{aspect.denominator} C420jpeg XCOLORRANGE={'FULL' if colour.full_range else 'LIMITED'}\n"
    ).encode()
