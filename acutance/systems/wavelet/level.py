"""Coding one level's details, given the coarser levels and the prediction. All values are in steps."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from acutance.systems.wavelet.arithmetic import around, companded, halved, octaves, planes, slopes, total
from acutance.systems.wavelet.guides import GUIDES, Guides
from acutance.systems.wavelet.layers import Conv, Head, Residual
from acutance.systems.wavelet.setting import Exchange, Setting
from acutance.systems.wavelet.transform import DETAILS, PASSES

KINDS = 5
"""The levels that the networks can tell apart."""
_LOW_SIGNALS = 11
_LUMA_PASSES = 4
_OUTPUTS = (5 + GUIDES,) * _LUMA_PASSES + (6, 6)
"""For each detail of a pass."""


@dataclass(frozen=True)
class Given:
    """What the decoder has before a level's symbols."""

    change: Tensor
    """The low band, less the prediction's."""
    low: Tensor
    details: Tensor
    """Both are the prediction's."""
    guides: Guides
    side: Tensor
    """What the motion and the frame buffer tell. The first channel is 0 where nothing has moved."""
    facts: Tensor
    coarser: Tensor | None
    """The features of the level before."""


class Level(nn.Module):
    """Gives each detail a mean, a mask and a distribution, pass by pass, and at last corrects them all.

    Where nothing has moved and nothing is sent, it adds exactly 0, so a still scene cannot drift.
    """

    def __init__(self, width: int, blocks: int, coarser: int, side: int, mask: bool) -> None:
        super().__init__()
        self._mask = mask
        self.low, self.entry = Conv(2 * _LOW_SIGNALS, width, 2, 0.37, stride=2), Conv(2 * DETAILS, width, gain=0.33)
        self.side, self.facts = Conv(side + 2 * GUIDES, width, gain=0.5), Conv(Setting.FACTS + KINDS, width, gain=0.5)
        self.coarser = Conv(coarser, 4 * width, gain=0.5)
        self.blocks = nn.Sequential(*(Residual(width) for _ in range(blocks)))
        self.heads = nn.ModuleList(
            Head(width, outputs * count) for count, outputs in zip(PASSES, _OUTPUTS, strict=True)
        )
        self.seen = nn.ModuleList(
            Conv(2 * count + GUIDES * (number < _LUMA_PASSES), width, 3, gain=0.5)
            for number, count in enumerate(PASSES)
        )
        self.correct = Head(width, DETAILS)

    def forward(self, residual: Tensor | None, given: Given, exchange: Exchange) -> tuple[Tensor, Tensor, Tensor]:
        """The details less the prediction's, the features, and from 0 to 1 whether anything happens at each place."""
        change = given.change.detach()
        edges = slopes(change)
        likeness = given.guides.likeness(edges[:, ::3])
        features = self._features(given, edges, likeness)
        contrast = around(halved(edges[:, :1].abs() + edges[:, 3:4].abs())) / 16
        active = (16 * contrast + 2 * given.side[:, :1].detach()).clamp(max=1)
        reach, level = active / 4 + contrast / 8, octaves(contrast)
        tints = _tints(edges)

        decoded: list[Tensor] = []
        sent = torch.zeros_like(active)
        residuals = [None] * len(PASSES) if residual is None else residual.split(PASSES, dim=1)
        passes = zip(self.heads, self.seen, given.details.split(PASSES, dim=1), residuals, strict=True)
        for number, (head, seen, predicted, wanted) in enumerate(passes):
            outputs = planes(head(features), change).unflatten(1, (_OUTPUTS[number], -1))
            odds, spread, lean, mean, mask, *more = outputs.unbind(1)
            mean = mean * reach
            if self._mask:
                mean = mean + mask * predicted * (active / 4)
            if is_luma := number < _LUMA_PASSES:
                guides = given.guides.details[:, :, 3 * number : 3 * number + 3]
                mean = mean + total((torch.stack(more, 1) + likeness[:, :, None]) * guides, 1) * (active / 4)
            else:
                luma = torch.cat(decoded[2 * number - 8 : 2 * number - 6], dim=1).detach()
                mean = mean + (more[0] + 0.5) * (tints[:, :, None] * luma[:, None]).flatten(1, 2)
            odds = 4 * odds + (lean + 0.5) * octaves(predicted) + (2 * level - 6)
            symbols = exchange.rounded(None if wanted is None else wanted - mean, odds, spread + (level - 1))
            signals = companded(symbols)
            if is_luma:
                agreement = total(symbols.detach()[:, None] * guides, 2) / (total(guides * guides, 2) + 1)
                signals = torch.cat([signals, 4 * agreement.float().clamp(-1, 1)], dim=1)
            features = seen(signals, spare=True).add_(features)
            sent = sent + symbols.detach().abs().sum(1, keepdim=True)
            decoded.append(mean + symbols)
        active = (active + around(sent)).clamp(max=1)
        return torch.cat(decoded, dim=1) + planes(self.correct(features), change) * (active / 8), features, active

    def _features(self, given: Given, edges: Tensor, likeness: Tensor) -> Tensor:
        low = torch.cat([2 * given.change.detach(), 2 * edges, slopes(given.low[:, :1].detach())], dim=1)
        side = torch.cat([given.side, 4 * likeness, given.guides.strengths() / 2], dim=1)
        features = self.low(companded(low)).add_(self.entry(companded(4 * given.details.detach())))
        features = features.add_(self.side(side)).add_(self.facts(given.facts))
        if given.coarser is not None:
            rows, columns = features.shape[-2:]
            features = features + F.pixel_shuffle(self.coarser(given.coarser), 2)[..., :rows, :columns] / 2
        return self.blocks(features)


def _tints(edges: Tensor) -> Tensor:
    """How much each chroma has changed with the luma near each place, in the low band: a regression's slopes."""
    across, down = edges.chunk(2, dim=1)
    sums = around(halved(across * across[:, :1] + down * down[:, :1]))
    return sums[:, 1:] / (sums[:, :1] + 2)
