from collections.abc import Iterable

from ignite.engine import Engine, Events

from acutance.engine import state_of
from acutance.handlers.schedules import Schedule


class LearningRateSchedule:
    """Before each batch, sets every rate to its first value times `schedule(batches done so far)`.

    `optimizers` names the ones to schedule. The default is all. What `Phases` and `ReduceOnPlateau` do to a rate is
    multiplied in.

    Example:
        LearningRateSchedule(warm_up(500, then=cosine(100_000))).attach(trainer)
    """

    def __init__(self, schedule: Schedule, optimizers: Iterable[str] | None = None) -> None:
        self._schedule, self._optimizers = schedule, list(optimizers or ())

    def attach(self, trainer: Engine) -> None:
        state_of(trainer).rates.note(self._optimizers)
        trainer.add_event_handler(Events.ITERATION_STARTED, self._set_rates)

    def _set_rates(self, trainer: Engine) -> None:
        state_of(trainer).rates.scale("schedule", self._schedule(trainer.state.iteration - 1), self._optimizers)
