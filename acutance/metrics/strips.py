"""PSNR and SSIM of a large image, a strip of rows at a time. Whole, 50 megapixels would take over 10 GB."""

import torch
from torch import Tensor

from acutance.metrics.protocols import prepare
from acutance.metrics.scores import SSIM_WINDOW, decibels, squared_error, ssim

STRIP_PIXELS = 4_000_000


def score_in_strips(metric: str, result: Tensor, reference: Tensor, protocol: str, bits: int, crop: int) -> Tensor:
    """Equal to the whole image's score, under any protocol that works pixel by pixel."""
    mean_of, shared_rows = (ssim, SSIM_WINDOW - 1) if metric == "ssim" else (squared_error, 0)
    result, reference = (side[..., crop : -crop or None, crop : -crop or None] for side in (result, reference))
    rows, step = result.shape[-2] - shared_rows, max(1, STRIP_PIXELS // result.shape[-1])
    parts = []
    for top in range(0, rows, step):
        strips = [side[..., top : top + step + shared_rows, :] for side in (result, reference)]
        parts.append(mean_of(*prepare(strips[0], strips[1], protocol, bits)) * min(step, rows - top))
    mean = torch.stack(parts).sum(0) / rows
    return mean if metric == "ssim" else decibels(mean)
