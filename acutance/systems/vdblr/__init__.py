"""Video deblurring: Son et al., "Real-Time Video Deblurring via Lightweight Motion Compensation", 2022."""

from typing import TYPE_CHECKING

from acutance.lazy import lazy_imports

if TYPE_CHECKING:
    from acutance.systems.vdblr.network import MTU
    from acutance.systems.vdblr.recipe import VdblrRecipe
    from acutance.systems.vdblr.task import VideoDeblurring
else:
    __getattr__, __dir__ = lazy_imports(__name__)

__all__ = ["MTU", "VdblrRecipe", "VideoDeblurring"]
