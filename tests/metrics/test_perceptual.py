from copy import deepcopy

import lpips
import pytest
import pytorch_msssim
import safetensors.torch
import torch
from torchvision import models

from acutance.errors import UserError
from acutance.media.pixels import to_tensor
from acutance.metrics import LPIPS, MSSSIM, PerceptualDistance
from support import photographs


def noisy_pair(height, width):
    torch.manual_seed(0)
    target = torch.stack([to_tensor(image) for image in photographs(height, width)])
    return ((target + 0.1 * torch.randn_like(target)).clamp(0, 1) * 255).round() / 255, target


def test_ms_ssim_is_pytorch_msssims():
    result, target = noisy_pair(176, 192)
    (metric := MSSSIM()).update((result, target))
    assert metric.compute() == pytest.approx(pytorch_msssim.ms_ssim(result, target, data_range=1).item(), abs=1e-5)
    metric.update((result[..., :161, :163], target[..., :161, :163]))
    with pytest.raises(UserError, match="five scales, needs images of at least 161x161, and one is 192x160"):
        metric.update((result[..., :160, :], target[..., :160, :]))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("backbone", "layout"), [("alex", "A"), ("vgg", "D")])
def test_lpips_is_the_packages_own_with_the_same_backbone(tmp_path, monkeypatch, backbone, layout):
    features = models.alexnet().features if backbone == "alex" else models.vgg.make_layers(models.vgg.cfgs[layout])
    holder = torch.nn.ModuleDict({"features": features})
    monkeypatch.setattr(models, "alexnet" if backbone == "alex" else "vgg16", lambda pretrained: holder)
    theirs, pair = lpips.LPIPS(net=backbone, verbose=False), noisy_pair(40, 48)
    expected = theirs(*pair, normalize=True).mean().item()
    safetensors.torch.save_file(holder.state_dict(), tmp_path / "backbone.safetensors")

    holder = torch.nn.ModuleDict({"features": deepcopy(features)})
    torch.nn.init.zeros_(holder.features[0].weight)
    metric = LPIPS("y", distance=PerceptualDistance(backbone, tmp_path / "backbone.safetensors"))
    with torch.autocast("cpu"):
        metric.update(pair)
    assert metric.compute() == pytest.approx(expected, rel=1e-5)


def test_the_download_and_a_file_give_the_same_loss_with_a_gradient(backbone_file, monkeypatch):
    monkeypatch.setattr(models.WeightsEnum, "get_state_dict", lambda *_, **__: torch.load(backbone_file))
    result, target = noisy_pair(32, 32)
    random_state = torch.get_rng_state()
    loss = PerceptualDistance()(result.requires_grad_(), target)
    assert torch.equal(torch.get_rng_state(), random_state)
    assert loss == PerceptualDistance("alex", backbone_file)(result, target) > 0
    assert torch.autograd.grad(loss, result)[0].abs().sum() > 0


def test_never_a_random_backbone(tmp_path, no_download):
    with pytest.raises(UserError, match=r"could not be downloaded.*--lpips.weights"):
        LPIPS()
    torch.save({"features.0.weight": torch.zeros(1)}, tmp_path / "other.pth")
    with pytest.raises(UserError, match="not torchvision's state dict"):
        PerceptualDistance("alex", tmp_path / "other.pth")
