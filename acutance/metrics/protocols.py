"""Which pixels are compared. Scores under different protocols differ by more than most methods do."""

from collections.abc import Callable

import torch
from torch import Tensor

Pair = tuple[Tensor, Tensor]


def prepare(result: Tensor, reference: Tensor, protocol: str, bits: int = 8) -> Pair:
    """Both batches as float64 pictures. The result is clamped and rounded to `bits`, as a saved file would be."""
    if result.shape != reference.shape:
        raise ValueError(f"cannot score a result of shape {tuple(result.shape)} against {tuple(reference.shape)}")
    if result.ndim == 5:
        result, reference = result.flatten(0, 1), reference.flatten(0, 1)
    peak = 2**bits - 1
    return PROTOCOLS[protocol]((result.double().clamp(0, 1) * peak).round() / peak, reference.double())


def _aligned(result: Tensor, reference: Tensor) -> Pair:
    """Köhler et al., ECCV 2012: match the intensity by least squares, then undo the best whole-pixel shift.

    The shift is circular, as is the Fourier correlation that finds it.
    """
    pixels = (1, 2, 3)
    energy = result.square().sum(pixels, keepdim=True).clamp(min=1e-30)
    result = result * (result * reference).sum(pixels, keepdim=True) / energy
    height, width = result.shape[-2:]
    spectrum = (torch.fft.rfft2(reference) * torch.fft.rfft2(result).conj()).sum(1)
    peaks = torch.fft.irfft2(spectrum, (height, width)).flatten(1).argmax(1).tolist()
    moved = [picture.roll(divmod(peak, width), (1, 2)) for picture, peak in zip(result, peaks, strict=True)]
    return torch.stack(moved), reference


PROTOCOLS: dict[str, Callable[[Tensor, Tensor], Pair]] = {
    "rgb": lambda result, reference: (result, reference),
    "aligned": _aligned,
}
