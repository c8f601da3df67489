"""Writing image files, with as much of a `DecodedImage` as the format can hold."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from acutance.errors import UserError
from acutance.files import atomic_write
from acutance.media.decoded_image import DecodedImage
from acutance.media.pixels import ImageArray, to_bytes
from acutance.media.png_writer import write_png

_OPTIONS: dict[str, dict[str, Any]] = {
    "JPEG": {"quality": 98, "subsampling": 0},
    "WEBP": {"lossless": True, "exact": True},
}
_LONGEST_SIDES = {"JPEG": 65_500, "WEBP": 16_383}
_ALPHA, _DEPTH, _PROFILE = "alpha", "16 bits", "colour profile"


def write_image(image: DecodedImage | ImageArray, path: Path) -> None:
    image, kind = _fitted(image if isinstance(image, DecodedImage) else DecodedImage(image), path), _format_of(path)
    with atomic_write(path, sync=False) as partial:
        if kind == "PNG" or image.levels.dtype == np.uint16:
            (write_png if kind == "PNG" else _write_deep_tiff)(image, partial)
            return
        # In a TIFF, EXIF tags would mix with those that describe the pixels.
        extras = {"icc_profile": image.profile, "dpi": image.dpi, "exif": kind != "TIFF" and image.exif}
        options = {key: value for key, value in extras.items() if value} | _OPTIONS.get(kind, {})
        to_image(image).save(partial, kind, **options)


def to_image(image: DecodedImage) -> Image.Image:
    channels = image.channels()
    return Image.fromarray(channels[..., 0] if channels.shape[2] == 1 else channels)


def losses_in(path: Path, image: DecodedImage) -> list[str]:
    """What of `image` a file of this name cannot hold."""
    kind = _format_of(path)
    is_lost = {
        _ALPHA: image.alpha is not None and kind in ("JPEG", "BMP"),
        _DEPTH: image.levels.dtype != np.uint8 and kind not in ("PNG", "TIFF"),
        # WebP stores grey as RGB, which a grey profile does not describe.
        _PROFILE: image.profile and (kind == "BMP" or (kind == "WEBP" and image.is_grey)),
        "HDR or wide-gamut tags": b"cICP" in image.png_chunks and kind != "PNG",
    }
    return [part for part, lost in is_lost.items() if lost]


def require_writable(path: Path, size: tuple[int, int]) -> None:
    if max(size) > (longest := _LONGEST_SIDES.get(_format_of(path), max(size))):
        raise UserError(
            f"{path} would be {size[1]}x{size[0]}, and a {path.suffix} file holds at most {longest:,} pixels a side. "
            "Write a .png file."
        )


def _format_of(path: Path) -> str:
    return Image.registered_extensions()[path.suffix.lower()]


def _fitted(image: DecodedImage, path: Path) -> DecodedImage:
    lost = losses_in(path, image)
    levels, alpha = image.levels, None if _ALPHA in lost else image.alpha
    if _DEPTH in lost:
        levels, alpha = to_bytes(levels), None if alpha is None else to_bytes(alpha)
    return replace(image, levels=levels, alpha=alpha, profile=None if _PROFILE in lost else image.profile)


def _write_deep_tiff(image: DecodedImage, path: Path) -> None:
    import tifffile  # slow to import, and seldom needed

    channels = image.channels()
    tifffile.imwrite(
        path,
        channels[..., 0] if channels.shape[2] == 1 else channels,
        photometric="minisblack" if image.is_grey else "rgb",
        extrasamples=None if image.alpha is None else ["unassalpha"],
        iccprofile=image.profile,
        resolution=image.dpi,
        metadata=None,
    )
