"""MTU's training as the published trainer does it: in eager fp32, with a forward pass for each optimiser."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional as F

from direct_mtu import DirectMTU


class DirectTrainer:
    def __init__(self, network: DirectMTU, lr: float, motion_lr: float, clip_norm: float) -> None:
        self.network, self.clip_norm = network, clip_norm
        weights = {key: value.requires_grad_() for key, value in network.weights.items()}
        after_motion = (f"units.{network.units - 1}.", "side_heads.", "head.")
        self.image = torch.optim.Adam([weights[key] for key in weights if not key.startswith("encode_motion.")], lr)
        self.motion = torch.optim.Adam([weights[key] for key in weights if not key.startswith(after_motion)], motion_lr)

    def updates(self, blurred: Tensor, sharp: Tensor, flow: Tensor) -> Iterator[float]:
        """One for each sharp frame, giving its loss. All three are (batch, frames, channels, height, width)."""
        state, radius = None, self.network.radius
        for time in range(sharp.shape[1]):
            window = blurred[:, [max(time + offset, 0) for offset in range(-2, 3)]]
            result, sides, _, next_state = self.network(window, state)
            image_loss = _distance(result, sharp[:, time])
            image_loss = image_loss + 0.1 * torch.stack([_distance(side, sharp[:, time]) for side in sides]).mean()

            _, _, scores, _ = self.network(window, state)
            x, y = (flow[:, time] / 4).clamp(-radius, radius).round().long().add(radius).unbind(1)
            motion_loss = F.cross_entropy(scores, y * (2 * radius + 1) + x)

            # Both at the same weights, so neither optimiser may step before the other has its gradient.
            gradients = {
                optimizer: torch.autograd.grad(loss, optimizer.param_groups[0]["params"], allow_unused=True)
                for optimizer, loss in ((self.image, image_loss), (self.motion, motion_loss))
            }
            for optimizer, taken in gradients.items():
                weights = optimizer.param_groups[0]["params"]
                for weight, gradient in zip(weights, taken, strict=True):
                    weight.grad = gradient
                torch.nn.utils.clip_grad_norm_(weights, self.clip_norm)
                optimizer.step()
            state = next_state
            yield (image_loss + motion_loss).item()


def _distance(result: Tensor, target: Tensor) -> Tensor:
    return F.mse_loss(result, target) + F.l1_loss(result, target)
