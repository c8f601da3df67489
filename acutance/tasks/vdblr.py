"""Training the MTU video deblurrer: one update a frame, by an image optimiser and a motion optimiser."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import count

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from acutance.engine import Context, Update
from acutance.inference.evaluation import Restoration
from acutance.media.pixels import to_tensor
from acutance.networks.base import State
from acutance.networks.mtu.motion import CELL, classes_of, warp
from acutance.networks.mtu.network import MTU
from acutance.tasks.image import Loss

_SIDE_WEIGHT = 0.1


class VideoDeblurring(Restoration):
    """The loss terms are `image` and `side` for the optimiser `image`, and `motion` for the optimiser `motion`.

    Batches are those of `ClipDataset`. Float frames, (batch, frames, 3, height, width) in 0..1, serve as well.
    `more_losses` on the result join the optimiser `image`.
    """

    def __init__(
        self,
        network: MTU,
        *,
        side_loss: bool = True,
        motion_loss: bool = True,
        more_losses: Mapping[str, Loss] | None = None,
    ) -> None:
        super().__init__(network)
        self.network, self._side_loss, self._motion_loss = network, side_loss, motion_loss
        self._more_losses = more_losses or {}

    def parameter_groups(self) -> dict[str, list[nn.Parameter]]:
        def all_but(*modules: nn.Module) -> list[nn.Parameter]:
            excluded = {parameter for module in modules for parameter in module.parameters()}
            return [parameter for parameter in self.network.parameters() if parameter not in excluded]

        groups = {"image": all_but(self.network.encode_motion)}
        if self._motion_loss:
            groups["motion"] = all_but(self.network.units[-1], self.network.side_heads, self.network.head)
        return groups

    def updates(self, batch: Mapping[str, Tensor], context: Context) -> Iterator[Update]:
        dtype = self.network.head.weight.dtype
        blurred, sharp = to_tensor(batch["input"]).to(dtype), to_tensor(batch["target"]).to(dtype)
        radius, last = self.network.radius, blurred.shape[1] - 1
        state: State | None = None

        # A function and not a loop, whose variables would hold the graph while other parts of the batch are computed.
        def update_at(time: int, target: Tensor) -> Update:
            nonlocal state
            window = torch.stack([blurred[:, min(max(time + offset, 0), last)] for offset in range(-2, 3)], dim=1)
            trace = self.network.trace(window, state, sides=self._side_loss, scores=self._motion_loss)
            state = trace.state

            losses = {"image": {"image": frame_distance(trace.result, target)}}
            losses["image"] |= {name: loss(trace.result, target) for name, loss in self._more_losses.items()}
            shown = {"input": window[:, 2], "result": trace.result.detach(), "target": target}
            shifts = {"flow": trace.shifts}
            if trace.side_outputs:
                sides = torch.stack(trace.side_outputs)
                losses["image"]["side"] = _SIDE_WEIGHT * frame_distance(sides, target.expand_as(sides))
                shown["side output"] = sides[-1].detach()
            if trace.scores is not None:
                shifts["teacher flow"] = (batch["flow"][:, time] / CELL).clamp(-radius, radius).round().long()
                # Classes last, as they lie in memory.
                logits = trace.scores.permute(0, 2, 3, 1).flatten(0, 2)
                classes = classes_of(shifts["teacher flow"], radius).flatten()
                losses["motion"] = {"motion": F.cross_entropy(logits, classes)}
            return Update(losses, pictures=partial(_pictures, shown, shifts, window[:, 1]))

        return map(update_at, count(), sharp.unbind(1))


def frame_distance(result: Tensor, target: Tensor) -> Tensor:
    return F.mse_loss(result, target) + F.l1_loss(result, target)


def _pictures(shown: dict[str, Tensor], shifts: dict[str, Tensor], previous: Tensor) -> dict[str, Tensor]:
    from torchvision.utils import flow_to_image  # slow to import, and only the first process draws

    # Coloured together, so that one colour means one motion in both.
    colours = (flow_to_image(torch.cat(list(shifts.values())).float()) / 255).chunk(len(shifts))
    return {**shown, **dict(zip(shifts, colours, strict=True)), "previous, warped": warp(previous, shifts["flow"])}
