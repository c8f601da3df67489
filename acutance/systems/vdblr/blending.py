"""The first and last layers of an aligned MTU, whose units work at half size and predict how to blend candidates."""

from functools import cached_property
from itertools import chain

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from acutance.models.filters import doubled, gradients, halved, smoothed, smoothed_twice
from acutance.models.fused import add_branch, convolved
from acutance.models.network import channels_last
from acutance.models.planes import logarithm, planar, repeated_across, shuffled
from acutance.models.strips import goes_in_strips, in_strips
from acutance.systems.vdblr.alignment import CANDIDATES, NEIGHBOURS, Alignment

_RESIDUAL = 3 * 2 * 2
BLEND_CHANNELS = _RESIDUAL + CANDIDATES
# Small changes of the weights move the result far, so the last layer learns more calmly than the others.
_STRENGTH = 0.3
# Variances below these are noise.
_LEAST_CONTRAST, _LEAST_ENERGY = 1e-4, 1e-5


class Candidates:
    """A frame, and what may be blended into it. Everything is measured in units of the local contrast."""

    def __init__(self, alignment: Alignment, previous_result: Tensor | None) -> None:
        self._alignment, self._frame = alignment, alignment.frame
        self._neighbours = [*alignment.neighbours, alignment.previous(previous_result)]
        self._motion = [alignment.grid.rows, *alignment.motion]
        half = in_strips(_detail_energy, self._frame, reach=4, multiple=2, depth=4)
        variance = doubled(doubled(smoothed_twice(halved(half)), half), self._frame)
        self._contrast = (variance + _LEAST_CONTRAST).sqrt()

    def embedded(self, pixels: nn.Conv2d, statistics: nn.Conv2d) -> Tensor:
        """By one layer for the pixels at full size, and one for statistics of them at half size."""
        whole_grey = self._alignment.source.mean(1, keepdim=True)

        def described(frame: Tensor, contrast: Tensor, coarse: Tensor, *more: Tensor) -> tuple[Tensor, ...]:
            grey, colours = frame.mean(1, keepdim=True), [one.to(frame) for one in more[:NEIGHBOURS]]
            samples = self._alignment.samples(whole_grey, *more[NEIGHBOURS:])
            seen = torch.cat((2 * (frame - coarse), *colours, *samples, 2 * grey - 1, logarithm(25 * contrast)), dim=1)
            neighbours = seen[:, 3 : 3 + 3 * NEIGHBOURS].unflatten(1, (NEIGHBOURS, 3)).mean(2)
            differences = neighbours, seen[:, 3 + 3 * NEIGHBOURS : -2].sub_(grey)
            disagreement = torch.cat([halved(one * one) for one in differences], dim=1)
            seen[:, :-2].mul_(0.4 / contrast)
            return convolved(pixels, channels_last(seen)), disagreement

        coarse = in_strips(_coarse, self._frame, reach=4, multiple=2, depth=4)
        maps = (self._frame, self._contrast, coarse, *self._neighbours, *self._motion)
        features, disagreement = in_strips(described, *maps, multiple=2, depth=2 * CANDIDATES)
        del maps, coarse
        sharpness = in_strips(_sharpness, self._frame, *self._neighbours, reach=2, multiple=2, depth=8)
        velocities = self._alignment.velocities
        return add_branch(features, statistics, _statistics, sharpness, disagreement, *velocities, reach=2).relu_()

    def blended(self, head: nn.Conv2d, features: Tensor) -> Tensor:
        """`head` predicts BLEND_CHANNELS at half size: a residual for each pixel, and a weight for each candidate."""
        maps = (self._frame, convolved(head, features), self._contrast)
        if goes_in_strips(self._frame):
            return in_strips(self._blended_one_by_one, *maps, *self._neighbours, *self._motion, multiple=2, depth=12)
        corrected, weights = _corrected(*maps)
        return corrected + (self._changes * F.interpolate(weights, scale_factor=2, mode="nearest")[:, :, None]).sum(1)

    @cached_property
    def _changes(self) -> Tensor:
        """All candidates, less the frame, for the several heads of training: (batch, CANDIDATES, 3, height, width)."""
        samples = self._alignment.samples(self._alignment.source, *self._motion)
        return torch.stack([*self._neighbours, *(sample - self._frame for sample in samples)], dim=1)

    def _blended_one_by_one(self, frame: Tensor, predicted: Tensor, contrast: Tensor, *more: Tensor) -> Tensor:
        result, weights = _corrected(frame, predicted, contrast)
        samples = self._alignment.samples(self._alignment.source, *more[NEIGHBOURS:])
        # Each sample counts less the frame, so that is taken away once for all.
        weights = torch.cat((weights, -weights[:, NEIGHBOURS:].sum(1, keepdim=True)), dim=1)
        rows = result.unflatten(2, (-1, 2))
        for change, weight in zip(chain(more[:NEIGHBOURS], samples, [frame]), weights.split(1, dim=1), strict=True):
            # Both rows of a cell take the same weights.
            rows.addcmul_(change.to(frame.dtype).view_as(rows), repeated_across(weight)[:, :, :, None])
        return result


class CandidateEmbedding(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.pixels = nn.Conv2d(5 + 2 * NEIGHBOURS + CANDIDATES, width, 2, stride=2)
        self.statistics = nn.Conv2d(13 + NEIGHBOURS + CANDIDATES, width, 1)

    def forward(self, candidates: Candidates) -> Tensor:
        return candidates.embedded(self.pixels, self.statistics)


def _corrected(frame: Tensor, predicted: Tensor, contrast: Tensor) -> tuple[Tensor, Tensor]:
    """The frame with its residual, and the candidates' weights."""
    residual, weights = (_STRENGTH * planar(predicted.to(frame.dtype))).split((_RESIDUAL, CANDIDATES), dim=1)
    return frame + shuffled(residual, 2) * (2 * contrast), weights


def _coarse(frame: Tensor) -> Tensor:
    return doubled(smoothed(halved(frame)), frame)


def _detail_energy(frame: Tensor) -> Tensor:
    return halved((frame - _coarse(frame)).square().mean(1, keepdim=True))


def _sharpness(frame: Tensor, *neighbours: Tensor) -> Tensor:
    """At half size, the squares of each frame's fine detail, and the products of the middle one's gradients."""
    grey = frame.mean(1, keepdim=True)
    greys = torch.cat([grey, *(grey + one.to(frame).mean(1, keepdim=True) for one in neighbours)], dim=1)
    fine = greys - smoothed(greys)
    dx, dy = gradients(torch.cat((grey, 2 * fine[:, :1]), dim=1))
    return torch.cat([halved(one * other) for one, other in ((fine, fine), (dx, dx), (dy, dy), (dx, dy))], dim=1)


def _statistics(sharpness: Tensor, disagreement: Tensor, *velocities: Tensor) -> Tensor:
    """Which frame is the sharpest, which candidates agree, and whether detail is missing along the motion.

    Each is the logarithm of a local mean square, which layers of ReLUs would take long to learn.
    """
    squares = smoothed_twice(torch.cat((sharpness, disagreement), dim=1))
    sharpness, xx, yy, xy, disagreement = squares.split((1 + NEIGHBOURS, 2, 2, 2, CANDIDATES), dim=1)
    speeds = [velocity.square().sum(1, keepdim=True) for velocity in velocities]
    along = [
        (velocity[:, :1].square() * xx + 2 * velocity[:, :1] * velocity[:, 1:] * xy + velocity[:, 1:].square() * yy)
        / (speed + 0.25)
        for velocity, speed in zip(velocities[:2], speeds, strict=False)
    ]
    own, others, energies = (
        logarithm(part + _LEAST_ENERGY)
        for part in (sharpness[:, :1], sharpness[:, 1:], torch.cat((disagreement, *along), dim=1))
    )
    directions = [velocity * (speed + 16) ** -0.25 / 4 for velocity, speed in zip(velocities[:2], speeds, strict=False)]
    pace = logarithm(torch.cat(speeds, dim=1) + 1) / 3 - 1
    described = (own / 3 + 2.5, others - own, (energies - own) / 2 - 1, *directions, pace)
    return channels_last(torch.cat(described, dim=1))
