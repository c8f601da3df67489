"""Zamir et al., "Restormer: Efficient Transformer for High-Resolution Image Restoration", CVPR 2022."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from acutance.models.buffers import new_maps
from acutance.models.fused import add_branch, convolved
from acutance.models.lanes import map_jobs
from acutance.models.network import (
    ImageNetwork,
    RepeatedBlock,
    at_least_fp32,
    channels_last,
    is_exporting,
    require_sizes,
    white_noise,
)
from acutance.models.published_keys import count_matches, rename, size_of
from acutance.models.strips import Strip, for_strips, goes_in_strips, in_strips, strips_of

_EXPANSION = 2.66
_THEIR_LEVELS = ("encoder_level1", "encoder_level2", "encoder_level3", "latent")
_THEIR_NAMES = {
    "embed": "patch_embed.proj",
    **{rf"encoders\.{level}": name for level, name in enumerate(_THEIR_LEVELS)},
    **{rf"decoders\.{level}": f"decoder_level{level + 1}" for level in range(3)},
    **{rf"down\.{level}": f"down{level + 1}_{level + 2}.body.0" for level in range(3)},
    **{rf"up\.{level}": f"up{level + 2}_{level + 1}.body.0" for level in range(3)},
    **{rf"merge\.{level}": f"reduce_chan_level{level + 1}" for level in (1, 2)},
    "head": "output",
    "attention_norm": "norm1.body",
    "feed_forward_norm": "norm2.body",
    r"attention\.expand": "attention.qkv",
    r"attention\.spread": "attention.qkv_dwconv",
    "attention": "attn",
    "feed_forward": "ffn",
    "expand": "project_in",
    "spread": "dwconv",
    "project": "project_out",
}


class Restormer(ImageNetwork):
    """A four-level U of blocks whose attention is between channels. The defaults are the published denoiser's.

    Args:
        blocks, heads: for each level, from full size down.
        norm_bias: ordinary layer norms, in place of the bias-free ones that do not subtract the mean.
        expansion: a feed-forward layer's width over its block's.
    """

    architecture = "restormer"
    works_in_strips = True
    published_parts = ("params",)
    compile_from: ClassVar = {"cpu": 4e13}
    multiple = 8
    padding = "reflect"
    trained_on = white_noise(25)

    def __init__(
        self,
        channels: int = 3,
        width: int = 48,
        blocks: Sequence[int] = (4, 6, 6, 8),
        refinement: int = 4,
        heads: Sequence[int] = (1, 2, 4, 8),
        norm_bias: bool = False,
        expansion: float = _EXPANSION,
    ) -> None:
        super().__init__()
        require_sizes(width=(width, 2, 1024), refinement=(refinement, 0, 64), expansion=(expansion, 1, 16))
        if channels not in (1, 3) or width % 2 or len(blocks) != 4 or len(heads) != 4:
            raise ValueError("Restormer needs 1 or 3 channels, an even width, and blocks and heads for four levels")
        widths = [width * 2**level for level in range(4)]
        for level in range(4):
            require_sizes(blocks=(blocks[level], 1, 64), heads=(heads[level], 1, 1024))
            if widths[level] % heads[level]:
                raise ValueError(f"{heads[level]} heads cannot share {widths[level]} channels")
        self.channels = channels

        def stage(level: int, count: int, wide: int) -> nn.Sequential:
            return nn.Sequential(*(_Block(wide, heads[level], expansion, norm_bias) for _ in range(count)))

        self.embed = _convolution(channels, width, 3)
        self.encoders = nn.ModuleList(stage(level, blocks[level], widths[level]) for level in range(4))
        self.down = nn.ModuleList(_convolution(wide, wide // 2, 3) for wide in widths[:3])
        self.up = nn.ModuleList(_convolution(wide, 2 * wide, 3) for wide in widths[1:])
        # The first level keeps both halves of what it joins.
        self.merge = nn.ModuleList([nn.Identity(), *(_convolution(2 * wide, wide, 1) for wide in widths[1:3])])
        self.decoders = nn.ModuleList(stage(level, blocks[level], widths[max(level, 1)]) for level in range(3))
        self.refinement = stage(0, refinement, 2 * width)
        self.head = _convolution(2 * width, channels, 3)

    def transform(self, images: Tensor) -> Tensor:
        features = channels_last(convolved(self.embed, channels_last(images)))
        skips = []
        for level in range(3):
            skips.append(self.encoders[level](features))
            features = in_strips(partial(self._halved, level), skips[-1], reach=1, multiple=2)
        features = self.encoders[3](features)
        for level in (2, 1, 0):
            features = in_strips(
                partial(self._joined, level), features, skips.pop(), reach=1, depth=4 * features.shape[1]
            )
            features = self.decoders[level](features)
        return in_strips(lambda rows, given: given + self.head(rows), self.refinement(features), images, reach=1)

    def _halved(self, level: int, features: Tensor) -> Tensor:
        return channels_last(F.pixel_unshuffle(self.down[level](features), 2))

    def _joined(self, level: int, features: Tensor, skip: Tensor) -> Any:
        return self.merge[level](channels_last(torch.cat((F.pixel_shuffle(self.up[level](features), 2), skip), dim=1)))

    @torch.no_grad()
    def start_as_identity(self) -> None:
        self.head.weight.zero_()

    def published_tensors(self) -> dict[str, Tensor]:
        """spandrel knows a Restormer by a refinement block. One whose weights are zero changes nothing."""
        tensors = super().published_tensors()
        like = {key: value for key, value in tensors.items() if key.startswith("decoder_level1.0.")}
        idle = {key.replace("decoder_level1", "refinement"): torch.zeros_like(value) for key, value in like.items()}
        return idle | tensors

    @classmethod
    def published_config(cls, tensors: Mapping[str, Tensor]) -> dict[str, Any] | None:
        if not any(key.startswith(("encoder_level1.0.attn.", "latent.0.attn.")) for key in tensors):
            return None
        width = size_of(tensors, r"encoder_level1\.\d+\.(norm\d\.body|attn\.project_out)\.weight")
        hidden = {
            width * 2**level: size_of(tensors, rf"{name}\.\d+\.ffn\.project_out\.weight", axis=1, default=0)
            for level, name in enumerate(_THEIR_LEVELS)
        }
        is_published = all(size in (0, int(_EXPANSION * wide)) for wide, size in hidden.items())
        # Hidden widths are rounded down, so the smallest factor that reaches them all gives each exactly.
        smallest = max(math.ceil(1e6 * size / wide) / 1e6 for wide, size in hidden.items())
        return {
            "channels": size_of(tensors, r"output\.weight", default=3),
            "width": width,
            "blocks": [count_matches(tensors, rf"{name}\.(\d+)\.") for name in _THEIR_LEVELS],
            "refinement": count_matches(tensors, r"refinement\.(\d+)\."),
            "heads": [size_of(tensors, rf"{name}\.\d+\.attn\.temperature") for name in _THEIR_LEVELS],
            "norm_bias": any(key.endswith(".body.bias") for key in tensors),
            "expansion": _EXPANSION if is_published else smallest,
        }

    @classmethod
    def published_obstacle(cls, tensors: Mapping[str, Tensor]) -> str | None:
        if "skip_conv.weight" not in tensors and size_of(tensors, r"patch_embed\.proj\.weight", axis=1) != 6:
            return None
        return (
            "is Restormer's dual-pixel defocus model. It takes a sensor's left and right views as six channels, which "
            "no image file has. Use the authors' single_image_defocus_deblurring.pth."
        )

    @classmethod
    def published_key(cls, key: str) -> str:
        return rename(key, _THEIR_NAMES)


class _Block(RepeatedBlock):
    def __init__(self, width: int, heads: int, expansion: float, norm_bias: bool) -> None:
        super().__init__()
        self.attention_norm = _Norm(width, norm_bias)
        self.attention = _ChannelAttention(width, heads)
        self.feed_forward_norm = _Norm(width, norm_bias)
        self.feed_forward = _GatedFeedForward(width, int(expansion * width))

    def forward(self, features: Tensor) -> Tensor:
        """It may overwrite them."""
        if goes_in_strips(features):
            features = self.attention.added_in_strips(features, self.attention_norm)
        else:
            features = features + self.attention(self.attention_norm(features))
        depth = self.feed_forward.spread.out_channels
        return add_branch(features, self.feed_forward.project, self._gated, features, reach=1, depth=depth)

    def _gated(self, features: Tensor) -> Any:
        return self.feed_forward(self.feed_forward_norm(features))


class _Norm(nn.Module):
    """Over the channels of each pixel. Without a bias, the mean is not subtracted either."""

    def __init__(self, width: int, bias: bool) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))
        self.bias = nn.Parameter(torch.zeros(width)) if bias else None

    def forward(self, features: Tensor) -> Tensor:
        pixels = features.permute(0, 2, 3, 1)
        if self.bias is not None:
            return F.layer_norm(pixels, self.weight.shape, self.weight, self.bias).permute(0, 3, 1, 2)
        pixels = at_least_fp32(pixels)
        # Several times quicker than `var` over so short an axis.
        variance = (pixels - pixels.mean(-1, keepdim=True)).square().mean(-1, keepdim=True)
        return (pixels * (variance + 1e-5).rsqrt() * self.weight).permute(0, 3, 1, 2)


class _ChannelAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.temperature = nn.Parameter(torch.ones(heads, 1, 1))
        self.expand = _convolution(width, 3 * width, 1)
        self.spread = _convolution(3 * width, 3 * width, 3, groups=3 * width)
        self.project = _convolution(width, width, 1)
        # As the method is usually counted: the layers, and two products of attention.
        self.macs_per_pixel = 4 * width * width + 27 * width + 2 * width * width // heads

    def forward(self, features: Tensor) -> Tensor:
        batch, width, height, across = features.shape
        values, squares, products = self._summed(self.spread(self.expand(features)))
        return (values @ self._mixing(squares, products)).view(batch, height, across, width).permute(0, 3, 1, 2)

    def added_in_strips(self, features: Tensor, norm: nn.Module) -> Tensor:
        """Adds `forward(norm(features))` to them. The sums are over the whole image, so there are two passes.

        Between them, the values wait in half precision.
        """
        kept = new_maps(features.shape, torch.float16, interleaved=True)

        def summed(strip: Strip) -> list[Tensor]:
            values, *more = self._summed(strip.kept(self.spread(self.expand(norm(strip.seen(features))))))
            _pixels(strip.own(kept)).copy_(values[0])
            return more

        def add(rows: Tensor, values: Tensor) -> None:
            _pixels(rows).addmm_(_pixels(values).to(rows), mixing[0].to(rows))

        sums = map_jobs(summed, strips_of(features.shape, reach=1, depth=self.spread.out_channels))
        mixing = self._mixing(*(torch.stack(parts).sum(0) for parts in zip(*sums, strict=True)))
        for_strips(add, features, kept, depth=features.shape[1])
        return features

    def _summed(self, maps: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The values. And summed over all pixels, the squares of queries and keys, and their products."""
        (batch, _, height, across), width = maps.shape, self.project.in_channels
        columns = maps.permute(0, 2, 3, 1).reshape(batch, height * across, 3 * width)
        queries_and_keys, values = columns.split((2 * width, width), dim=2)
        # Sums over all pixels overflow fp16, and a blank image's lengths are 0 in it.
        with torch.autocast(maps.device.type, enabled=False):
            queries_and_keys = at_least_fp32(queries_and_keys)
            squares = _sum_over_pixels(queries_and_keys.square(), height, across)
            queries, keys = queries_and_keys.unflatten(2, (2, len(self.temperature), -1)).permute(2, 0, 3, 4, 1)
            return values, squares, queries @ keys.transpose(2, 3)

    def _mixing(self, squares: Tensor, products: Tensor) -> Tensor:
        """Mixing channels and projecting them are both linear, so one matrix does both in one pass over the pixels."""
        heads = len(self.temperature)
        with torch.autocast(squares.device.type, enabled=False):
            query_lengths, key_lengths = squares.clamp(min=1e-24).sqrt().unflatten(1, (2, heads, -1, 1)).unbind(1)
            weights = (self.temperature * products / query_lengths / key_lengths.transpose(2, 3)).softmax(-1)
            projection = self.project.weight.view(self.project.out_channels, heads, -1)
            return torch.einsum("ohi,bhij->bhjo", projection, weights).flatten(1, 2)


class _GatedFeedForward(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.expand = _convolution(width, 2 * hidden, 1)
        self.spread = _convolution(2 * hidden, 2 * hidden, 3, groups=2 * hidden)
        self.project = _convolution(hidden, width, 1)

    def forward(self, features: Tensor) -> Tensor:
        """All but `project`."""
        gate, content = self.spread(self.expand(features)).chunk(2, dim=1)
        return F.gelu(channels_last(gate)) * content


def _pixels(maps: Tensor) -> Tensor:
    """A view of one image as (pixels, channels)."""
    return maps[0].movedim(0, -1).view(-1, maps.shape[1])


def _sum_over_pixels(columns: Tensor, height: int, across: int) -> Tensor:
    """(batch, pixels, channels) to (batch, channels)."""
    if is_exporting():
        # ONNX Runtime adds one value at a time, and the rounding of a million in a row shows in the image.
        return columns.view(columns.shape[0], height, across, columns.shape[2]).sum(1).sum(1)
    return columns.sum(1)


def _convolution(inputs: int, outputs: int, kernel: int, groups: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, groups=groups, bias=False)
