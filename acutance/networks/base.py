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
    published_prefix: ClassVar[str] = ""
    """What `published_key` puts before every key."""
    published_parts: ClassVar[tuple[str, ...]] = ()
    """The keys under which the authors' checkpoints hold state dicts. With none, the file is one."""

    window: int = 1
    """Frames seen at once. The middle one is restored."""
    multiple: int = 1
    """Height and width must be multiples of this. `restore` pads other sizes."""
    padding: str = "replicate"
    scale: int = 1
    channels: int = 3
    trained_for: Mapping[str, float] = {}
    """The simulated damage that it was validated on, such as `{"sigma": 25}`. Model files keep it for `evaluate`."""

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
        if is_exporting():
            window = _padded_without_branches(window, self.multiple, self.padding)
        elif below or right:
            # A picture smaller than its padding has too little to reflect.
            mode = self.padding if below < height and right < width else "replicate"
            padded = F.pad(window.flatten(0, 1), (0, right, 0, below), mode=mode)
            window = padded.unflatten(0, window.shape[:2])
        frame, state = self(window, state)
        return frame[..., : height * self.scale, : width * self.scale], state

    @classmethod
    def published_config(cls, tensors: Mapping[str, Tensor]) -> dict[str, Any] | None:
        """The sizes of the authors' checkpoint that holds `tensors`, or None if it is another network's."""
        return None

    @classmethod
    def published_obstacle(cls, tensors: Mapping[str, Tensor]) -> str | None:
        """Why a file that `published_config` knows cannot be used, to follow the file's name."""
        return None

    @classmethod
    def published_key(cls, key: str) -> str:
        """How the authors' checkpoints spell one of our state-dict keys."""
        return key


class ImageNetwork(RestorationNetwork):
    """The case of one frame and no state. It takes a plain batch of pictures too, and then returns one."""

    @abstractmethod
    def transform(self, pictures: Tensor) -> Tensor:
        """From (batch, channels, height, width) in 0..1 to the same, `scale` times as large."""

    def start_as_identity(self) -> None:
        """Change the random first weights so that the result is about the input. A short run learns more from there."""
        raise NotImplementedError

    def forward(self, window: Tensor, state: State | None = None) -> Any:
        return self.transform(window) if window.ndim == 4 else (self.transform(window[:, 0]), None)


class RepeatedBlock(nn.Module):
    """A part that a network has many of, and that is compiled on its own."""


def is_exporting() -> bool:
    """Whether one of torch's two exporters is recording this call, for pictures of any size."""
    return torch.jit.is_tracing() or torch.compiler.is_exporting()


def _padded_without_branches(window: Tensor, multiple: int, mode: str) -> Tensor:
    """The padding of `restore` as arithmetic on sizes, since a traced graph keeps only one side of an `if`."""
    if multiple == 1:
        return window
    height, width = window.shape[3:]
    # Written as a product, so that an exporter can tell that the network's halvings are exact.
    rows, columns = (torch.arange((size + multiple - 1) // multiple * multiple) for size in (height, width))
    fits = (rows.max() < 2 * height - 1) & (columns.max() < 2 * width - 1)
    for axis, size, places in ((3, height, rows), (4, width, columns)):
        sources, in_mode = places.clamp(max=size - 1), fits & (places >= size)
        if mode in ("reflect", "circular"):
            sources = torch.where(in_mode, 2 * sources - places if mode == "reflect" else places - size, sources)
        window = window.index_select(axis, sources)
        if mode == "constant":
            window = window.masked_fill(in_mode[:, None] if axis == 3 else in_mode, 0)
    return window


def require_sizes(**sizes: tuple[float, float, float]) -> None:
    """Each is (value, least, most). A model file's header must not be able to ask for a network without end."""
    for name, (value, least, most) in sizes.items():
        if not least <= value <= most:
            raise ValueError(f"{name} is {value}, but must be from {least} to {most}")


def channels_last(pictures: Tensor) -> Tensor:
    if is_exporting():
        # ONNX has no memory formats, and reasoning about strides of unknown sizes is slow.
        return pictures
    return pictures.contiguous(memory_format=torch.channels_last)


def at_least_fp32(values: Tensor) -> Tensor:
    return values.to(torch.promote_types(values.dtype, torch.float32))


def count_parameters(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def count_macs(network: RestorationNetwork, height: int, width: int) -> int:
    """Multiply-accumulates of convolutions and attention for one input frame, extrapolated from two small ones."""
    side = 4 * network.multiple
    small, large = _count_macs_at(network, side), _count_macs_at(network, 2 * side)
    return small + (large - small) * (height * width - side**2) // (3 * side**2)


def _count_macs_at(network: RestorationNetwork, side: int) -> int:
    total = 0

    def count(layer: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        nonlocal total
        positions = inputs[0] if isinstance(layer, nn.ConvTranspose2d) else output
        total += (getattr(layer, "macs_per_pixel", 0) or layer.weight.numel()) * positions[0, 0].numel()

    hooks = [
        layer.register_forward_hook(count)
        for layer in network.modules()
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d) or hasattr(layer, "macs_per_pixel")
    ]
    with torch.no_grad():
        network(next(network.parameters()).new_zeros(1, network.window, network.channels, side, side))
    for hook in hooks:
        hook.remove()
    return total
