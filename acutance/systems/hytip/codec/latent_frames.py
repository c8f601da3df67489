"""A frame of the paper's network to a unit and back, in fp32 on the network's device."""

import torch
from torch import Tensor

from acutance.engine.replicas import device_of
from acutance.systems.hytip.codec.container import Unit
from acutance.systems.hytip.codec.symbols import SymbolCoder
from acutance.systems.hytip.entropy.range_coding import Undecodable
from acutance.systems.hytip.entropy.scales import QUALITIES, Symbols
from acutance.systems.hytip.network.hytip import CodedFrame, HyTIP, Reference


class LatentFrames:
    def __init__(self, codec: HyTIP, height: int, width: int) -> None:
        self._codec, self._device, self._symbols = codec, device_of(codec), SymbolCoder(codec, height, width)

    def encode(self, levels: Tensor, reference: Reference | None, quality: int) -> tuple[CodedFrame, Unit]:
        """Raises `FloatingPointError` if the network's values are not finite."""
        source = self._codec.padded(levels.to(self._device))
        coded = self._codec(source, reference, torch.tensor([quality], device=self._device))
        symbols = (values for part in coded.parts for values in (part.symbols.hyper, part.symbols.latent))
        if not all(values.isfinite().all() for values in (*symbols, coded.picture)):
            raise FloatingPointError
        return coded, self._symbols.pack([part.symbols for part in coded.parts], quality)

    def decode(self, unit: Unit, reference: Reference | None) -> CodedFrame:
        """Raises `Undecodable` unless its symbols are those that were written."""
        if unit.quality >= QUALITIES:
            raise Undecodable
        parts = [
            Symbols(part.hyper.float().to(self._device), part.latent.float().to(self._device))
            for part in self._symbols.unpack(unit)
        ]
        coded: CodedFrame = self._codec(parts, reference, torch.tensor([unit.quality], device=self._device))
        return coded
