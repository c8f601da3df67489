"""What one run of an exported file computes, for each kind of network."""

import torch
from torch import Tensor

from acutance.models.clip_network import ClipNetwork, RecurrentClipNetwork
from acutance.models.network import RestorationNetwork, State, is_exporting


def step(network: RestorationNetwork, frames: Tensor, state: State | None, length: int) -> tuple[Tensor, State | None]:
    """`length` is that of a clip, as a plain number, since a tracer makes a tensor of each size."""
    if isinstance(network, RecurrentClipNetwork):
        return network.restore_chunk(frames, range(stride(network, length)), state)
    if isinstance(network, ClipNetwork) and is_exporting():
        return network.restore(frames, None, lambda clip, _: (_run_without_branches(network, clip), None))
    return network.restore(frames, state)


def stride(network: RestorationNetwork, length: int) -> int:
    """How many frames a run moves on by."""
    return network.chunking(length).step


def _run_without_branches(network: ClipNetwork, clip: Tensor) -> Tensor:
    """`run`, with its repeats of the last frame as arithmetic on the length."""
    least, multiple, count = network.least_frames, network.frame_multiple, clip.shape[1]
    if least == multiple == 1:
        return network(clip)  # type: ignore[no-any-return]
    enough = (count + least + abs(count - least)) // 2
    times = torch.arange((enough + multiple - 1) // multiple * multiple).clamp(max=count - 1)
    return network(clip.index_select(1, times))[:, :count]  # type: ignore[no-any-return]
