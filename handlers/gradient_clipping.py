import torch
from ignite.engine import Engine

from acutance.engine import TrainerEvents, state_of
from acutance.handlers.gradient_norms import norm_of


class GradientClipping:
    """Clips each optimiser's gradient on its own: every element to ±`max_value`, then the whole to `max_norm`.

    The norm before it is clipped is logged as `gradient_norm/<optimiser>`.

    Example:
        GradientClipping(max_norm=1.0).attach(trainer)
    """

    def __init__(self, max_norm: float | None = None, max_value: float | None = None) -> None:
        limits = [limit for limit in (max_norm, max_value) if limit is not None]
        if not limits or min(limits) <= 0:
            raise ValueError("GradientClipping needs a positive max_norm or max_value")
        self._max_norm, self._max_value = max_norm, max_value

    def attach(self, trainer: Engine) -> None:
        trainer.add_event_handler(TrainerEvents.GRADIENTS_READY, self._clip)

    def _clip(self, trainer: Engine) -> None:
        update = state_of(trainer).update
        for name, gradients in update.gradients.items():
            if self._max_value is not None:
                for gradient in gradients:
                    gradient.clamp_(-self._max_value, self._max_value)
            if self._max_norm is not None and gradients:
                norm = norm_of(gradients)
                factor = (self._max_norm / (norm + 1e-6)).clamp(max=1.0)
                # Looking at the factor would make the host wait for a GPU.
                if not (factor.is_cpu and factor == 1):
                    torch._foreach_mul_(gradients, factor)
                update.values[f"gradient_norm/{name}"] = norm
