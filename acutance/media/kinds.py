"""Whether a file that the user has named is an image or a video. Pillow and FFmpeg decide that, and not its suffix."""

from pathlib import Path

from acutance.errors import UserError
from acutance.media.image_reader import IMAGE_SUFFIXES, PHONE_SUFFIXES, is_still_image
from acutance.media.raw_video import RAW_SUFFIXES
from acutance.media.video_reader import open_video


def is_image(path: Path) -> bool:
    """What neither reads goes by its suffix, so that the error speaks of what was meant."""
    if path.suffix.lower() in RAW_SUFFIXES:
        return False
    if (is_still := is_still_image(path)) is not None:
        return is_still
    return path.suffix.lower() in IMAGE_SUFFIXES + PHONE_SUFFIXES and not _is_video(path)


def is_media(path: Path) -> bool:
    return is_still_image(path) is not None or _is_video(path)


def _is_video(path: Path) -> bool:
    try:
        with open_video(path) as container:
            # FFmpeg takes a damaged image for one frame.
            return not container.format.name.endswith("_pipe")
    except UserError:
        return False
