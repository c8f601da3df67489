"""What training, files and commands need of a codec's network."""

from abc import ABC, abstractmethod
from typing import ClassVar

from torch import Tensor

from acutance.models.network import Network


class Codec(Network, ABC):
    """Maps `(frame, reference, quality)` to a coded frame. With no reference it is an intra frame.

    A coded frame has its decoded `picture`, the next frame's `reference`, and `parts` that can count their `bits`: the
    image's for an intra frame, and else the motion's and the residual's.
    """

    frames_an_update: ClassVar[int | None] = None
    """With None, training makes one update of a whole clip."""

    @abstractmethod
    def padded(self, frames: Tensor) -> Tensor:
        """To a size that `forward` takes."""

    @abstractmethod
    def coding_macs(self) -> dict[str, int]:
        """To `encode` and to `decode` a pixel of a predicted frame. Encoding also decodes."""

    def rise_at(self, position: int) -> int:
        """How far above the video's quality an encoder codes the frame this far from its intra frame."""
        return 0

    def describe_cost(self) -> str:
        encode, decode = (macs / 1e3 for macs in self.coding_macs().values())
        return f"{encode:,.1f} kMAC a pixel to encode a predicted frame, and {decode:,.1f} to decode"
