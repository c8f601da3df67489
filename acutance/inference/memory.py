"""How much memory a network needs for each pixel, and how much it may have."""

import math
import os
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from acutance.engine.hardware import device_of, usable_memory
from acutance.engine.precision import autocast
from acutance.models.clip_network import ClipNetwork
from acutance.models.network import RestorationNetwork
from acutance.models.strips import plain_operations

_PROBED_SIDE, _PROBED_SIDE_OF_CLIPS = 64, 32
# For what the probe cannot see: the scratch space inside a convolution, and gaps in the heap. On a CPU, our
# networks were measured at 1.3 to 2.5 times the probe. A GPU can do with less, since running out is survived there.
_HEADROOM = {"cpu": 2.5, "cuda": 1.5}
_CPU_TILE_BYTES = 1_500_000_000
# Smaller tiles spend most of their time on the overlap.
_LEAST_CPU_TILE = 512 * 512
_LARGEST_WHOLE_ON_CPU = 4096 * 2304


@dataclass(frozen=True)
class Footprint:
    """In bytes for each pixel of the input."""

    work: float
    state: float
    widest: float = 1
    """The elements, and not the bytes, of the largest tensor."""
    held: float = 0
    """A chunk's frames and results, which are held whole however small the tiles are."""

    def most_pixels(self, device: torch.device) -> float:
        """Some of cuDNN's kernels count elements in 32 bits. A tenth is left for padding."""
        return 0.9 * 2**31 / self.widest if device.type == "cuda" else math.inf


def measure(network: RestorationNetwork, precision: str, frames: int | None = None) -> Footprint:
    """By counting the live tensors on a small image, which works alike for any network and device.

    `frames` is for a clip network. It counts whole maps, so it is an upper bound for a network that works in strips.
    """
    side, device = _PROBED_SIDE_OF_CLIPS if frames else _PROBED_SIDE, device_of(network)
    side += -side % network.multiple
    kept = range(frames) if frames else range(network.window // 2, network.window // 2 + 1)
    with torch.inference_mode(), plain_operations(), autocast(precision, device), LiveBytes(network) as live:
        clip = torch.full((1, frames or network.window, network.channels, side, side), 0.5, device=device)
        state = network.restore_chunk(clip, kept, None)[1]
        state_bytes = sum(part.nbytes for part in state or ())
        if state is not None:
            network.restore_chunk(clip, kept, state)
    work = _HEADROOM.get(device.type, _HEADROOM["cuda"]) * live.peak
    return Footprint(work / side**2, state_bytes / side**2, max(1, live.widest / side**2))


class ClipFootprints:
    """For chunks of any length, extrapolated from two short ones."""

    def __init__(self, network: ClipNetwork, precision: str) -> None:
        self._network, self._frames = network, network.probed_frames
        self._short, self._long = (measure(network, precision, times * self._frames) for times in (1, 2))

    def of(self, frames: int, kept: range, input_bytes: int, result_bytes: int) -> Footprint:
        """The bytes are those of one value."""
        network, short, long = self._network, self._short, self._long
        more = max(0, network.fitting_length(frames) / self._frames - 1)
        values = network.channels * network.scale**2
        state = short.state + 4 * values * network.faded_frames(frames - kept.stop)
        # The inputs are there twice: as they were decoded, and as tensors.
        held = 2 * frames * network.channels * input_bytes + len(kept) * values * result_bytes
        work, widest = short.work + more * (long.work - short.work), short.widest + more * (long.widest - short.widest)
        return Footprint(max(work, short.work) + state, state, widest, held)


def default_budget(
    device: torch.device, pixels: int, footprint: Footprint, state: float, prefer_whole: bool = False
) -> float:
    """For a frame of `pixels`, for which `state` bytes are held beside those of one tile's work.

    On a CPU, frames up to 4K get half of the machine, and so do all with `prefer_whole`. Most networks gain little
    from large tiles of larger frames, which get less.
    """
    if device.type == "cuda":
        free, _ = torch.cuda.mem_get_info(device)
        return 0.8 * (free + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device))
    if device.type == "mps":
        return 0.8 * (torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory())
    share = usable_memory() / 2 / int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    if prefer_whole or pixels <= _LARGEST_WHOLE_ON_CPU:
        return share
    return min(share, state + max(_CPU_TILE_BYTES, _LEAST_CPU_TILE * footprint.work))


class LiveBytes(TorchFunctionMode):
    def __init__(self, network: RestorationNetwork) -> None:
        super().__init__()
        self.peak = self.widest = self._now = 0
        self._counted = {tensor.untyped_storage().data_ptr() for tensor in (*network.parameters(), *network.buffers())}

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        for tensor in result if isinstance(result, tuple | list) else [result]:
            if isinstance(tensor, Tensor) and (storage := tensor.untyped_storage()).data_ptr() not in self._counted:
                self._counted.add(storage.data_ptr())
                self._now, self.widest = self._now + storage.nbytes(), max(self.widest, tensor.numel())
                weakref.finalize(storage, self._release, storage.data_ptr(), storage.nbytes())
        self.peak = max(self.peak, self._now)
        return result

    def _release(self, address: int, size: int) -> None:
        self._counted.discard(address)
        self._now -= size
