"""Restoring frames as they come, in constant memory."""

from collections.abc import Iterable, Iterator

import torch

from acutance.data.videos import windows
from acutance.engine.precision import autocast
from acutance.engine.replicas import device_of
from acutance.media.pixels import Pixels, to_pixels, to_tensor
from acutance.networks import RestorationNetwork


def restore_frames(network: RestorationNetwork, frames: Iterable[Pixels], precision: str) -> Iterator[Pixels]:
    """One video's frames in, as many out."""
    device, state = device_of(network), None
    on_device = (torch.tensor(pixels).to(device) for pixels in frames)
    for window in windows(on_device, network.window):
        with torch.inference_mode(), autocast(precision, device):
            result, state = network.restore(to_tensor(torch.stack(window))[None], state)
        yield to_pixels(result[0])
