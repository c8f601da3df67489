"""Writing picture files, with as much of a `Picture` as the format can hold."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from acutance.errors import UserError
from acutance.files import whole_file
from acutance.media.picture import Picture
from acutance.media.pixels import Levels, to_bytes
from acutance.media.png_writer import write_png

_OPTIONS: dict[str, dict[str, Any]] = {
    "JPEG": {"quality": 98, "subsampling": 0},
    "WEBP": {"lossless": True, "exact": True},
}
_LONGEST_SIDES = {"JPEG": 65_500, "WEBP": 16_383}
_ALPHA, _DEPTH, _PROFILE = "alpha", "16 bits", "colour profile"


def write_picture(picture: Picture | Levels, path: Path) -> None:
    picture, kind = _fitted(picture if isinstance(picture, Picture) else Picture(picture), path), _format_of(path)
    with whole_file(path, sync=False) as partial:
        if kind == "PNG" or picture.levels.dtype == np.uint16:
            (write_png if kind == "PNG" else _write_deep_tiff)(picture, partial)
            return
        # In a TIFF, EXIF tags would mix with those that describe the pixels.
        extras = {"icc_profile": picture.profile, "dpi": picture.dpi, "exif": kind != "TIFF" and picture.exif}
        options = {key: value for key, value in extras.items() if value} | _OPTIONS.get(kind, {})
        to_image(picture).save(partial, kind, **options)


def to_image(picture: Picture) -> Image.Image:
    channels = picture.channels()
    return Image.fromarray(channels[..., 0] if channels.shape[2] == 1 else channels)


def losses_in(path: Path, picture: Picture) -> list[str]:
    """What of `picture` a file of this name cannot hold."""
    kind = _format_of(path)
    is_lost = {
        _ALPHA: picture.alpha is not None and kind in ("JPEG", "BMP"),
        _DEPTH: picture.levels.dtype != np.uint8 and kind not in ("PNG", "TIFF"),
        # WebP stores grey as RGB, which a grey profile does not describe.
        _PROFILE: picture.profile and (kind == "BMP" or (kind == "WEBP" and picture.is_grey)),
        "HDR or wide-gamut tags": b"cICP" in picture.png_chunks and kind != "PNG",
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


def _fitted(picture: Picture, path: Path) -> Picture:
    lost = losses_in(path, picture)
    levels, alpha = picture.levels, None if _ALPHA in lost else picture.alpha
    if _DEPTH in lost:
        levels, alpha = to_bytes(levels), None if alpha is None else to_bytes(alpha)
    return replace(picture, levels=levels, alpha=alpha, profile=None if _PROFILE in lost else picture.profile)


def _write_deep_tiff(picture: Picture, path: Path) -> None:
    import tifffile  # slow to import, and seldom needed

    channels = picture.channels()
    tifffile.imwrite(
        path,
        channels[..., 0] if channels.shape[2] == 1 else channels,
        photometric="minisblack" if picture.is_grey else "rgb",
        extrasamples=None if picture.alpha is None else ["unassalpha"],
        iccprofile=picture.profile,
        resolution=picture.dpi,
        metadata=None,
    )
