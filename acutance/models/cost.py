"""A network's size and arithmetic."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from acutance.models.strips import plain_operations


def count_parameters(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def count_macs(network: Any, height: int, width: int) -> int:
    """Multiply-accumulates of a `RestorationNetwork` for one input frame, extrapolated from two small ones.

    A layer with a `macs_per_pixel` counts as that, so that it can follow its paper's way of counting.
    """
    side = 32 + -32 % network.multiple
    small, large = _count_for_a_frame(network, side), _count_for_a_frame(network, 2 * side)
    return int(small + (large - small) * (height * width - side**2) // (3 * side**2))


@contextmanager
def probing(network: nn.Module) -> Iterator[None]:
    """Blank images then leave no trace in running statistics."""
    modes = {module: module.training for module in network.modules()}
    network.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for module, training in modes.items():
            module.training = training


def _count_for_a_frame(network: Any, side: int) -> int:
    """Of a clip network, what one more frame adds to a clip. The frames that two chunks share count once."""
    frames = network.probed_frames
    if network.chunking().is_window:
        return _count_at(network, frames, side)
    more = network.fitting_length(frames + 1)
    return (_count_at(network, more, side) - _count_at(network, frames, side)) // (more - frames)  # type: ignore[no-any-return]


def _count_at(network: Any, frames: int, side: int) -> int:
    from torch.utils.flop_counter import FlopCounterMode  # slow to import

    counter, corrections = FlopCounterMode(display=False), []

    def enter(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        corrections.append(counter.get_total_flops())

    def leave(layer: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        corrections.append(2 * layer.macs_per_pixel * output[0, 0].numel() - counter.get_total_flops())

    window = next(network.parameters(), torch.empty(0)).new_zeros(1, frames, network.channels, side, side)
    with probing(network), plain_operations(), counter, ExitStack() as hooks:
        for layer in (layer for layer in network.modules() if hasattr(layer, "macs_per_pixel")):
            hooks.enter_context(layer.register_forward_pre_hook(enter))
            hooks.enter_context(layer.register_forward_hook(leave))
        network.run(window, None)
    return (counter.get_total_flops() + sum(corrections)) // 2
