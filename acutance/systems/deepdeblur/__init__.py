"""Coarse-to-fine deblurring of single images: MSResNet (Nah et al., 2017) and SRN (Tao et al., 2018)."""

from typing import TYPE_CHECKING

from acutance.lazy import lazy_imports

if TYPE_CHECKING:
    from acutance.systems.deepdeblur.network import SRN, GatedSRN, MSResNet, MultiScaleNetwork
    from acutance.systems.deepdeblur.recipe import DeepDeblurRecipe
    from acutance.systems.deepdeblur.task import MultiScaleDeblurring
else:
    __getattr__, __dir__ = lazy_imports(__name__)

__all__ = ["SRN", "DeepDeblurRecipe", "GatedSRN", "MSResNet", "MultiScaleDeblurring", "MultiScaleNetwork"]
