"""A frame of `hytip-wavelet` to a unit and back, exactly and on the CPU, so that all machines get the same bits."""

import zlib

import numpy as np
import torch
from torch import Tensor

from acutance.errors import UserError
from acutance.systems.hytip.codec.container import Unit
from acutance.systems.hytip.entropy.range_coding import Family, SymbolReader, SymbolWriter, Tables, Undecodable
from acutance.systems.hytip.entropy.sparse import ODDS, SPREADS, Run, sign_counts, size_counts, table_of
from acutance.systems.hytip.network.wavelet.layers import sums_exactly
from acutance.systems.hytip.network.wavelet.network import CodedFrame, Reference, WaveletHyTIP

_SIGNS, _SIZES = Family(sign_counts), Family(size_counts, lowest=1)


class WaveletFrames:
    def __init__(self, codec: WaveletHyTIP, height: int, width: int) -> None:
        self._codec, self._size = codec, (height, width)

    def encode(self, levels: Tensor, reference: Reference | None, quality: int) -> tuple[CodedFrame, Unit]:
        """Raises `FloatingPointError` if the network's weights are not finite."""
        _require_exact_sums()
        if reference is None and not all(weights.isfinite().all() for weights in self._codec.parameters()):
            raise FloatingPointError
        coded, writer = self._codec(self._codec.padded(levels.double()), reference, _level(quality)), SymbolWriter()
        for run in _runs(coded):
            symbols = run.symbols.int().flatten().numpy()
            writer.write(np.sign(symbols), _tables(run.odds, ODDS), _SIGNS)
            places = symbols.nonzero()[0]
            writer.write(np.abs(symbols[places]), _tables(run.spread.flatten()[places], SPREADS), _SIZES)
        return coded, Unit(reference is None, quality, _checksum(coded, quality), writer.finish())

    def decode(self, unit: Unit, reference: Reference | None) -> CodedFrame:
        """Raises `Undecodable` unless its symbols are those that were written."""
        _require_exact_sums()
        reader = SymbolReader(unit.payload)

        def read(odds: Tensor, spread: Tensor) -> Tensor:
            symbols = reader.read(_tables(odds, ODDS), _SIGNS)
            places = symbols.nonzero()[0]
            symbols[places] *= reader.read(_tables(spread.flatten()[places], SPREADS), _SIZES)
            return torch.from_numpy(symbols).double().view(odds.shape)

        coded = self._codec.decode(read, self._size, reference, _level(unit.quality))
        if not unit.has_checksum(_checksum(coded, unit.quality)):
            raise Undecodable
        return coded


def _require_exact_sums() -> None:
    if not sums_exactly():
        raise UserError(
            "PyTorch rounds its convolutions here, so this machine and others would not agree on a file. "
            "Unset ONEDNN_DEFAULT_FPMATH_MODE and DNNL_DEFAULT_FPMATH_MODE, or use another build of it."
        )


def _level(quality: int) -> Tensor:
    return torch.tensor([quality], dtype=torch.float64)


def _runs(coded: CodedFrame) -> list[Run]:
    return [run for part in coded.parts for run in part.runs]


def _tables(values: Tensor, limits: tuple[int, int]) -> Tables:
    return table_of(values, limits).flatten().numpy()


def _checksum(coded: CodedFrame, quality: int) -> int:
    checksum = zlib.crc32(bytes([quality]))
    for run in _runs(coded):
        checksum = zlib.crc32(run.symbols.numpy().astype(">i4").tobytes(), checksum)
    return checksum
