"""Zhang et al., "The Unreasonable Effectiveness of Deep Features as a Perceptual Metric", CVPR 2018."""

import warnings
from pathlib import Path

import torch
from torch import Tensor

from acutance.metrics.backbones import load_backbone
from acutance.metrics.scores import require_side

SMALLEST_SIDES = {"alex": 31, "vgg": 16}


class PerceptualDistance:
    """LPIPS, from the `lpips` package, for pixels in 0..1. Called, it is a loss: the mean over a batch.

    `backbone` is `alex` or `vgg`. Its ImageNet weights are downloaded on first use, or are those in the file `weights`.
    Without either this raises, and never runs a random backbone.

    Example:
        task = Supervised(network, losses={"l1": F.l1_loss, "lpips": PerceptualDistance("vgg")})
    """

    def __init__(self, backbone: str = "alex", weights: str | Path | None = None) -> None:
        import lpips  # slow to import

        if backbone not in SMALLEST_SIDES:
            raise ValueError(f"backbone is {backbone!r}, but must be one of {', '.join(SMALLEST_SIDES)}")
        self.backbone = backbone
        # The package draws a random backbone first, which must not move the run's own random numbers.
        with torch.random.fork_rng([]), warnings.catch_warnings(action="ignore"):
            self._network = lpips.LPIPS(net=backbone, pnet_rand=True, verbose=False).requires_grad_(False)
        layers = {f"features.{key.partition('.')[2]}": value for key, value in self._network.net.state_dict().items()}
        load_backbone(layers, backbone, weights)

    def __call__(self, result: Tensor, reference: Tensor) -> Tensor:
        return self.each(result, reference).mean()

    def each(self, result: Tensor, reference: Tensor) -> Tensor:
        """One distance an image, in fp32."""
        require_side(result, SMALLEST_SIDES[self.backbone], f"LPIPS with {self.backbone}")
        with torch.autocast(result.device.type, enabled=False):
            pair = (2 * images.float().expand(-1, 3, -1, -1) - 1 for images in (result, reference))
            return self._network.to(result.device)(*pair).flatten()
