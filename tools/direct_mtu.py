"""MTU written the obvious way: eager fp32 NCHW, a loop over the shifts, and `grid_sample` after every unit.

It is the benchmark's baseline, and the tests hold the fast network to its outputs. It shares weights with that
network, and no code.
"""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional as F

State = tuple[Tensor, Tensor, Tensor]


class DirectMTU:
    def __init__(self, weights: Mapping[str, Tensor], units: int, blocks: int, radius: int) -> None:
        self.weights = {
            key: value.detach().clone(memory_format=torch.contiguous_format) for key, value in weights.items()
        }
        self.units, self.blocks, self.radius = units, blocks, radius

    def __call__(self, window: Tensor, state: State | None) -> tuple[Tensor, list[Tensor], Tensor, State]:
        """The unclamped result, the side outputs, the motion scores and the next state."""
        frames = [frame.contiguous() for frame in window.unbind(1)]
        previous_result = frames[1] if state is None else state[0]
        base = F.relu(self.convolve("embed_frame", frames[2]))
        around = F.relu(self.convolve("embed_neighbours", torch.cat([*frames[:2], previous_result, *frames[3:]], 1)))
        features = self.unit(0, torch.cat([base, around], 1))
        motion = F.normalize(F.relu(self.convolve("encode_motion", base + features, stride=4, padding=1)), dim=1)
        scores = direct_scores(motion, motion if state is None else state[1], self.radius)
        best, span = scores.argmax(1), 2 * self.radius + 1
        shifts = torch.stack([best % span, best // span], 1) - self.radius

        sides = []
        for index in range(self.units):
            warped = direct_warp(features if state is None else state[2], shifts)
            if index + 1 < self.units:
                joined = torch.cat([features, warped], 1)
                if torch.is_grad_enabled():
                    sides.append(frames[2] + self.convolve(f"side_heads.{index}", joined))
                features = self.unit(index + 1, joined)
        result = frames[2] + self.convolve("head", features)
        return result, sides, scores, (result.detach(), motion.detach(), features.detach())

    def restore(self, window: Tensor, state: State | None) -> tuple[Tensor, State]:
        result, _, _, (_, motion, features) = self(window, state)
        result = result.clamp(0, 1)
        return result, (result, motion, features)

    def unit(self, index: int, joined: Tensor) -> Tensor:
        name = f"units.{index}"
        full = F.relu(self.convolve(f"{name}.encode_full", joined, padding=2))
        half = F.relu(self.convolve(f"{name}.encode_half", full, stride=2))
        x = quarter = F.relu(self.convolve(f"{name}.encode_quarter", half, stride=2))
        for block in (f"{name}.blocks.{number}" for number in range(self.blocks)):
            x = x + F.relu(self.convolve(f"{block}.second", F.relu(self.convolve(f"{block}.first", x))))
        deep = quarter + F.relu(self.convolve(f"{name}.after_blocks", x))
        up = half + F.relu(self.upscale(f"{name}.decode_half", deep))
        return full + F.relu(self.upscale(f"{name}.decode_full", up))

    def convolve(self, name: str, x: Tensor, stride: int = 1, padding: int = 1) -> Tensor:
        return F.conv2d(x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"], stride, padding)

    def upscale(self, name: str, x: Tensor) -> Tensor:
        return F.conv_transpose2d(x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"], 2, 1)


def direct_scores(features: Tensor, previous: Tensor, radius: int) -> Tensor:
    height, width = features.shape[-2:]
    padded, offsets = F.pad(previous, [radius] * 4), range(2 * radius + 1)
    maps = [(features * padded[..., y : y + height, x : x + width]).sum(1) for y in offsets for x in offsets]
    return F.avg_pool2d(F.pad(torch.stack(maps, 1), [2] * 4), 5, stride=1)


def direct_warp(features: Tensor, shifts: Tensor) -> Tensor:
    height, width = features.shape[-2:]
    flow = F.interpolate(4 * shifts.to(features.dtype), scale_factor=4)
    x = flow[:, 0] + torch.arange(width, device=flow.device)
    y = flow[:, 1] + torch.arange(height, device=flow.device)[:, None]
    grid = torch.stack([2 * x / (width - 1) - 1, 2 * y / (height - 1) - 1], -1)
    return F.grid_sample(features, grid, mode="nearest", align_corners=True)
