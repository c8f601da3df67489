"""Sequences of frames that can be read in order or from any place: picture files, a video file, or an LMDB."""

import io
import os
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np

from acutance.data.database import database
from acutance.errors import DamagedFile, UserError
from acutance.files import natural_order
from acutance.media.pictures import load_picture, picture_size, read_picture
from acutance.media.pixels import Levels, Pixels
from acutance.media.raw_format import NOTHING_STATED, RawFormat
from acutance.media.video_file import VideoFile, inspect_video


class Frames(ABC):
    location: str
    """For messages."""

    @property
    @abstractmethod
    def names(self) -> Sequence[str]:
        """One a frame, without a suffix. Two sides of a pair are matched by them."""

    @abstractmethod
    def read(self, span: range) -> Iterator[Pixels]: ...

    def read_as_stored(self, span: range) -> Iterator[Levels]:
        """`read`, but grey stays one channel, and more than 8 bits come as 16."""
        return self.read(span)

    @cached_property
    def size(self) -> tuple[int, int]:
        """The first frame's (height, width)."""
        height, width, _ = next(self.read(range(1))).shape
        return height, width

    def __len__(self) -> int:
        return len(self.names)

    def file_of(self, index: int) -> str:
        """What holds this frame, for messages."""
        return self.location

    def name_of(self, index: int) -> str:
        """The file, or the video and the frame."""
        file = self.file_of(index)
        return f"{file}, frame {index}" if file == self.location and len(self) > 1 else file

    def checked(self, span: range, as_stored: bool = False) -> Iterator[Levels]:
        """`read`, but any failure, or a frame of another size than `size`, is a `DamagedFile`."""
        with self._blaming(0):
            height, width = self.size
        frames = None
        for index in span:
            with self._blaming(index):
                frames = frames or (self.read_as_stored if as_stored else self.read)(span)
                pixels = next(frames)
                if pixels.shape[:2] != (height, width):
                    found = f"{self.name_of(index)} is {pixels.shape[1]}x{pixels.shape[0]}"
                    raise UserError(
                        f"{found}, but the first is {width}x{height}. All frames of a video must have one size."
                        if index
                        else f"{found}, where {width}x{height} was expected. Has it been replaced?"
                    )
            yield pixels

    @contextmanager
    def _blaming(self, index: int) -> Iterator[None]:
        try:
            yield
        except (DamagedFile, MemoryError):
            raise
        except UserError as error:
            raise DamagedFile(str(error), self.file_of(index)) from None
        except Exception as error:  # Decoders raise anything on garbage.
            file, cause = self.file_of(index), getattr(error, "strerror", None) or repr(error)
            raise DamagedFile(f"{file} cannot be read: {cause}. Replace or remove it.", file) from error


class PictureFrames(Frames):
    def __init__(self, paths: Sequence[Path], names: Sequence[str] | None = None) -> None:
        """`names` stand in for the stems, where those hold more than the name."""
        self.paths, self._names = paths, names
        self.location = str(paths[0] if len(paths) == 1 else paths[0].parent)

    @cached_property
    def names(self) -> Sequence[str]:
        return self._names or [path.stem for path in self.paths]

    @cached_property
    def size(self) -> tuple[int, int]:
        return picture_size(self.paths[0])

    def file_of(self, index: int) -> str:
        return str(self.paths[index])

    def read(self, span: range) -> Iterator[Pixels]:
        return (read_picture(self.paths[index]) for index in span)

    def read_as_stored(self, span: range) -> Iterator[Levels]:
        return (load_picture(self.paths[index]).levels for index in span)


class VideoFrames(Frames):
    def __init__(self, path: Path, stated: RawFormat = NOTHING_STATED) -> None:
        self.path, self.location, self._stated = path, str(path), stated

    @cached_property
    def file(self) -> VideoFile:
        return inspect_video(self.path, self._stated)

    @cached_property
    def names(self) -> Sequence[str]:
        return [f"{index:08d}" for index in range(len(self.file))]

    @cached_property
    def size(self) -> tuple[int, int]:
        return self.file.size

    def read(self, span: range) -> Iterator[Pixels]:
        return self.file.read(span)

    def read_as_stored(self, span: range) -> Iterator[Levels]:
        return self.file.read(span, deep=True)


class LmdbFrames(Frames):
    """One video of a REDS database: raw 720x1280 BGR bytes (the MTU authors'), or encoded pictures (BasicSR's)."""

    _RAW_SHAPE = (720, 1280, 3)

    def __init__(self, path: Path, video: str, keys: Sequence[str]) -> None:
        self._path, self._keys, self._video = path, keys, video
        self.location = f"{path}, video {video}"

    @classmethod
    def videos(cls, path: Path) -> dict[str, "LmdbFrames"]:
        """Keys are `<video>_<frame>` or `<video>/<frame>`."""
        by_video: dict[str, list[str]] = {}
        with database(path).begin() as transaction:
            for key in map(os.fsdecode, transaction.cursor().iternext(values=False)):
                video = key.rpartition("/" if "/" in key else "_")[0]
                if not video:
                    raise UserError(f"{path} has the key {key!r}. Keys must be <video>_<frame> or <video>/<frame>.")
                by_video.setdefault(video, []).append(key)
        return {video: cls(path, video, sorted(keys, key=natural_order)) for video, keys in by_video.items()}

    @cached_property
    def names(self) -> Sequence[str]:
        return [key[len(self._video) + 1 :] for key in self._keys]

    def file_of(self, index: int) -> str:
        return f"{self._path}, key {self._keys[index]}"

    def read(self, span: range) -> Iterator[Pixels]:
        for key in self._keys[span.start : span.stop]:
            with database(self._path).begin() as transaction:
                value = transaction.get(os.fsencode(key))
            if value is None:
                raise UserError(f"{self._path}, key {key}, is gone.")
            if len(value) == np.prod(self._RAW_SHAPE):
                yield np.ascontiguousarray(np.frombuffer(value, np.uint8).reshape(self._RAW_SHAPE)[..., ::-1])
            else:
                yield read_picture(io.BytesIO(value), f"{self._path}, key {key}, is not a raw 720x1280 frame and")


class FrameCache:
    """The most recently used frames, up to `budget` bytes, so that a small data set is decoded once."""

    def __init__(self, budget: int) -> None:
        self._room = budget
        self._frames: OrderedDict[tuple[Frames, int], Pixels] = OrderedDict()

    def read(self, frames: Frames, span: range) -> list[Pixels]:
        absent = [index for index in span if (frames, index) not in self._frames]
        missing = range(absent[0], absent[-1] + 1) if absent else range(0)
        # Read to the end first, so that a damaged file leaves the cache as it was.
        decoded = list(frames.checked(missing)) if missing else []
        for index, pixels in zip(missing, decoded, strict=True):
            if (frames, index) not in self._frames:
                self._frames[frames, index] = pixels
                self._room -= pixels.nbytes
        for index in span:
            self._frames.move_to_end((frames, index))
        clip = [self._frames[frames, index] for index in span]
        while self._room < 0:
            self._room += self._frames.popitem(last=False)[1].nbytes
        return clip
