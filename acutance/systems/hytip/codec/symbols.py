"""A frame's symbols to a unit and back. Nothing here rounds, so every machine reads the same symbols."""

import zlib
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from acutance.systems.hytip.codec.container import Unit
from acutance.systems.hytip.entropy.laplace import table_of
from acutance.systems.hytip.entropy.range_coding import SymbolReader, SymbolWriter, Tables, Undecodable
from acutance.systems.hytip.entropy.scales import HYPER_STRIDE, Known, ScaleModel, Symbols, anchors
from acutance.systems.hytip.network.hytip import MULTIPLE, HyTIP, frame_kind

_Transfer = Callable[[Tensor, Tensor, Tables], None]
"""Writes `symbols[places]` under their tables, or reads into them."""


class SymbolCoder:
    """Packs one video's frames in order, or unpacks them. Symbols are a tuple as in `CodedFrame.parts`."""

    def __init__(self, codec: HyTIP, height: int, width: int) -> None:
        self._codec = codec
        self._hyper_size = -(-height // MULTIPLE), -(-width // MULTIPLE)
        self._position = 0
        self._previous: Sequence[Tensor | None] = (None, None)

    def pack(self, parts: Sequence[Symbols], quality: int) -> Unit:
        parts = [Symbols(part.hyper.cpu().double(), part.latent.cpu().double()) for part in parts]
        writer = SymbolWriter()
        self._frame(parts, quality, lambda symbols, places, tables: writer.write(symbols[places].int().numpy(), tables))
        return Unit(len(parts) == 1, quality, _checksum(parts, quality), writer.finish())

    def unpack(self, unit: Unit) -> list[Symbols]:
        """Raises `Undecodable` unless they are the symbols that were packed."""
        reader = SymbolReader(unit.payload)

        def read(symbols: Tensor, places: Tensor, tables: Tables) -> None:
            symbols[places] = torch.from_numpy(reader.read(tables)).double()

        codecs = (self._codec.intra,) if unit.intra else (self._codec.motion, self._codec.inter)
        parts = [self._blank(codec.scales) for codec in codecs]
        self._frame(parts, unit.quality, read)
        if not unit.has_checksum(_checksum(parts, unit.quality)):
            raise Undecodable
        return parts

    def _blank(self, model: ScaleModel) -> Symbols:
        latent_size = (HYPER_STRIDE * side for side in self._hyper_size)
        return Symbols(
            torch.zeros(1, model.hyper_channels, *self._hyper_size, dtype=torch.float64),
            torch.zeros(1, model.channels, *latent_size, dtype=torch.float64),
        )

    def _frame(self, parts: Sequence[Symbols], quality: int, transfer: _Transfer) -> None:
        """Both directions take this one walk, so they cannot disagree on the order or the tables."""
        level = torch.tensor([quality])
        if len(parts) == 1:
            _latent(self._codec.intra.scales, parts[0], Known(level), transfer)
            self._position, self._previous = 1, (None, None)
            return
        (motion, residual), kind = parts, frame_kind(self._position)
        _latent(self._codec.motion.scales, motion, Known(level, kind, self._previous[0]), transfer)
        _latent(self._codec.inter.scales, residual, Known(level, kind, self._previous[1], motion.latent), transfer)
        self._position, self._previous = self._position + 1, (motion.latent, residual.latent)


def _latent(model: ScaleModel, symbols: Symbols, known: Known, transfer: _Transfer) -> None:
    def code(values: Tensor, log_scales: Tensor, where: Tensor) -> None:
        places = where.expand_as(values)
        transfer(values, places, table_of(log_scales).expand_as(values)[places].numpy())

    everywhere = torch.tensor(True)
    code(symbols.hyper, model.of_hyper(exact=True), everywhere)
    log_scales, features = model.first_pass(symbols.hyper, known, exact=True)
    first = anchors(symbols.latent) if model.checkerboard else everywhere
    code(symbols.latent, log_scales, first)
    if model.checkerboard:
        code(symbols.latent, model.second_pass(log_scales, features, symbols.latent * first, exact=True), ~first)


def _checksum(parts: Sequence[Symbols], quality: int) -> int:
    """The quality is included, since it says what a symbol is worth."""
    checksum = zlib.crc32(bytes([quality]))
    for part in parts:
        for symbols in (part.hyper, part.latent):
            checksum = zlib.crc32(symbols.numpy().astype(">i4").tobytes(), checksum)
    return checksum
