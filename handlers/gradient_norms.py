import torch
from ignite.engine import Engine
from torch import Tensor

from acutance.engine import TrainerEvents, state_of


class GradientNorms:
    """Logs each optimiser's `gradient_norm/<optimiser>` in one step of `every`. `GradientClipping` logs it in all.

    Example:
        GradientNorms(every=20).attach(trainer)
    """

    def __init__(self, every: int = 1) -> None:
        if every < 1:
            raise ValueError("every must be at least 1")
        self._every = every

    def attach(self, trainer: Engine) -> None:
        trainer.add_event_handler(TrainerEvents.GRADIENTS_READY, self._measure)

    def _measure(self, trainer: Engine) -> None:
        if trainer.state.iteration % self._every == 0:
            update = state_of(trainer).update
            update.values |= {f"gradient_norm/{name}": norm_of(some) for name, some in update.gradients.items() if some}


def norm_of(gradients: list[Tensor]) -> Tensor:
    return torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients)))  # type: ignore[no-any-return]
