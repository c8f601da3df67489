"""Super-resolution with D2C-SR (Li et al., 2022)."""

from typing import TYPE_CHECKING

from acutance.lazy import lazy_imports

if TYPE_CHECKING:
    from acutance.systems.d2csr.network import D2CSR
    from acutance.systems.d2csr.recipe import D2csrRecipe, Divergence
    from acutance.systems.d2csr.task import DivergenceLoss, SuperResolution
else:
    __getattr__, __dir__ = lazy_imports(__name__)

__all__ = ["D2CSR", "D2csrRecipe", "Divergence", "DivergenceLoss", "SuperResolution"]
