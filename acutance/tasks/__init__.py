"""The losses and updates of each system."""

from acutance.tasks.d2csr import DivergenceLoss, SuperResolution
from acutance.tasks.deepdeblur import MultiScaleDeblurring
from acutance.tasks.hytip import VideoCoding
from acutance.tasks.image import ImageRestoration
from acutance.tasks.vdblr import VideoDeblurring

__all__ = [
    "DivergenceLoss",
    "ImageRestoration",
    "MultiScaleDeblurring",
    "SuperResolution",
    "VideoCoding",
    "VideoDeblurring",
]
