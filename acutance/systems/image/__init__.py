"""Any image network, degradation and losses."""

from typing import TYPE_CHECKING

from acutance.lazy import lazy_imports

if TYPE_CHECKING:
    from acutance.systems.image.recipe import AnyImageRecipe
else:
    __getattr__, __dir__ = lazy_imports(__name__)

__all__ = ["AnyImageRecipe"]
