"""The fixed transforms: opponent colours, and the 9/7 wavelet of Cohen, Daubechies and Feauveau (1992).

Both keep a signal's energy, or nearly, so one step size suits all coefficients.
"""

import math

import torch
from torch import Tensor

from acutance.models.devices import constant
from acutance.systems.wavelet.arithmetic import is_exact, padded_to, separably

DETAILS = 36
"""A level's channels: those of 4x4 pixels that the next level does not take. The first third are the luma's."""
_LIFTS = ((-1.586134342059924, -0.052980118572961), (0.882911075530934, 0.443506852043971))
_GAIN = 1.149604398860241
_LUMA, _RED_BLUE, _GREEN = (1 / math.sqrt(energy) for energy in (3, 2, 6))
_DEEPEST_SIDE, _PLANE_PIXELS = 4, 2**18

# A detail is (colour, band, row, column). Those coded together lie apart, so that each has neighbours to go by.
_PLACES = ((0, 0), (1, 1), (0, 1), (1, 0))
_TURNS = ((0, 1, 2, 3), (1, 0, 3, 2), (2, 3, 0, 1))
_LUMA_ORDER = [(band, *_PLACES[_TURNS[band][turn]]) for turn in range(4) for band in range(3)]
_ORDER = tuple(
    12 * colour + 4 * band + 2 * row + column
    for colour, members in [(0, slice(12)), (1, slice(6)), (2, slice(6)), (1, slice(6, 12)), (2, slice(6, 12))]
    for band, row, column in _LUMA_ORDER[members]
)
_BACK = tuple(sorted(range(DETAILS), key=_ORDER.__getitem__))
PASSES = (3, 3, 3, 3, 12, 12)
"""The channels of each pass. A chroma pass has both colours at the places of two luma passes."""


def to_opponent(image: Tensor) -> Tensor:
    red, green, blue = image.unbind(1)
    ends = red + blue
    return torch.stack([(ends + green - 1.5) * _LUMA, (red - blue) * _RED_BLUE, (ends - 2 * green) * _GREEN], dim=1)


def to_luma(image: Tensor) -> Tensor:
    """The first channel of `to_opponent`."""
    red, green, blue = image.split(1, dim=1)
    return (red + blue + green - 1.5) * _LUMA


def to_rgb(change: Tensor) -> Tensor:
    """Of a difference between two images."""
    luma, red_blue, green = change.unbind(1)
    luma, red_blue, green = luma * _LUMA, red_blue * _RED_BLUE, green * _GREEN
    ends = luma + green
    return torch.stack([ends + red_blue, luma - 2 * green, ends - red_blue], dim=1)


def pyramid(image: Tensor) -> list[tuple[Tensor, Tensor]]:
    """From fine to coarse, each level's low band and details, down to a few pixels."""
    levels = [split(image)]
    while max(levels[-1][0].shape[-2:]) > _DEEPEST_SIDE:
        levels.append(split(levels[-1][0]))
    return levels


def split(image: Tensor) -> tuple[Tensor, Tensor]:
    """The low band at half the size, and the details at a quarter. Of three colours, or of a luma alone."""
    if is_exact(image):
        return _split_in_place(padded_to(image, 4))
    bands = separably(_analyse, padded_to(image, 4))
    batch, colours, height, width = bands.shape
    quarters = bands.view(batch, colours, 2, height // 2, 2, width // 2).permute(2, 4, 0, 1, 3, 5).flatten(0, 1)
    low, details = quarters.split([1, 3])
    folded = details.reshape(3, batch, colours, height // 4, 2, width // 4, 2).permute(1, 2, 0, 4, 6, 3, 5)
    return low[0], _reordered(folded.flatten(1, 4), _ORDER[: colours * DETAILS // 3])


def merge(low: Tensor, details: Tensor) -> Tensor:
    """The inverse of `split`, with its padding."""
    if is_exact(low):
        return _merge_in_place(low, details)
    batch, _, rows, columns = details.shape
    unfolded = _reordered(details, _BACK).view(batch, 3, 3, 2, 2, rows, columns).permute(2, 0, 1, 5, 3, 6, 4)
    quarters = torch.cat([low[None], unfolded.reshape(3, *low.shape)]).unflatten(0, (2, 2))
    return separably(_synthesise, quarters.permute(2, 3, 0, 4, 1, 5).reshape(batch, 3, 4 * rows, 4 * columns))


def _split_in_place(image: Tensor) -> tuple[Tensor, Tensor]:
    """The same lifting steps as `_analyse`, on the four phases of one plane at a time, which stay in the cache."""
    batch, colours, height, width = image.shape
    low = image.new_empty(batch, colours, height // 2, width // 2)
    details = image.new_empty(batch, colours * DETAILS // 3, height // 4, width // 4)
    for samples, colour in _planes(image):
        phases = _phases(image[samples, colour]).contiguous()
        for axis in (0, 1):
            even, odd = phases.unbind(axis)
            for predict, update in _LIFTS:
                odd.add_(_with_neighbour(even, axis - 2, 1).mul_(predict))
                even.add_(_with_neighbour(odd, axis - 2, -1).mul_(update))
            even.mul_(_GAIN)
            odd.mul_(1 / _GAIN)
        low[samples, colour] = phases[0, 0]
        details[samples].index_copy_(1, _channels_of(colour), _cells(phases).flatten(1, 3))
    return low, details


def _merge_in_place(low: Tensor, details: Tensor) -> Tensor:
    batch, colours, height, width = low.shape
    image = low.new_empty(batch, colours, 2 * height, 2 * width)
    for samples, colour in _planes(image):
        phases = low.new_empty(2, 2, *low[samples, colour].shape)
        phases[0, 0] = low[samples, colour]
        _cells(phases).copy_(details[samples].index_select(1, _channels_of(colour)).unflatten(1, (3, 2, 2)))
        for axis in (0, 1):
            even, odd = phases.unbind(axis)
            even.mul_(1 / _GAIN)
            odd.mul_(_GAIN)
            for predict, update in reversed(_LIFTS):
                even.sub_(_with_neighbour(odd, axis - 2, -1).mul_(update))
                odd.sub_(_with_neighbour(even, axis - 2, 1).mul_(predict))
        _phases(image[samples, colour]).copy_(phases)
    return image


def _planes(image: Tensor) -> list[tuple[slice, int]]:
    """Small ones go through together."""
    batch, colours, height, width = image.shape
    step = max(1, _PLANE_PIXELS // (height * width))
    return [(slice(start, start + step), colour) for start in range(0, batch, step) for colour in range(colours)]


def _phases(planes: Tensor) -> Tensor:
    """A view of (batch, height, width) as (2, 2, batch, height / 2, width / 2)."""
    return planes.unflatten(2, (-1, 2)).unflatten(1, (-1, 2)).permute(2, 4, 0, 1, 3)


def _cells(phases: Tensor) -> Tensor:
    """A view of the three high bands as (batch, band, row, column, height / 4, width / 4)."""
    return phases.flatten(0, 1)[1:].unflatten(3, (-1, 2)).unflatten(2, (-1, 2)).permute(1, 0, 3, 5, 2, 4)


def _channels_of(colour: int) -> Tensor:
    """Where its details lie among all. The luma's come first, so a luma alone has them in the same places."""
    return constant(_BACK[12 * colour : 12 * colour + 12], torch.long, torch.device("cpu"))


def _with_neighbour(values: Tensor, axis: int, side: int) -> Tensor:
    """Each plus the next along `axis`, or with a `side` of -1 the previous. An edge is its own neighbour."""
    sums, inner = torch.empty_like(values), values.shape[axis] - 1
    edge = inner if side > 0 else 0
    torch.add(values.narrow(axis, 0, inner), values.narrow(axis, 1, inner), out=sums.narrow(axis, int(side < 0), inner))
    torch.mul(values.narrow(axis, edge, 1), 2, out=sums.narrow(axis, edge, 1))
    return sums


def _reordered(details: Tensor, channels: tuple[int, ...]) -> Tensor:
    return details[:, constant(channels, torch.long, details.device)]


def _analyse(values: Tensor) -> Tensor:
    even, odd = values[..., ::2, :], values[..., 1::2, :]
    for predict, update in _LIFTS:
        odd = odd + predict * _with_next(even)
        even = even + update * _with_previous(odd)
    return torch.cat([even * _GAIN, odd * (1 / _GAIN)], dim=-2)


def _synthesise(bands: Tensor) -> Tensor:
    even, odd = bands.chunk(2, dim=-2)
    even, odd = even * (1 / _GAIN), odd * _GAIN
    for predict, update in reversed(_LIFTS):
        even = even - update * _with_previous(odd)
        odd = odd - predict * _with_next(even)
    return torch.stack([even, odd], dim=-2).flatten(-3, -2)


def _with_next(rows: Tensor) -> Tensor:
    return rows + torch.cat([rows[..., 1:, :], rows[..., -1:, :]], dim=-2)


def _with_previous(rows: Tensor) -> Tensor:
    return rows + torch.cat([rows[..., :1, :], rows[..., :-1, :]], dim=-2)
