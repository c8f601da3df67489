import math

from ignite.engine import Engine

from acutance.engine import TrainerEvents, state_of
from acutance.errors import RunFailed


class SkipBadUpdates:
    """Skips an update whose loss or gradient is not finite, or whose loss is above `max_loss`, before any step.

    `state.skipped_updates` counts them. After `patience` in a row the run fails, since it has stopped learning.

    Example:
        SkipBadUpdates(max_loss=10_000).attach(trainer)
    """

    def __init__(self, max_loss: float | None = None, patience: int | None = 100) -> None:
        self._max_loss = math.inf if max_loss is None else max_loss
        self._patience = patience
        self._in_a_row = 0

    def attach(self, trainer: Engine) -> None:
        trainer.add_event_handler(TrainerEvents.GRADIENTS_READY, self._check)

    def _check(self, trainer: Engine) -> None:
        update = state_of(trainer).update
        loss = update.loss.item()
        if not math.isfinite(loss) or loss > self._max_loss:
            update.skip(f"the loss is {loss:.4g}")
        elif not update.gradients_finite:
            update.skip("a gradient is not finite")
        self._in_a_row = self._in_a_row + 1 if update.skipped else 0
        if self._in_a_row == self._patience:
            raise RunFailed(
                f"Training has diverged: {self._in_a_row} updates in a row were skipped, the last at step "
                f"{trainer.state.iteration} because {update.skipped}. Try a lower learning rate, or fp32."
            )
