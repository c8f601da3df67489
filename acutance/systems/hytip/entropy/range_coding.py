"""Symbols to bytes and back, each symbol under one of the Laplace tables, through constriction's range coder."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import constriction
import numpy as np
from numpy.typing import NDArray

from acutance.systems.hytip.entropy.laplace import TABLES, counts

Integers = NDArray[np.int32]
Tables = NDArray[np.uint8]

_HALF_WORDS = constriction.stream.model.Uniform(2**16)


class Undecodable(Exception):
    """No encoder wrote these bytes under these tables."""


class SymbolWriter:
    def __init__(self) -> None:
        self._coder = constriction.stream.queue.RangeEncoder()

    def write(self, symbols: Integers, tables: Tables) -> None:
        """Two flat arrays of one length."""
        for places, model, radius in _groups(tables):
            values = symbols[places]
            escapes = (values < -radius) | (values > radius)
            self._coder.encode(np.where(escapes, radius + 1, values) + np.int32(radius), model)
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

    def read(self, tables: Tables) -> Integers:
        symbols = np.empty(len(tables), np.int32)
        for places, model, radius in _groups(tables):
            values = self._decode(model, len(places)) - radius
            escapes = values > radius
            values[escapes] = self._decode(_HALF_WORDS, 2 * int(escapes.sum())).astype(">u2").view(">i4")
            symbols[places] = values
        return symbols

    def _decode(self, model: Any, count: int) -> Integers:
        try:
            return np.asarray(self._coder.decode(model, count), np.int32)
        except AssertionError:
            raise Undecodable from None


def _groups(tables: Tables) -> Iterator[tuple[NDArray[np.intp], Any, int]]:
    """Symbols are coded table by table, which takes one call a table and no array of probabilities a symbol."""
    ends = np.bincount(tables, minlength=TABLES).cumsum()
    for table, places in enumerate(np.split(tables.argsort(kind="stable"), ends[:-1])):
        if len(places):
            yield places, _model(table), len(counts(table)) // 2 - 1


@cache
def _model(table: int) -> Any:
    # constriction gives each symbol 1 and scales the rest to fill the range. That factor is exactly 1 here.
    return constriction.stream.model.Categorical(np.array(counts(table), np.float64) - 1, perfect=False)
