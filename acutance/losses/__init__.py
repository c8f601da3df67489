"""Functions of `(result, target)` that return a mean over the batch. Any such function of yours will do too."""

from typing import TYPE_CHECKING

from acutance.lazy import lazy_imports

if TYPE_CHECKING:
    from acutance.losses.pixel import Loss, l1, log_mse, mse, mse_plus_l1
    from acutance.metrics.perceptual import PerceptualDistance
else:
    __getattr__, __dir__ = lazy_imports(__name__)

__all__ = ["Loss", "PerceptualDistance", "l1", "log_mse", "mse", "mse_plus_l1"]
