"""Training a coarse-to-fine deblurrer: one loss a scale."""

from collections.abc import Iterator, Mapping, Sequence

from torch import Tensor
from torch.nn import functional as F

from acutance.engine import Context, Update
from acutance.losses.pixel import Loss
from acutance.systems.deepdeblur.network.multiscale import MultiScaleNetwork
from acutance.training.tasks import ImageRestoration


class MultiScaleDeblurring(ImageRestoration):
    """The terms are `scale0` (the finest), `scale1` and so on. `more_losses` and validation see only the finest."""

    def __init__(
        self, network: MultiScaleNetwork, loss: Loss = F.l1_loss, more_losses: Mapping[str, Loss] | None = None
    ) -> None:
        super().__init__(network, {"scale0": loss, **(more_losses or {})})
        self.network, self._loss = network, loss

    def updates(self, batch: Sequence[Tensor], context: Context) -> Iterator[Update]:
        source, target = batch
        results, targets = self.network.restore_scales(source), self.network.pyramid(target)
        terms = self._terms(results[0], target)
        shown = {"input": source, "result": results[0].detach(), "target": target}
        for level in range(1, len(results)):
            terms[f"scale{level}"] = self._loss(results[level], targets[level])
            shown[f"result at 1/{2**level}"] = results[level].detach()
        yield Update({"network": terms}, images=lambda: shown)
