"""Fetching an image along a flow, with six taps each way, so that detail outlasts being moved frame after frame."""

import math
import warnings
from fractions import Fraction
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

from acutance.codec import operations
from acutance.systems.wavelet.arithmetic import is_exact, settled

_TAPS = range(-2, 4)
_PHASES, _WEIGHT_BITS = 64, 10
_CHUNK = 2**13
_SHARPNESS = Fraction(1, 40)


def warp(images: Tensor, flow: Tensor) -> Tensor:
    """`flow` is (batch, 2, height, width): x then y, in pixels. The gradient is bilinear's, and reaches the images."""
    warped = _filtered(settled(images.detach()), flow)
    if not images.requires_grad:
        return warped
    plain = operations.warp(images, flow)
    return warped + (plain - plain.detach())


def _filtered(images: Tensor, flow: Tensor) -> Tensor:
    batch, channels, height, width = images.shape
    before, after, device = -_TAPS[0], _TAPS[-1], images.device
    table = F.pad(images, (before, after, before, after), mode="replicate").permute(0, 2, 3, 1).contiguous()
    _, rows, columns, _ = table.shape
    ticks = (flow * _PHASES).round().nan_to_num().clamp(-(2**24), 2**24).int()
    across, down, samples = (torch.arange(size, device=device, dtype=torch.int32) for size in (width, height, batch))
    across = (ticks[:, 0] + _PHASES * across).clamp(0, _PHASES * (width - 1))
    down = (ticks[:, 1] + _PHASES * down[:, None]).clamp(0, _PHASES * (height - 1))
    corners = ((samples[:, None, None] * rows + down // _PHASES) * columns + across // _PHASES).flatten()
    phases = (down % _PHASES * _PHASES + across % _PHASES).flatten()
    taps = torch.arange(len(_TAPS), device=device, dtype=torch.int32)
    offsets, weights = (taps[:, None] * columns + taps).flatten(), _weights(images.dtype, device)
    parts = [
        _weighted_sums(table.view(-1, channels), corner[:, None] + offsets, weights.index_select(0, phase))
        for corner, phase in zip(corners.split(_CHUNK), phases.split(_CHUNK), strict=True)
    ]
    return torch.cat(parts).view(batch, height, width, channels).permute(0, 3, 1, 2).contiguous()


def _weighted_sums(table: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
    """Of each line's `rows` of the table. In float64, a sparse product takes a fifth of the time of `embedding_bag`."""
    if not (is_exact(table) and _has_sparse_products()):
        return F.embedding_bag(rows, table, mode="sum", per_sample_weights=weights)
    starts = torch.arange(0, rows.numel() + 1, rows.shape[1], dtype=rows.dtype)
    size = len(rows), len(table)
    return torch.sparse_csr_tensor(starts, rows.flatten(), weights.flatten(), size, check_invariants=False) @ table


@cache
def _has_sparse_products() -> bool:
    """torch warns once that sparse tensors are new, which tells our users nothing."""
    with warnings.catch_warnings(action="ignore"):
        torch.zeros(1, 1, device="cpu").to_sparse_csr()
    return torch.backends.mkl.is_available()  # type: ignore[no-any-return, no-untyped-call]


@cache
def _weights(dtype: torch.dtype, device: torch.device) -> Tensor:
    """(phases down x phases across, taps down x taps across)"""
    taps = torch.tensor([_taps(Fraction(phase, _PHASES)) for phase in range(_PHASES)], dtype=dtype) / 2**_WEIGHT_BITS
    return (taps[:, None, :, None] * taps[None, :, None, :]).flatten(0, 1).flatten(1).to(device)


def _taps(shift: Fraction) -> list[int]:
    """Lagrange's, with a little of the fourth difference against their loss of fine detail. They sum to a whole."""
    plain = [math.prod((shift - other) / (tap - other) for other in _TAPS if other != tap) for tap in _TAPS]
    fourth = (1, -4, 6, -4, 1)
    sharper = [(1 - shift) * left + shift * right for left, right in zip((*fourth, 0), (0, *fourth), strict=True)]
    weight = _SHARPNESS * 2 * shift * (1 - shift)
    whole = [round((a + weight * b) * 2**_WEIGHT_BITS) for a, b in zip(plain, sharper, strict=True)]
    whole[whole.index(max(whole))] += 2**_WEIGHT_BITS - sum(whole)
    return whole
