"""Zhang et al., "The Unreasonable Effectiveness of Deep Features as a Perceptual Metric", CVPR 2018."""

import sys
import warnings
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from acutance.errors import UserError, listed
from acutance.metrics.scores import require_side
from acutance.models.pickles import read_pickled

SMALLEST_SIDES = {"alex": 31, "vgg": 16}


class PerceptualDistance:
    """LPIPS, from the `lpips` package, for pixels in 0..1. Called, it is a loss: the mean over a batch.

    `backbone` is `alex` or `vgg`. Its ImageNet weights are torchvision's download, or those in the file `weights`.
    Without either this raises, and never runs a random backbone.

    Example:
        task = Supervised(network, losses={"l1": F.l1_loss, "lpips": PerceptualDistance("vgg")})
    """

    def __init__(self, backbone: str = "alex", weights: str | Path | None = None) -> None:
        import lpips  # slow to import

        if backbone not in SMALLEST_SIDES:
            raise ValueError(f"backbone is {backbone!r}, but must be one of {', '.join(SMALLEST_SIDES)}")
        self.backbone = backbone
        tensors = _download(backbone) if weights is None else _read(Path(weights))
        # The package draws a random backbone first, which must not move the run's own random numbers.
        with torch.random.fork_rng([]), warnings.catch_warnings(action="ignore"):
            self._network = lpips.LPIPS(net=backbone, pnet_rand=True, verbose=False).requires_grad_(False)
        layers = {f"features.{key.partition('.')[2]}": value for key, value in self._network.net.state_dict().items()}
        unfit = [key for key, layer in layers.items() if getattr(tensors.get(key), "shape", None) != layer.shape]
        if unfit:
            raise UserError(
                f"{weights} is not torchvision's state dict for the LPIPS backbone {backbone}. These are missing, or "
                f"have another shape:{listed(unfit, most=4)}"
            )
        for key, layer in layers.items():
            layer.copy_(tensors[key])

    def __call__(self, result: Tensor, reference: Tensor) -> Tensor:
        return self.each(result, reference).mean()

    def each(self, result: Tensor, reference: Tensor) -> Tensor:
        """One distance an image, in fp32."""
        require_side(result, SMALLEST_SIDES[self.backbone], f"LPIPS with {self.backbone}")
        with torch.autocast(result.device.type, enabled=False):
            pair = (2 * images.float().expand(-1, 3, -1, -1) - 1 for images in (result, reference))
            return self._network.to(result.device)(*pair).flatten()


def _download(backbone: str) -> Mapping[str, Any]:
    from torchvision import models

    source = {"alex": models.AlexNet_Weights, "vgg": models.VGG16_Weights}[backbone].IMAGENET1K_V1
    try:
        with redirect_stdout(sys.stderr):
            return source.get_state_dict(check_hash=True, weights_only=True)
    except (OSError, RuntimeError) as error:
        raise UserError(
            f"LPIPS needs the ImageNet weights of its backbone, and they could not be downloaded ({error}). "
            f"Fetch {source.url} elsewhere, and name the file with --lpips.weights."
        ) from None


def _read(path: Path) -> Mapping[str, Any]:
    if not path.is_file():
        raise UserError(f"{path} does not exist. Name the file that holds the LPIPS backbone's ImageNet weights.")
    if path.suffix != ".safetensors":
        return read_pickled(path, "Copy it again.")
    try:
        return safetensors.torch.load_file(path)
    except safetensors.SafetensorError as error:
        raise UserError(f"{path} is damaged or cut short ({error}). Copy it again.") from None
