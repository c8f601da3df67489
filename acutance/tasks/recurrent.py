"""Training any network with a window and a state: one update a frame."""

from collections.abc import Iterable, Iterator, Mapping

import torch
from torch import Tensor, nn

from acutance.engine import Context, Update
from acutance.inference.evaluation import Restoration
from acutance.media.pixels import to_tensor
from acutance.networks.base import RestorationNetwork
from acutance.tasks.distances import psnr_gain
from acutance.tasks.image import Loss


class RecurrentRestoration(Restoration):
    """Minimises the weighted sum of `losses`, with the optimiser `image`. No gradient crosses from frame to frame.

    Batches are those of `ClipDataset`. Where a window reaches past the clip, its first or last frame is repeated.
    """

    def __init__(self, network: RestorationNetwork, losses: Mapping[str, Loss]) -> None:
        super().__init__(network)
        self.network, self._losses = network, losses

    def parameter_groups(self) -> Mapping[str, Iterable[nn.Parameter]]:
        return {"image": list(self.network.parameters())}

    def updates(self, batch: Mapping[str, Tensor], context: Context) -> Iterator[Update]:
        sources, targets = to_tensor(batch["input"]), to_tensor(batch["target"])
        reach, last, state = self.network.window // 2, sources.shape[1] - 1, None
        for time, target in enumerate(targets.unbind(1)):
            times = (min(max(time + offset, 0), last) for offset in range(-reach, reach + 1))
            window = torch.stack([sources[:, at] for at in times], dim=1)
            result, state = self.network(window, state)
            state = state and tuple(part.detach() for part in state)
            shown = {"input": window[:, reach], "result": result.detach(), "target": target}
            terms = {name: loss(result, target) for name, loss in self._losses.items()}
            yield Update({"image": terms}, {"gain": psnr_gain(window[:, reach], result, target)}, shown.copy)
