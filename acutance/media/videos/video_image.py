"""A video's frame on its way through a model, which sees it as players show it: between black and white."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import av
import cv2
import numpy as np
from numpy.typing import NDArray

from acutance.media.colour import Colour
from acutance.media.images.decoded_image import DecodedImage, filled, unseen_by
from acutance.media.orientation import UPRIGHT, upright
from acutance.media.pixels import ImageArray, to_rgb
from acutance.media.videos.video_side_data import UNCROPPED, Crop
from acutance.media.videos.yuv import alpha_of, depth_of, from_yuv, is_subsampled, is_yuv, planes_of, scaled_rgb

BLACK, WHITE = 96 * 255, 160 * 255
"""Among the 16-bit values of `unclipped`. They leave room for all that YUV can hold."""
BLEED = 8
"""In pixels. A colour reaches no further when chroma is halved or interpolated."""
_NEAR, _AREA = 3 / 255, (5, 5)


@dataclass(frozen=True, eq=False)
class VideoImage(DecodedImage):
    unclipped: Callable[[], ImageArray] | None = None
    """Gives the input's RGB with what lies beyond black and white, whatever becomes of `pixels`. None if nothing does.

    It is made when it is needed, since it is four times as large as the decoded frame, and a chunk holds many.
    """

    def beside(self, result: DecodedImage) -> DecodedImage:
        sheet = super().beside(result)
        if self.unclipped is None or not isinstance(sheet, VideoImage):
            return sheet
        return replace(sheet, unclipped=partial(np.tile, self.unclipped(), (1, 2, 1)))


def image_of(
    frame: av.VideoFrame,
    colour: Colour,
    alpha: bool,
    unclipped: bool,
    orientation: int = UPRIGHT,
    crop: Crop = UNCROPPED,
) -> VideoImage:
    def placed(values: ImageArray) -> ImageArray:
        return upright(crop.of(values), orientation)

    opacity = alpha_of(frame, np.dtype("u2" if depth_of(frame.format.name) > 8 else "u1")) if alpha else None
    unseen = None if opacity is None else unseen_by(opacity)
    if unseen is not None and is_subsampled(frame.format.name):
        _fill_chroma(frame, unseen)
    pixels = placed(from_yuv(frame, colour, deep=True))
    peak = np.iinfo(pixels.dtype).max

    def beyond() -> ImageArray:
        values = scaled_rgb(frame, colour, BLACK, WHITE)
        return placed(values if unseen is None else filled(values, unseen, BLEED))

    # Whatever lay beyond black or white has been clipped to it.
    is_clipped = unclipped and is_yuv(frame.format.name) and min(pixels.min(), peak - pixels.max()) < _NEAR * peak
    opacity = None if opacity is None else placed(opacity)
    return VideoImage(pixels, opacity, png_chunks=colour.png_chunks(), unclipped=beyond if is_clipped else None)


def _fill_chroma(frame: av.VideoFrame, unseen: ImageArray) -> None:
    """Interpolation would carry the chroma of transparent pixels into view."""
    frame.make_writable()
    blue, red = planes_of(frame)[1:3]
    share = cv2.resize(unseen.astype(np.float32), blue.shape[::-1], interpolation=cv2.INTER_AREA)[..., None]
    # A sample that is partly hidden has both colours. It stays only where nothing better is near, as in a thin line.
    chroma = filled(filled(np.dstack((blue, red)), share > 0.01, 1.5), share > 0.99, BLEED / 2)
    blue[:], red[:] = cv2.split(chroma)


def with_excess(image: DecodedImage) -> NDArray[np.float32]:
    """Its RGB at the scale of its pixel values, and beyond black and white by as much as the input was.

    That holds where a whole area was beyond them, or the model has left a pixel at the limit. Elsewhere the excess was
    noise or ringing, which would come back as specks.
    """
    pixels = to_rgb(image.pixels)
    beyond = _excess(pixels, image.unclipped()) if isinstance(image, VideoImage) and image.unclipped else None
    values = pixels.astype(np.float32, order="C")
    if beyond is not None:
        values.put(*beyond)
    return values


def _excess(image: ImageArray, source: ImageArray) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """The places in the flat image that get some, and their values then."""
    peak, size = np.iinfo(image.dtype).max, image.shape[:2]
    excess = cv2.resize(cv2.subtract(source, source.clip(BLACK, WHITE), dtype=cv2.CV_16S), size[::-1])
    places = np.flatnonzero(excess != 0)
    amounts, pixels = excess.take(places) / np.float32(WHITE - BLACK), image.take(places).astype(np.float32) / peak
    rows, columns, channels = np.unravel_index(places, excess.shape)
    rows, columns = rows * len(source) // size[0], columns * source.shape[1] // size[1]
    del excess
    around = cv2.blur(source, _AREA)[rows, columns, channels]
    stays = np.where(amounts > 0, (around > WHITE) | (pixels > 1 - _NEAR), (around < BLACK) | (pixels < _NEAR))
    return places, (pixels + amounts * stays) * peak


def opaque(image: DecodedImage) -> NDArray[np.float32]:
    """`with_excess`. A video's frame is laid over black, as players do, and an image over white, as on paper."""
    if not isinstance(image, VideoImage):
        return with_excess(image.over_white())
    values = with_excess(image)
    if image.alpha is not None:
        values *= image.alpha / np.float32(np.iinfo(image.alpha.dtype).max)
    return values
