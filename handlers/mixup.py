import ignite.distributed as idist
import numpy as np
import torch
from ignite.engine import Engine, Events

from acutance.engine.batches import DummyBatch


class Mixup:
    """Zhang et al., "mixup: Beyond Empirical Risk Minimization", ICLR 2018, for batches of `(input, target)` floats.

    With the chance `probability`, both are blended with a shuffled copy of the batch, by one weight from
    Beta(`alpha`, `alpha`). The draws are a function of (seed, step). Samples mix within a process.

    Example:
        Mixup(alpha=1.2, probability=0.5).attach(trainer)
    """

    def __init__(self, alpha: float = 1.2, probability: float = 0.5, *, seed: int = 0) -> None:
        if alpha <= 0 or not 0 <= probability <= 1:
            raise ValueError("Mixup needs a positive alpha, and a probability from 0 to 1")
        self._alpha, self._probability, self._seed = alpha, probability, seed

    def attach(self, trainer: Engine) -> None:
        trainer.add_event_handler(Events.ITERATION_STARTED, self._mix)

    def _mix(self, trainer: Engine) -> None:
        rng = np.random.default_rng([self._seed, *b"mixup", trainer.state.iteration])
        batch: list[torch.Tensor] = trainer.state.batch  # type: ignore[assignment]
        if rng.random() >= self._probability or isinstance(batch, DummyBatch):
            return
        weight = float(rng.beta(self._alpha, self._alpha))
        order = torch.from_numpy(rng.spawn(idist.get_rank() + 1)[-1].permutation(len(batch[0])))
        trainer.state.batch = [torch.lerp(part[order], part, weight) for part in batch]  # type: ignore[assignment]
