"""What every restoration network declares, so that validation and restoring share one path."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

State = tuple[Tensor, ...]


class RestorationNetwork(nn.Module, ABC):
    """Maps `(window, state)` to `(frame, state)`. An image network has a window of one frame and no state."""

    architecture: ClassVar[str]
    """The name under which model files store this class."""

    window: int = 1
    """Frames seen at once. The middle one is restored."""
    multiple: int = 1
    """Height and width must be multiples of this. `restore` pads other sizes."""
    padding: str = "replicate"
    scale: int = 1
    channels: int = 3

    @property
    @abstractmethod
    def config(self) -> dict[str, Any]:
        """The constructor's arguments, as plain values."""

    @abstractmethod
    def forward(self, window: Tensor, state: State | None = None) -> tuple[Tensor, State | None]:
        """`window` is (batch, frames, channels, height, width) in 0..1. The state is None on a first frame."""

    def restore(self, window: Tensor, state: State | None = None) -> tuple[Tensor, State | None]:
        """`forward` for a picture of any size."""
        height, width = window.shape[-2:]
        below, right = -height % self.multiple, -width % self.multiple
        if below or right:
            padded = F.pad(window.flatten(0, 1), (0, right, 0, below), mode=self.padding)
            window = padded.unflatten(0, window.shape[:2])
        frame, state = self(window, state)
        return frame[..., : height * self.scale, : width * self.scale], state

    @classmethod
    def published_config(cls, tensors: Mapping[str, Tensor]) -> dict[str, Any] | None:
        """The sizes of the authors' checkpoint that holds `tensors`, or None if it is another network's."""
        return None

    @classmethod
    def published_key(cls, key: str) -> str:
        """How the authors' checkpoints spell one of our state-dict keys."""
        return key


def count_parameters(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def count_macs(network: RestorationNetwork, height: int, width: int) -> int:
    """Multiply-accumulates of the convolutions for one frame, counted on a small picture and scaled by area."""
    side, total = 4 * network.multiple, 0

    def count(layer: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        nonlocal total
        positions = inputs[0] if layer.transposed else output
        total += layer.weight.numel() * positions[0, 0].numel()

    convolutions = [layer for layer in network.modules() if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d)]
    hooks = [layer.register_forward_hook(count) for layer in convolutions]
    with torch.no_grad():
        network(next(network.parameters()).new_zeros(1, network.window, network.channels, side, side))
    for hook in hooks:
        hook.remove()
    return total * height * width // side**2
