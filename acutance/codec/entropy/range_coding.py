"""Symbols to bytes and back, each symbol under one of a family of tables, through constriction's range coder."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

import constriction
import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from acutance.codec.entropy import laplace
from acutance.codec.units import Unit

Integers = NDArray[np.int32]
Tables = NDArray[np.uint8]

_HALF_WORDS = constriction.stream.model.Uniform(2**16)


class Family(NamedTuple):
    counts: Callable[[int], tuple[int, ...]]
    """Of a table's symbols, then of its escape."""
    lowest: int | None = None
    """The first symbol. With None, 0 is in the middle."""


_LAPLACE = Family(laplace.counts)


class Undecodable(Exception):
    """No encoder wrote these bytes under these tables."""


class SymbolWriter:
    def __init__(self) -> None:
        self._coder = constriction.stream.queue.RangeEncoder()

    def write(self, symbols: Integers, tables: Tables, family: Family = _LAPLACE) -> None:
        """Two flat arrays of one length."""
        for places, model, listed in _groups(tables, family):
            values = symbols[places]
            escapes = (values < listed.start) | (values >= listed.stop)
            self._coder.encode(np.where(escapes, listed.stop, values) - np.int32(listed.start), model)
            if escapes.any():
                self._coder.encode(values[escapes].astype(">i4").view(">u2").astype(np.int32), _HALF_WORDS)

    def finish(self) -> bytes:
        """The coder ends on a whole word, which a still frame of a few dozen bytes would feel. So it is cut short."""
        words = self._coder.get_compressed()
        written, (lower, span) = self._coder.pos()
        if len(words) == written + 1:
            # Any value in the final interval decodes alike, and a reader supplies missing bytes as zeros.
            points = (-(-lower // 2**bits) * 2**bits for bits in (56, 48, 40))
            point = next((point for point in points if point < min(lower + span, 2**64)), None)
            words[-1] = words[-1] if point is None else point >> 32
        return bytes(words.astype(">u4").tobytes().rstrip(b"\0"))


class SymbolReader:
    def __init__(self, data: bytes) -> None:
        words = np.frombuffer(data + bytes(8 + -len(data) % 4), ">u4")
        self._coder = constriction.stream.queue.RangeDecoder(words.astype(np.uint32))

    def read(self, tables: Tables, family: Family = _LAPLACE) -> Integers:
        symbols = np.zeros(len(tables), np.int32)
        for places, model, listed in _groups(tables, family):
            values = self._decode(model, len(places)) + listed.start
            if not np.count_nonzero(values):
                continue
            if escapes := int(np.count_nonzero(values == listed.stop)):
                values[values == listed.stop] = self._decode(_HALF_WORDS, 2 * escapes).astype(">u2").view(">i4")
            symbols[places] = values
        return symbols

    def _decode(self, model: Any, count: int) -> Integers:
        try:
            return np.asarray(self._coder.decode(model, count), np.int32)
        except AssertionError:
            raise Undecodable from None


def checksum_of(quality: int, symbols: Iterable[Tensor]) -> int:
    """The low half of a CRC. The quality is included, since it says what a symbol is worth."""
    checksum = zlib.crc32(bytes([quality]))
    for values in symbols:
        checksum = zlib.crc32(values.numpy().astype(">i4").tobytes(), checksum)
    return checksum & 0xFFFF


def require_checksum(unit: Unit, symbols: Iterable[Tensor]) -> None:
    if unit.symbols_checksum != checksum_of(unit.quality, symbols):
        raise Undecodable


def _groups(tables: Tables, family: Family) -> Iterator[tuple[NDArray[np.intp], Any, range]]:
    """Symbols are coded table by table, which takes one call a table and no array of probabilities a symbol."""
    order, end = tables.argsort(kind="stable"), 0
    for table, count in enumerate(np.bincount(tables).tolist()):
        if count:
            start, end = end, end + count
            yield order[start:end], *_model(family, table)


@cache
def _model(family: Family, table: int) -> tuple[Any, range]:
    """With the symbols that need no escape."""
    counts = family.counts(table)
    lowest = 1 - len(counts) // 2 if family.lowest is None else family.lowest
    # constriction gives each symbol 1 and scales the rest to fill the range. That factor is exactly 1 here.
    model = constriction.stream.model.Categorical(np.array(counts, np.float64) - 1, perfect=False)
    return model, range(lowest, lowest + len(counts) - 1)
