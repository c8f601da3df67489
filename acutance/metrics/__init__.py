"""Ignite metrics that score each picture under a named protocol, then average."""

from acutance.metrics.per_picture import PSNR, SSIM

__all__ = ["PSNR", "SSIM"]
