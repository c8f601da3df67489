"""A video's sound, subtitles and chapters, as the small video file that an .acv file holds them in.

Its frames are blank, and only say when each real one is shown. So the two stay in step at any frame rate.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from acutance.errors import UserError
from acutance.media.claims import Claim
from acutance.media.colour import BT709, Colour
from acutance.media.encoders import COMPRESSED_SUFFIXES, Encoding
from acutance.media.excerpt import excerpt
from acutance.media.tracks import plan_tracks
from acutance.media.video_file import USUAL_RATE, VideoFile, inspect_video
from acutance.media.video_format import VideoFormat
from acutance.media.video_writer import VideoWriter
from acutance.systems.hytip.codec.container import AcvFile

_BLANK = np.zeros((16, 16, 3), np.uint8)


@dataclass(frozen=True)
class Sound:
    video: VideoFile
    changes: list[str]
    """From the source's tracks, to follow "is written"."""


@contextmanager
def sound_of(source: VideoFile | None, frames: int) -> Iterator[Sound | None]:
    """That of its first frames, in a file that lasts as long as the block."""
    if source is None:
        yield None
        return
    # The source's own kind of file can hold its tracks as they are.
    suffix = source.path.suffix.lower() if source.path.suffix.lower() in COMPRESSED_SUFFIXES else ".mkv"
    with TemporaryDirectory() as folder:
        path, size = Path(folder, f"sound{suffix}"), _BLANK.shape[:2]
        source = source if frames == len(source) else excerpt(source, 0, frames)
        tracks, changes = plan_tracks(source, path)
        encoder, rate = Encoding().encoder_for(path, size), source.rate or USUAL_RATE
        wanted = VideoFormat(path, encoder, size, rate, Colour(BT709), source=source, tracks=tracks, repeatable=True)
        writer = VideoWriter(wanted, Claim(Path(folder), goes_on=False))
        for index in range(frames):
            writer.add(index, _BLANK)
        writer.finish()
        yield Sound(inspect_video(path), [change.partition(". ")[0] for change in changes])


@contextmanager
def stored_sound(file: AcvFile) -> Iterator[VideoFile | None]:
    if not file.sound_bytes:
        yield None
        return
    with TemporaryDirectory() as folder:
        file.copy_sound(path := Path(folder, "sound"))
        video = None
        with suppress(UserError):
            video = inspect_video(path)
        if video is None or len(video) != file.frames:
            raise UserError(f"{file.path} is damaged: its sound cannot be read. Add --no-sound to get its frames.")
        yield video
