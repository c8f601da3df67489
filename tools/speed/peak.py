"""The most that this machine's convolutions can do."""

import math
import time

import torch
from torch.nn import functional as F

from acutance.engine.precision import without_tf32
from speed.contest import Clock
from speed.setting import Setting

_TYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
# (channels, kernel, side): wide layers that waste no lane of a vector, on maps that fit a CPU's cache.
_SHAPES = ((64, 5, 128), (128, 3, 128), (256, 3, 64))
_CALLS = 10


def convolution_peak(setting: Setting, clock: Clock) -> None:
    """Reports the seconds for one multiply-accumulate, of the best of a few layers."""
    torch.backends.cudnn.benchmark = True
    kind, batch = _TYPES[setting.precision], 32 if setting.is_gpu else 1

    def tensor(*shape: int) -> torch.Tensor:
        return torch.randn(shape).to(setting.device, kind, memory_format=torch.channels_last)

    shapes = [(16, 3, 16)] if setting.small else _SHAPES
    layers = [(tensor(batch, wide, side, side), tensor(wide, wide, kernel, kernel)) for wide, kernel, side in shapes]
    while True:
        best = math.inf
        for features, weight in layers:
            began = time.perf_counter()
            with without_tf32():
                for _ in range(_CALLS):
                    result = F.conv2d(features, weight, padding=weight.shape[2] // 2)
            result[0, 0, 0, 0].item()  # waits for a GPU
            best = min(best, (time.perf_counter() - began) / (_CALLS * weight.numel() * result[:, 0].numel()))
        clock.report(best)
