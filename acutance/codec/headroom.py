"""Coding what lies beyond black and white. The codec takes RGB, which for such a video is in limited range."""

from collections.abc import Iterable

import cv2
import numpy as np

from acutance.media.images.decoded_image import DecodedImage
from acutance.media.pixels import Pixels
from acutance.media.videos.video_image import BLACK, WHITE, VideoImage, opaque
from acutance.media.videos.yuv import rounded

_CODED_BLACK, _CODED_SPAN = 16, 219
# Headroom makes each step of the codec a sixth larger, which is too dear for a compressed video's ringing.
_LEAST_EXCESS, _LEAST_SHARE, _AREA = 4 * (WHITE - BLACK) // 255, 0.005, (5, 5)


def needs_headroom(images: Iterable[VideoImage]) -> bool:
    """Whether, in some frame, areas lie well beyond black or white."""
    areas = (cv2.blur(image.unclipped(), _AREA) for image in images if image.unclipped is not None)
    beyond = ((area < BLACK - _LEAST_EXCESS) | (area > WHITE + _LEAST_EXCESS) for area in areas)
    return any(np.count_nonzero(places) >= _LEAST_SHARE * places.size for places in beyond)


def to_coded(image: DecodedImage, headroom: bool) -> Pixels:
    black, span = (_CODED_BLACK, _CODED_SPAN) if headroom else (0, 255)
    return rounded(black + opaque(image) * (span / np.iinfo(image.pixels.dtype).max), 8)


def from_coded(pixels: Pixels, headroom: bool) -> DecodedImage:
    if not headroom:
        return DecodedImage(pixels)
    values = (pixels.astype(np.float32) - _CODED_BLACK) / _CODED_SPAN
    return VideoImage(rounded(255 * values, 8), unclipped=lambda: rounded(BLACK + (WHITE - BLACK) * values, 16))
