"""The .acv file: a header, then a unit a frame. docs/acv.md gives it byte by byte."""

import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

from acutance.errors import UserError
from acutance.files import atomic_write
from acutance.media.colour import Colour

SUFFIX = ".acv"

_MAGIC, _VERSION = b"\x89ACV", 1
_SIGNATURE = _MAGIC + bytes([_VERSION])
_DESCRIPTION = struct.Struct(">5sHHII4BII16s")
_UNIT_START = struct.Struct(">BII")
_WORD = 4
HEADER_BYTES = _DESCRIPTION.size + 2 * _WORD
UNIT_OVERHEAD = _UNIT_START.size + _WORD

_INTRA, _RESERVED, _QUALITY = 0x80, 0x40, 0x3F
_LONG_SIDE, _SHORT_SIDE = 8192, 4352
# The widest model has 18,432 symbols for 64x64 pixels, and the dearest symbol costs a little over 7 bytes.
_TILE, _MOST_BYTES_A_TILE = 64, 18_432 * 8
_CHUNK = 2**20
_REMEDY = "Copy it again, or compress the video again."


@dataclass(frozen=True)
class Header:
    width: int
    height: int
    rate: Fraction
    """Frames a second."""
    colour: Colour
    aspect: Fraction
    """A pixel's width over its height."""
    fingerprint: bytes
    """Of the model that wrote the file."""


@dataclass(frozen=True)
class Unit:
    """One frame."""

    intra: bool
    quality: int
    symbols_checksum: int
    payload: bytes


def require_codable(width: int, height: int, name: object) -> None:
    if not _is_codable(width, height):
        raise UserError(
            f"{name} is {width}x{height}, and the codec takes from 1x1 to {_LONG_SIDE}x{_SHORT_SIDE} pixels, "
            "either way up. Resize it first."
        )


def write_acv(path: Path, header: Header, units: Iterable[Unit]) -> int:
    """Returns the number of frames. The file appears only once it is whole."""
    require_codable(header.width, header.height, f"The video for {path}")
    description = _describe(header)
    frames, chain = 0, zlib.crc32(description)
    with atomic_write(path) as partial, partial.open("wb") as file:
        file.seek(HEADER_BYTES)
        for unit in units:
            if not 0 <= unit.quality <= _QUALITY or not (frames or unit.intra):
                raise ValueError("a quality is from 0 to 63, and the first frame is an intra frame")
            start = _UNIT_START.pack(_INTRA * unit.intra | unit.quality, len(unit.payload), unit.symbols_checksum)
            frames, chain = frames + 1, zlib.crc32(start + unit.payload, chain)
            file.write(start + unit.payload + chain.to_bytes(_WORD))
        if not frames:
            raise UserError(f"There are no frames to write to {path}.")
        counted = description + frames.to_bytes(_WORD)
        file.seek(0)
        file.write(counted + zlib.crc32(counted).to_bytes(_WORD))
    return frames


class AcvFile:
    """Opening checks every byte, so damage is found before any frame is decoded. Messages count frames from 1."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._opened() as file:
            start = file.read(HEADER_BYTES)
        self.header, self.frames = self._parse_header(start)
        self._first_link = zlib.crc32(start[: _DESCRIPTION.size])
        for _ in self._walk(keep_payloads=False):
            pass

    def units(self) -> Iterator[Unit]:
        return self._walk(keep_payloads=True)

    def _parse_header(self, data: bytes) -> tuple[Header, int]:
        # A header that is intact but for its signature is a damaged one of ours, not another format or version.
        intact = zlib.crc32(_SIGNATURE + data[len(_SIGNATURE) : -_WORD]).to_bytes(_WORD) == data[-_WORD:]
        if not data:
            raise UserError(f"{self.path} is empty. {_REMEDY}")
        if not intact and not _MAGIC.startswith(data[: len(_MAGIC)]):
            raise UserError(f"{self.path} is not an {SUFFIX} file. Name one that acutance compress wrote.")
        if not intact and len(data) > len(_MAGIC) and (version := data[len(_MAGIC)]) > _VERSION:
            raise UserError(
                f"{self.path} has format version {version}, and this release reads {_VERSION}. Upgrade acutance."
            )
        if len(data) < HEADER_BYTES:
            raise UserError(f"{self.path} is cut short: it ends inside its header. {_REMEDY}")
        _, width, height, *numbers, fingerprint = _DESCRIPTION.unpack_from(data)
        rate, (matrix, full_range, primaries, transfer), aspect = numbers[:2], numbers[2:6], numbers[6:]
        frames = int.from_bytes(data[_DESCRIPTION.size : -_WORD])
        if not _is_codable(width, height):
            limit = f"{_LONG_SIDE}x{_SHORT_SIDE}"
            raise self._damaged(f"its header gives an absurd size, {width}x{height} (the limit is {limit})")
        if not intact or not data.startswith(_SIGNATURE):
            raise self._damaged("its header fails its checksum")
        stated = {"frame count": frames, "frame rate": min(rate), "pixel aspect": min(aspect), "range": full_range < 2}
        for name, possible in stated.items():
            if not possible:
                raise self._damaged(f"its header gives an impossible {name}")
        colour = Colour(matrix, bool(full_range), primaries, transfer)
        return Header(width, height, Fraction(*rate), colour, Fraction(*aspect), fingerprint), frames

    def _walk(self, keep_payloads: bool) -> Iterator[Unit]:
        longest = -(-self.header.width // _TILE) * -(-self.header.height // _TILE) * _MOST_BYTES_A_TILE
        chain = self._first_link
        with self._opened() as file:
            size = self.path.stat().st_size
            file.seek(HEADER_BYTES)
            for index in range(self.frames):
                frame = f"frame {index + 1} of {self.frames}"
                if len(start := file.read(_UNIT_START.size)) < _UNIT_START.size:
                    raise UserError(f"{self.path} is cut short: it ends at {frame}. {_REMEDY}")
                kind, length, symbols_checksum = _UNIT_START.unpack(start)
                if length > longest:
                    raise self._damaged(f"{frame} gives an absurd length, {length:,} bytes")
                if file.tell() + length + _WORD > size:
                    raise UserError(
                        f"{self.path} is cut short inside {frame}, or that frame's length is damaged. {_REMEDY}"
                    )
                chain, chunks = zlib.crc32(start, chain), []
                for done in range(0, length, _CHUNK):
                    chunk = file.read(min(_CHUNK, length - done))
                    chain = zlib.crc32(chunk, chain)
                    if keep_payloads:
                        chunks.append(chunk)
                if file.read(_WORD) != chain.to_bytes(_WORD):
                    raise self._damaged(f"{frame} fails its checksum")
                if kind & _RESERVED or not (index or kind & _INTRA):
                    raise self._damaged(f"{frame} is of an impossible kind")
                yield Unit(bool(kind & _INTRA), kind & _QUALITY, symbols_checksum, b"".join(chunks))
            if extra := size - file.tell():
                raise self._damaged(f"it has trailing bytes, {extra:,} after its last frame")

    @contextmanager
    def _opened(self) -> Iterator[BinaryIO]:
        if not self.path.is_file():
            fault = "is not a plain file" if self.path.exists() else "does not exist"
            raise UserError(f"{self.path} {fault}. Name an {SUFFIX} file.")
        try:
            with self.path.open("rb") as file:
                yield file
        except OSError as error:
            raise UserError(f"{self.path} cannot be read: {error.strerror}.") from None

    def _damaged(self, cause: str) -> UserError:
        return UserError(f"{self.path} is damaged: {cause}. {_REMEDY}")


def _is_codable(width: int, height: int) -> bool:
    return 0 < min(width, height) <= _SHORT_SIDE and max(width, height) <= _LONG_SIDE


def _describe(header: Header) -> bytes:
    """The header up to the frame count, which is known only at the end."""
    colour = header.colour
    return _DESCRIPTION.pack(
        _SIGNATURE,
        header.width,
        header.height,
        *_terms(header.rate, "frame rate"),
        colour.matrix,
        colour.full_range,
        colour.primaries,
        colour.transfer,
        *_terms(header.aspect, "pixel aspect"),
        header.fingerprint,
    )


def _terms(ratio: Fraction, name: str) -> tuple[int, int]:
    if ratio <= 0 or max(ratio.numerator, ratio.denominator) >= 2**32:
        raise UserError(f"A {name} of {ratio} cannot be stored. Give a ratio of two whole numbers from 1 to 2^32 - 1.")
    return ratio.numerator, ratio.denominator
