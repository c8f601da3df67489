"""The conversion between a video's YUV and RGB, at any depth."""

from collections.abc import Sequence
from typing import Any

import av
import av.filter
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Interpolation
from numpy.typing import NDArray

from acutance.media.colour import BT709, Colour
from acutance.media.pixels import ImageArray

# FFmpeg's default colour conversion is quick, and darkens an image by about a level on each round trip.
_EXACT = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
# By H.273 code: FFmpeg's name, and the shares of red and blue in luma. Any other code is read as BT.601.
_BT601, _BT2020 = ("ITU601", 0.299, 0.114), ("BT2020", 0.2627, 0.0593)
_MATRICES = {BT709: ("ITU709", 0.2126, 0.0722), 4: ("FCC", 0.3, 0.11), 7: ("SMPTE240M", 0.212, 0.087)}
_MATRICES |= {9: _BT2020, 10: _BT2020}
_BAND = 128
"""Rows that are converted at once, so that their floats stay in the cache."""


def to_yuv(pixels: ImageArray, colour: Colour, pixel_format: str = "yuv420p") -> av.VideoFrame:
    values = yuv_values(pixels.astype(np.float32), np.iinfo(pixels.dtype).max, colour, depth_of(pixel_format))
    return yuv_frame(values, colour, pixel_format)


def yuv_values(rgb: NDArray[np.float32], white: int, colour: Colour, bits: int) -> ImageArray:
    """With full chroma. FFmpeg's own conversion to full range leaves chroma half a level too low."""
    matrix, bands = _affine(colour, white, bits), np.array_split(rgb, max(1, len(rgb) // _BAND))
    return np.concatenate([rounded(cv2.transform(band, matrix), bits) for band in bands])


def rounded(values: NDArray[Any], bits: int) -> ImageArray:
    pixels = cv2.addWeighted(values, 1, values, 0, 0, dtype=cv2.CV_8U if bits == 8 else cv2.CV_16U)
    return (pixels if bits in (8, 16) else pixels.clip(0, 2**bits - 1)).reshape(values.shape)


def yuv_frame(
    values: ImageArray, colour: Colour, pixel_format: str, siting: str = "center", field_order: str | None = None
) -> av.VideoFrame:
    """From `yuv_values`, which alpha may follow."""
    layout = _full_chroma(depth_of(pixel_format))
    height, width, channels = values.shape
    frame = av.VideoFrame(width, height, layout if channels == 3 else layout.replace("yuv", "yuva"))
    for plane, content in zip(planes_of(frame), cv2.split(values), strict=True):
        plane[:] = content
    halving = f"flags=bicubic+accurate_rnd+full_chroma_int:interl=-1:out_chroma_loc={siting}"
    frame = filtered(frame, ("setfield", field_order or "prog"), ("scale", halving), ("format", pixel_format))
    frame.colorspace, frame.color_range = colour.matrix, range_tag(colour)
    return frame


def from_yuv(frame: av.VideoFrame, colour: Colour, deep: bool = False) -> ImageArray:
    """RGB by `colour`, whatever the frame's own tags say. With `deep`, more than 8 bits come as 16."""
    bits = depth_of(frame.format.name) if deep else 8
    if bits > 8 and is_yuv(frame.format.name):
        return scaled_rgb(frame, colour, 0, 65535)  # FFmpeg's own 16-bit RGB falls short of white.
    if frame.format.name.startswith("yuvj") and not colour.full_range:
        # FFmpeg takes these formats as full range by their name, so the same values are put under another.
        frame = frame.reformat(format=frame.format.name.replace("j", ""), dst_color_range=ColorRange.JPEG, threads=1)
    converted = frame.reformat(
        format="rgb48le" if bits > 8 else "rgb24",
        src_colorspace=_MATRICES.get(colour.matrix, _BT601)[0],
        src_color_range=range_tag(colour),
        interpolation=_EXACT,
        threads=1,
    )
    return converted.to_ndarray()


def scaled_rgb(frame: av.VideoFrame, colour: Colour, black: int, white: int) -> ImageArray:
    """In 16 bits, with black and white at these values."""
    matrix = np.linalg.inv([*_affine(colour, white - black, depth_of(frame.format.name)), [0, 0, 0, 1]])[:3]
    values = cv2.merge(planes_of(with_full_chroma(frame))).astype(np.uint16, copy=False)
    return cv2.transform(values, matrix + np.array([0, 0, 0, black]))


def between(colour: Colour, bits: int, new_colour: Colour, new_bits: int) -> NDArray[np.float64]:
    """3x4, from one kind of YUV to another."""
    return _affine(new_colour, 1, new_bits) @ np.linalg.inv([*_affine(colour, 1, bits), [0, 0, 0, 1]])


def alpha_of(frame: av.VideoFrame, dtype: np.dtype[Any]) -> ImageArray:
    alpha = filtered(frame, ("alphaextract", None), ("format", "gray|gray10le|gray12le|gray16le"))
    scale = np.iinfo(dtype).max / (2 ** depth_of(alpha.format.name) - 1)
    return rounded(planes_of(alpha)[0][..., None] * np.float32(scale), 8 * dtype.itemsize)


def with_full_chroma(frame: av.VideoFrame) -> av.VideoFrame:
    return frame.reformat(format=_full_chroma(depth_of(frame.format.name)), interpolation=_EXACT, threads=1)


def filtered(frame: av.VideoFrame, *filters: tuple[str, str | None]) -> av.VideoFrame:
    """The first frame that FFmpeg's filters, each with its arguments, make of this one."""
    graph = graph_for(frame, filters, "time_base=1")
    graph.vpush(frame)
    graph.vpush(None)
    return graph.vpull()


def graph_for(like: av.VideoFrame, filters: Sequence[tuple[str, str | None]], timing: str) -> av.filter.Graph:
    """FFmpeg's filters in a row, for such frames. `timing` is in the words of its `buffer` source."""
    graph = av.filter.Graph()
    graph.threads = 1
    described = f"video_size={like.width}x{like.height}:pix_fmt={like.format.name}:{timing}"
    source = graph.add("buffer", f"{described}:colorspace={like.colorspace}:range={like.color_range}")
    graph.link_nodes(source, *(graph.add(*one) for one in filters), graph.add("buffersink")).configure()
    return graph


def range_tag(colour: Colour) -> ColorRange:
    return ColorRange.JPEG if colour.full_range else ColorRange.MPEG


def depth_of(pixel_format: str) -> int:
    return max(8, av.VideoFormat(pixel_format).components[0].bits)


def has_alpha(pixel_format: str) -> bool:
    return any(part.is_alpha for part in av.VideoFormat(pixel_format).components)


def is_yuv(pixel_format: str) -> bool:
    layout = av.VideoFormat(pixel_format)
    return not layout.is_rgb and not layout.has_palette and len(layout.components) >= 3


def is_subsampled(pixel_format: str) -> bool:
    return is_yuv(pixel_format) and av.VideoFormat(pixel_format, 2, 2).components[1].width < 2


def _full_chroma(bits: int) -> str:
    return "yuv444p" if bits == 8 else f"yuv444p{bits}le"


def _affine(colour: Colour, white: int, bits: int) -> NDArray[np.float64]:
    """3x4, from RGB in 0..`white` to YUV."""
    _, red, blue = _MATRICES.get(colour.matrix, _BT601)
    luma, step = np.array([red, 1 - red - blue, blue]), 2 ** (bits - 8)
    rows = np.stack([luma, ([0, 0, 1] - luma) / (2 - 2 * blue), ([1, 0, 0] - luma) / (2 - 2 * red)])
    black, spans = (0, [2**bits - 1] * 3) if colour.full_range else (16, [219 * step, 224 * step, 224 * step])
    return np.column_stack([np.diag(spans) @ rows / white, [black * step, 128 * step, 128 * step]])


def planes_of(frame: av.VideoFrame) -> list[ImageArray]:
    """Views, without the padding of their rows."""
    dtype = np.uint8 if depth_of(frame.format.name) == 8 else np.uint16
    planes: Any = frame.planes
    return [np.frombuffer(plane, dtype).reshape(plane.height, -1)[:, : plane.width] for plane in planes]
