"""Uncompressed YUV: the conversion to and from RGB, and the files that hold nothing else."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange

from acutance.errors import UserError
from acutance.media.colour import BT709, Colour
from acutance.media.pixels import Pixels
from acutance.media.video_reader import EXACT, upright

RAW_SUFFIXES = (".yuv",)
# By H.273 code. FFmpeg reads the other codes, and none, as BT.601.
_MATRICES = {BT709: "ITU709", 4: "FCC", 7: "SMPTE240M", 9: "BT2020", 10: "BT2020"}
_RED_AND_BLUE_IN_LUMA = {
    "ITU601": (0.299, 0.114),
    "ITU709": (0.2126, 0.0722),
    "FCC": (0.3, 0.11),
    "SMPTE240M": (0.212, 0.087),
    "BT2020": (0.2627, 0.0593),
}


def to_yuv(pixels: Pixels, colour: Colour, pixel_format: str = "yuv420p") -> av.VideoFrame:
    """FFmpeg only halves the chroma. Its own conversion to full range leaves chroma half a level too low."""
    red, blue = _RED_AND_BLUE_IN_LUMA[_MATRICES.get(colour.matrix, "ITU601")]
    luma = np.array([red, 1 - red - blue, blue])
    rows = np.stack([luma, ([0, 0, 1] - luma) / (2 - 2 * blue), ([1, 0, 0] - luma) / (2 - 2 * red)])
    black, spans = (0, [255, 255, 255]) if colour.full_range else (16, [219, 224, 224])
    affine = np.column_stack([np.diag(spans) @ rows / 255, [black, 128, 128]])
    planes = cv2.split(cv2.convertScaleAbs(cv2.transform(pixels.astype(np.float32), affine)))
    frame = av.VideoFrame.from_ndarray(np.array(planes, np.uint8), format="yuv444p")
    frame = frame.reformat(format=pixel_format, interpolation=EXACT, threads=1)
    frame.colorspace, frame.color_range = colour.matrix, range_tag(colour)
    return frame


def from_yuv(frame: av.VideoFrame, colour: Colour) -> Pixels:
    """Converted by `colour`, whatever the frame's own tags say, and turned as a player would show it."""
    levels = frame
    if frame.format.name.startswith("yuvj") and not colour.full_range:
        # FFmpeg takes these formats as full range by their name, so the same values are put under another.
        levels = frame.reformat(format=frame.format.name.replace("j", ""), dst_color_range=ColorRange.JPEG, threads=1)
    converted = levels.reformat(
        format="rgb24",
        src_colorspace=_MATRICES.get(colour.matrix, "ITU601"),
        src_color_range=range_tag(colour),
        interpolation=EXACT,
        threads=1,
    )
    return upright(converted.to_ndarray(), frame)


def range_tag(colour: Colour) -> ColorRange:
    return ColorRange.JPEG if colour.full_range else ColorRange.MPEG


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
