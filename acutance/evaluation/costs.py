"""What restoring one frame costs: arithmetic, time and memory."""

import time
from dataclasses import dataclass
from statistics import median

import torch

from acutance.engine.hardware import device_of
from acutance.engine.precision import autocast
from acutance.errors import memory_advice
from acutance.inference.ensemble import SYMMETRIES
from acutance.inference.memory import LiveBytes
from acutance.models.cost import count_macs, count_parameters
from acutance.models.network import RestorationNetwork

_TIMINGS = 3


@dataclass(frozen=True)
class Costs:
    parameters: int
    macs: int
    seconds: float
    peak_bytes: int
    """Of the tensors that are alive at once, without the weights, and without the scratch space inside a kernel."""


def costs_of(network: RestorationNetwork, size: tuple[int, int], precision: str, self_ensemble: bool) -> Costs:
    """For an untiled input of (height, width). The frame that is watched for memory also warms up.

    A clip network is timed on a short clip, and its memory is that clip's.
    """
    device, timings, passes = device_of(network), [], SYMMETRIES if self_ensemble else 1
    with memory_advice("Lower --size."), torch.inference_mode(), autocast(precision, device):
        window = torch.rand(1, network.probed_frames, network.channels, *size, generator=torch.Generator()).to(device)
        with LiveBytes(network) as live:
            state = network.restore(window)[1]
        for _ in range(_TIMINGS):
            began = time.perf_counter()
            result, state = network.restore(window, state)
            result.flatten()[0].item()  # waits for a GPU
            timings.append((time.perf_counter() - began) / (result.shape[1] if result.ndim == 5 else 1))
    return Costs(count_parameters(network), passes * count_macs(network, *size), passes * median(timings), live.peak)
