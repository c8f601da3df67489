"""The losses and updates of each system."""

from acutance.tasks.vdblr import VideoDeblurring

__all__ = ["VideoDeblurring"]
