"""Reading and writing picture files, as upright RGB."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, ImageOps

from acutance.errors import UserError
from acutance.files import whole_file
from acutance.media.pixels import Pixels

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp")
_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP")
_QUALITY = {"JPEG": {"quality": 98, "subsampling": 0}, "PNG": {"compress_level": 1}, "WEBP": {"lossless": True}}


def read_picture(source: Path | IO[bytes], name: str | None = None) -> Pixels:
    image: Image.Image
    with _opened(source, name or str(source)) as image:
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I;16"):
            # Pillow would clip these to 255, not scale them.
            image = Image.fromarray(np.rint(np.asarray(image) / 257).astype(np.uint8))
        # By way of RGBA, since Pillow warns about a palette with transparency otherwise.
        return np.asarray((image.convert("RGBA") if image.mode == "P" else image).convert("RGB"))


def read_at_full_depth(path: Path) -> NDArray[Any]:
    """`read_picture`, but a 16-bit file gives 16-bit values. Pillow drops the low byte of colour ones."""
    with _opened(path, str(path)) as image:
        if not any(";16" in str(tile[3]) for tile in image.tile) or image.format not in ("PNG", "TIFF"):
            return read_picture(path)
        levels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR)
        if levels is None or levels.dtype != np.uint16:
            raise ValueError("its 16-bit values cannot be decoded")
        return levels[..., ::-1]


def picture_size(path: Path) -> tuple[int, int]:
    """The upright (height, width), from the header."""
    with _opened(path, str(path)) as image:
        # Asking a PNG for EXIF data that does not precede its pixels decodes them all.
        turned = "exif" in image.info and image.getexif().get(ExifTags.Base.Orientation, 1) in range(5, 9)
        return (image.width, image.height) if turned else (image.height, image.width)


def write_picture(pixels: Pixels, path: Path) -> None:
    kind = Image.registered_extensions()[path.suffix.lower()]
    with whole_file(path, sync=False) as partial:
        Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(
            partial, kind, **_QUALITY.get(kind, {})
        )  # type: ignore[arg-type]


@contextmanager
def _opened(source: Path | IO[bytes], name: str) -> Iterator[ImageFile.ImageFile]:
    try:
        with Image.open(source, formats=_FORMATS) as image:
            yield image
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise UserError(f"{name} cannot be read as a picture: {error}. Replace or remove it.") from None
