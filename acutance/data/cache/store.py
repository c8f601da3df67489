"""Decoded frames on disk, one `.npy` file each, which every process maps into memory.

A file's name holds a digest of where its frame comes from, and one of that source's length and times of change. So a
changed source finds no file, and there is no index that an interruption could leave wrong.
"""

import hashlib
import io
import math
import mmap
import os
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from acutance.data.frames import Frames
from acutance.errors import UserError
from acutance.files import atomic_write
from acutance.media.pixels import Pixels

VERSION = 1
_HEADER_BYTES = 128


@dataclass(frozen=True)
class FrameStore:
    folder: Path

    @property
    def root(self) -> Path:
        return self.folder / f"frames-v{VERSION}"

    def name_of(self, frames: Frames, index: int) -> str:
        """`<origin>-<state>.npy`. Raises `OSError` if the source is gone."""
        file, part = frames.origin(index)
        status = os.stat(file)  # noqa: PTH116 (a Path takes longer to make than the call)
        # Copying and unpacking can keep a file's `mtime`, but not its `ctime`.
        state = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        return f"{_digest(os.path.abspath(file), part)}-{_digest(state)[:16]}.npy"  # noqa: PTH100

    def path_of(self, name: str) -> Path:
        return self.root / name[:2] / name

    def pixel_bytes(self) -> dict[str, int]:
        """What each file holds, by its name."""
        found = {}
        for path in self.root.glob("??/[0-9a-f]*-*.npy"):
            with suppress(FileNotFoundError):  # The cache may be removed at any time.
                found[path.name] = path.stat().st_size - _HEADER_BYTES
        return found

    def read(self, frames: Frames, span: range) -> list[Pixels] | None:
        """Read-only, and paged in as they are used. None unless all are there, and of the size that was checked."""
        try:
            clip = [self._map(self.path_of(self.name_of(frames, index))) for index in span]
            return clip if all(pixels.shape == (*frames.size, 3) for pixels in clip) else None
        except (OSError, UserError):
            return None

    def write(self, name: str, pixels: Pixels) -> None:
        with atomic_write(self.path_of(name)) as partial, partial.open("wb") as file:
            levels = np.ascontiguousarray(pixels)
            # Not `np.save`, whose error for a full disk has no number.
            np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(levels))
            file.write(levels.data)

    def _map(self, path: Path) -> Pixels:
        with suppress(ValueError, EOFError), path.open("rb", buffering=0) as file:
            content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            shape = _shape_in(content[:_HEADER_BYTES])
            return np.frombuffer(content, np.uint8, math.prod(shape), _HEADER_BYTES).reshape(shape)
        path.unlink()  # so that the next start writes it again
        raise FileNotFoundError(path)


@lru_cache(64)
def _shape_in(header: bytes) -> tuple[int, ...]:
    """Remembered, since parsing a header takes longer than cutting a crop from its frame."""
    np.lib.format.read_magic(file := io.BytesIO(header))
    shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(file)
    if is_fortran or dtype != np.uint8 or file.tell() != _HEADER_BYTES:
        raise ValueError("not a frame")
    return shape


def origin_of(name: str) -> str:
    return name.partition("-")[0]


def _digest(*parts: str) -> str:
    return hashlib.blake2b(os.fsencode("\0".join(parts)), digest_size=16).hexdigest()
