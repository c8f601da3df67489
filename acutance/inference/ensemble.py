"""Self-ensemble: the mean result over an image's eight flips and turns (Timofte et al., CVPR 2016)."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from acutance.models.network import RestorationNetwork, State, clip_of

SYMMETRIES = 8
_PLANE = (-2, -1)


def restore_averaged(
    network: RestorationNetwork,
    frames: Sequence[Tensor],
    kept: range,
    state: State | None,
    put: Callable[[Tensor], None],
) -> State | None:
    """As `network.restore_frames`. Each view has a state of its own, and they lie in `state` one after another."""
    clip, total, states = clip_of(frames), torch.zeros(()), list[Tensor]()
    each = len(state or ()) // SYMMETRIES
    for view in range(SYMMETRIES):
        turns, mirror = view // 2, [-1] if view % 2 else []
        own = state[view * each : (view + 1) * each] if state else None
        result, own = network.restore_chunk(clip.flip(mirror).rot90(turns, _PLANE), kept, own)
        total = total + result.float().rot90(-turns, _PLANE).flip(mirror)
        states += own or ()
    put(total / SYMMETRIES)
    return tuple(states) or None
