"""Li et al., "D2C-SR: A Divergence to Convergence Approach for Real-World Image Super-Resolution", ECCV 2022."""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from acutance.models.fused import convolved, plus_convolved
from acutance.models.network import ImageNetwork, RepeatedBlock, at_least_fp32, channels_last, require_sizes
from acutance.models.planes import planar, shuffled
from acutance.models.published_keys import count_matches, rename, size_of
from acutance.models.strips import for_strips, goes_in_strips, in_strips

_MEAN_COLOUR = (0.4488, 0.4371, 0.4040)
_UPSAMPLING = {2: (2,), 3: (3,), 4: (2, 2), 8: (2, 2, 2)}
_THEIR_LEAVES = ("11", "12", "21", "22")
_THEIR_NAMES = {
    r"convergence\.layers\.(\d)": r"fusion_final.\1.conv",
    r"divergence\.(.+)": r"\1",
    "subtract_mean": "sub_mean",
    "embed": "head.0",
    **{rf"parents\.{index}": f"body{index + 1}" for index in range(2)},
    **{
        rf"leaves\.{index}\.{ours}": theirs
        for index, leaf in enumerate(_THEIR_LEAVES)
        for ours, theirs in {
            "trunk": f"body{leaf}",
            "join_parent": f"res_conv{2 * index + 1}",
            "join_root": f"res_conv{2 * index + 2}",
            "upsample": f"tail{leaf}.0",
            "to_colour": f"tail{leaf}.1",
        }.items()
    },
    "layers": "body",
    "first": "body.0",
    "second": "body.2",
    "squeeze": "body.3.conv_du.0",
    "excite": "body.3.conv_du.2",
}


class D2CSR(ImageNetwork):
    """`divergence` makes four branches, and `convergence` fuses them. The defaults are the published size at x4.

    Args:
        blocks: channel-attention blocks a group.
        reduction: the width over that of the attention's inner layer.
        blend_width: the convergence network's width.
        direct: each branch ends in one convolution and a pixel shuffle (Shi et al., CVPR 2016). The paper's
            upsampler is linear too, and at x4 costs a small network more than all its other layers.
    """

    architecture = "d2csr"
    works_in_strips = True
    published_parts = ("state_dict_D", "state_dict_C")

    def __init__(
        self,
        scale: int = 4,
        width: int = 64,
        blocks: int = 4,
        reduction: int = 16,
        blend_width: int = 64,
        direct: bool = False,
    ) -> None:
        super().__init__()
        require_sizes(
            width=(width, 1, 1024),
            blocks=(blocks, 1, 64),
            reduction=(reduction, 1, width),
            blend_width=(blend_width, 1, 1024),
        )
        if scale not in _UPSAMPLING:
            raise ValueError(f"scale is {scale}, but must be 2, 3, 4 or 8")
        self.scale = scale
        self.divergence = _Divergence(scale, width, blocks, width // reduction, direct)
        self.convergence = _Convergence(blend_width)

    def transform(self, images: Tensor) -> Tensor:
        def fused(*branches: Tensor) -> Any:
            return self.convergence(torch.stack(branches))[0]

        return in_strips(fused, *self.divergence.branches(images), reach=len(self.convergence.layers), depth=10)

    @torch.no_grad()
    def start_as_identity(self) -> None:
        """Carry the colours through, so that each branch starts as the input with its pixels repeated."""
        blocks = [block for block in self.modules() if isinstance(block, _AttentionBlock)]
        # Filters that ignore brightness see edges from the first step.
        for layer in (self.divergence.embed, *(block.first for block in blocks)):
            layer.weight.sub_(layer.weight.mean((2, 3), keepdim=True))
        # At torch's default size the blocks are so faint that a short run learns only a linear filter.
        for layer in (layer for block in blocks for layer in (block.first, block.second)):
            layer.weight.mul_(3)
        nn.init.dirac_(self.divergence.embed.weight[:3])
        for name, parameter in self.divergence.named_parameters():
            if name.endswith("bias") and "mean" not in name:
                parameter.zero_()
        for leaf in self.divergence.leaves:
            assert isinstance(leaf, _Leaf)
            leaf.join_root.weight.mul_(0.1)
            for widen in (layer for layer in leaf.upsample if isinstance(layer, nn.Conv2d)):
                copies = widen.weight.unflatten(0, (3 if leaf.is_direct else widen.in_channels, -1))
                copies[:3] = nn.init.dirac_(copies[:3, 0].clone())[:, None]
            if isinstance(leaf.to_colour, nn.Conv2d):
                nn.init.dirac_(leaf.to_colour.weight)

    @classmethod
    def published_config(cls, tensors: Mapping[str, Tensor]) -> dict[str, Any] | None:
        if not any(key.startswith(("tail11.", "fusion_final.")) for key in tensors):
            return None
        width = size_of(tensors, r"(head\.0|res_conv\d)\.weight")
        widened = size_of(tensors, r"tail\d\d\.0\.0\.weight")
        scale = 3 if widened == 9 * width else 2 ** max(1, count_matches(tensors, r"tail\d\d\.0\.(\d+)\."))
        is_direct = widened in (12, 27, 48, 192) and not count_matches(tensors, r"tail(\d\d)\.1\.")
        return {
            **({"scale": math.isqrt(widened // 3), "direct": True} if is_direct else {"scale": scale}),
            "width": width,
            "blocks": max(1, count_matches(tensors, r"body\d+\.0\.body\.(\d+)\.body\.")),
            "reduction": width // max(1, size_of(tensors, r".*\.conv_du\.0\.weight")),
            "blend_width": size_of(tensors, r"fusion_final\.[01]\.conv\.weight"),
        }

    @classmethod
    def published_key(cls, key: str) -> str:
        return rename(key, _THEIR_NAMES)


class _Divergence(nn.Module):
    """A tree: two parents grow from the embedded image, and two leaves from each parent."""

    def __init__(self, scale: int, width: int, blocks: int, inner: int, direct: bool) -> None:
        super().__init__()
        self.subtract_mean, self.add_mean = _colour_shift(-1), _colour_shift(1)
        self.embed = _convolution(3, width)
        self.parents: Any = nn.ModuleList(_Trunk(width, blocks, inner) for _ in range(2))
        self.leaves: Any = nn.ModuleList(_Leaf(scale, width, blocks, inner, direct) for _ in range(4))

    def forward(self, images: Tensor) -> Tensor:
        """The branches, (4, batch, 3, height, width) at the large size."""
        return torch.stack(list(self.branches(images)))

    def branches(self, images: Tensor) -> Iterator[Tensor]:
        root = convolved(self.embed, channels_last(_shifted(self.subtract_mean, images)))
        for index, trunk in enumerate(self.parents):
            parent = convolved(trunk.last, trunk.grouped(root))
            for leaf in self.leaves[2 * index : 2 * index + 2]:
                yield in_strips(
                    partial(self._branch, leaf), leaf(parent, root), reach=1 if leaf.is_direct else len(leaf.upsample)
                )

    def _branch(self, leaf: "_Leaf", features: Tensor) -> Tensor:
        if leaf.is_direct:
            return _shifted(
                self.add_mean, shuffled(convolved(leaf.upsample[0], features), leaf.upsample[1].upscale_factor)
            )
        return _shifted(self.add_mean, leaf.to_colour(leaf.upsample(features)))


class _Leaf(nn.Module):
    def __init__(self, scale: int, width: int, blocks: int, inner: int, direct: bool) -> None:
        super().__init__()
        self.is_direct = direct
        self.trunk = _Trunk(width, blocks, inner)
        self.join_parent, self.join_root = _convolution(width, width), _convolution(width, width)
        self.upsample: Any = nn.Sequential()
        for factor in (scale,) if direct else _UPSAMPLING[scale]:
            self.upsample.extend([_convolution(width, factor**2 * (3 if direct else width)), nn.PixelShuffle(factor)])
        self.to_colour = nn.Identity() if direct else _convolution(width, 3)

    def forward(self, parent: Tensor, root: Tensor) -> Tensor:
        """The features, before they are enlarged."""
        changed = convolved(self.trunk.last, self.trunk.grouped(parent))
        features = plus_convolved(parent, self.join_parent, changed)
        del changed
        return plus_convolved(root, self.join_root, features)


class _Trunk(nn.Sequential):
    def __init__(self, width: int, blocks: int, inner: int) -> None:
        super().__init__(_Group(width, blocks, inner), _Group(width, blocks, inner), _convolution(width, width))

    @property
    def last(self) -> Any:
        return self[2]

    def grouped(self, features: Tensor) -> Any:
        return self[1](self[0](features))


class _Group(nn.Module):
    def __init__(self, width: int, blocks: int, inner: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(*(_AttentionBlock(width, inner) for _ in range(blocks)), _convolution(width, width))

    def forward(self, features: Tensor) -> Tensor:
        changed = features
        *blocks, last = self.layers
        for block in blocks:
            changed = block(changed)
        assert isinstance(last, nn.Conv2d)
        return plus_convolved(features, last, changed)


class _AttentionBlock(RepeatedBlock):
    def __init__(self, width: int, inner: int) -> None:
        super().__init__()
        self.first, self.second = _convolution(width, width), _convolution(width, width)
        self.squeeze, self.excite = nn.Conv2d(width, inner, 1), nn.Conv2d(inner, width, 1)

    def forward(self, features: Tensor) -> Tensor:
        change = convolved(self.second, convolved(self.first, features, 0))
        if not goes_in_strips(change):
            return features + change * self._gates(change.mean((2, 3), keepdim=True))
        sums = for_strips(lambda rows: rows.sum((2, 3), keepdim=True, dtype=torch.float32), change, depth=8)
        gates = self._gates(torch.stack(sums).sum(0) / change[0, 0].numel())
        for_strips(lambda rows, given: torch.addcmul(given, rows, gates, out=rows), change, features, depth=8)
        return change

    def _gates(self, means: Tensor) -> Any:
        return self.excite(self.squeeze(means).relu_()).sigmoid()


class _Convergence(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        sizes = ((12, width), (width, width), (width, 4))
        self.layers: Any = nn.ModuleList(nn.Conv2d(*size, 3, padding=1, bias=False) for size in sizes)

    def forward(self, branches: Tensor) -> tuple[Tensor, Tensor]:
        """The fused image, and each branch's weight in it, (4, batch, 1, height, width)."""
        features = channels_last(branches.transpose(0, 1).flatten(1, 2))
        for layer in self.layers:
            features = convolved(layer, features, 0)
        # In half precision the weights would not sum to 1, and the image's brightness would ripple.
        weights = planar(at_least_fp32(features)).softmax(1).transpose(0, 1).unsqueeze(2)
        return (branches * weights).sum(0), weights


def _convolution(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1)


def _colour_shift(sign: int) -> nn.Conv2d:
    shift = nn.Conv2d(3, 3, 1)
    # From plain values, since `torch.eye` in an outline would import the compiler.
    shift.weight = nn.Parameter(torch.tensor(np.eye(3, dtype=np.float32)).view(3, 3, 1, 1))
    shift.bias = nn.Parameter(torch.tensor([sign * mean for mean in _MEAN_COLOUR]))
    return shift


def _shifted(layer: nn.Conv2d, images: Tensor) -> Tensor:
    """In full precision, since bf16 holds fewer levels than an 8-bit image has."""
    with torch.autocast(images.device.type, enabled=False):
        if not goes_in_strips(images := at_least_fp32(images)):
            return planar(layer(channels_last(images)))
        assert layer.bias is not None
        (red, green, blue), mixing = planar(images)[0], layer.weight.unbind(1)
        return (
            (mixing[0] * red).addcmul_(mixing[1], green).addcmul_(mixing[2], blue).add_(layer.bias[:, None, None])[None]
        )
