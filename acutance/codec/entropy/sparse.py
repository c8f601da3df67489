"""The distribution of symbols that are mostly 0: as a cost to train on, and as the range coder's integer tables.

`odds` is log2 of the odds that a symbol is not 0. Its sign is then even, and its size less 1 has a Lomax distribution,
whose scale is 2 ** `spread`. That is a geometric one with a heavier tail, since a scale is never known well.
"""

import math
from dataclasses import dataclass
from decimal import Context, Decimal, localcontext
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from acutance.codec.entropy.laplace import PRECISION

ODDS, SPREADS, STEPS = (-22, 8), (-3, 10), 4
"""The ranges that tables cover, in `STEPS` steps for each doubling."""
_SHAPE = 8
_REACH, _FEWEST_SIZES = 24, 128
_LN2 = math.log(2)


@dataclass(frozen=True)
class Run:
    """Symbols that are coded together, with what the decoder knows of each beforehand."""

    symbols: Tensor
    odds: Tensor
    spread: Tensor
    unrounded: Tensor | None = None


def bits_of(runs: list[Run]) -> Tensor:
    """Each sample's cost. Its gradient reaches the values that were rounded to anything but 0."""

    def joined(parts: list[Tensor]) -> Tensor:
        return torch.cat([part.flatten(1) for part in parts], dim=1)

    symbols, odds = joined([run.symbols for run in runs]), _bounded(joined([run.odds for run in runs]), ODDS)
    # Few are not 0, so the rest of the sum is taken over those alone.
    samples, places = symbols.nonzero(as_tuple=True)
    spread = _bounded(joined([run.spread for run in runs])[samples, places], SPREADS)
    unrounded = joined([run.symbols if run.unrounded is None else run.unrounded for run in runs])[samples, places]
    sizes = symbols[samples, places].abs()
    drift = unrounded.abs() - unrounded.detach().abs()
    more = _size_bits(sizes, spread) - odds[samples, places] + drift * _slope(sizes, spread.detach())
    return (F.softplus(odds * _LN2).sum(1) / _LN2).index_add(0, samples, more)


def cheapest(values: Tensor, odds: Tensor, spread: Tensor, price: float) -> Tensor:
    """The symbols with the least squared error plus `price` times their bits, each taken alone."""
    values, odds, spread = values.detach(), odds.detach().clamp(*ODDS), spread.detach().clamp(*SPREADS)
    distance = values.abs()
    sizes = (distance + 0.5 - price / 2 * _slope(distance.clamp(min=1), spread)).floor().clamp(min=1)
    gain = sizes * (2 * distance - sizes)
    return sizes.copysign(values) * (gain > price * (_size_bits(sizes, spread) - odds))


def _size_bits(sizes: Tensor, spread: Tensor) -> Tensor:
    """With the sign's."""
    scale = _SHAPE * spread.exp2()
    reach = scale + (sizes - 1)
    return 1 + _SHAPE * (reach / scale).log2() - (1 - (reach / (reach + 1)).square().square().square()).log2()


def _slope(sizes: Tensor, spread: Tensor) -> Tensor:
    """About what one more of a size costs."""
    return (_SHAPE + 1) / _LN2 / (_SHAPE * spread.exp2() + sizes + 1)


def _bounded(values: Tensor, limits: tuple[int, int]) -> Tensor:
    """Past a limit, the gradient is the limit's."""
    return values + (values.clamp(*limits) - values).detach()


def table_of(values: Tensor, limits: tuple[int, int]) -> Tensor:
    return values.clamp(*limits).sub_(limits[0]).mul_(STEPS).round_().to(torch.uint8)


@cache
def sign_counts(table: int) -> tuple[int, ...]:
    """For -1, 0 and 1, and an escape that is never used."""
    with localcontext(Context(prec=40)):
        odds = _power_of_two(table, ODDS)
        each = int(2**PRECISION * odds / (1 + odds) / 2)
    return each, 2**PRECISION - 2 * each - 1, each, 1


@cache
def size_counts(table: int) -> tuple[int, ...]:
    """For the sizes from 1 on, then the escape. Single products and quotients are rounded alike by all machines."""
    with localcontext(Context(prec=40)):
        scale = float(_SHAPE * _power_of_two(table, SPREADS))
    entries = max(_FEWEST_SIZES, _REACH << max(0, table // STEPS + SPREADS[0]))
    ratios = scale / (scale + np.arange(entries + 1))
    tails = ((2**PRECISION - entries - 1) * np.square(np.square(np.square(ratios)))).astype(int)
    return tuple((1 - np.diff(tails, append=0)).tolist())


def _power_of_two(table: int, limits: tuple[int, int]) -> Decimal:
    return ((Decimal(table) / STEPS + limits[0]) * Decimal(2).ln()).exp()
