"""Ignite metrics that score each picture under a named protocol, then average."""

from acutance.metrics.per_picture import LPIPS, MSSSIM, PSNR, SSIM, MeanLoss
from acutance.metrics.perceptual import PerceptualDistance

__all__ = ["LPIPS", "MSSSIM", "PSNR", "SSIM", "MeanLoss", "PerceptualDistance"]
