"""Denoising with Restormer (Zamir et al., 2022)."""

from typing import TYPE_CHECKING

from acutance.lazy import lazy_imports

if TYPE_CHECKING:
    from acutance.systems.restormer.network import Restormer
    from acutance.systems.restormer.recipe import RestormerRecipe
else:
    __getattr__, __dir__ = lazy_imports(__name__)

__all__ = ["Restormer", "RestormerRecipe"]
